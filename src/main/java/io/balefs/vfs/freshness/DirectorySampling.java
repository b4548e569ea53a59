package io.balefs.vfs.freshness;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Clock;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.Directory;
import java.util.HashSet;
import java.util.Set;

/**
 * The part of {@code sampled} freshness that differs from {@code auto}: while a job keeps the mount busy, directories are
 * served without a check, and only the sweep checks them. A change that is found widens the checking. Each directory below
 * the changed one is checked once more, and after changes in several directories, every directory is. Under any other
 * freshness this class allows nothing and records nothing. Any thread may call.
 */
public final class DirectorySampling {
    private static final int CHANGED_DIRECTORIES_TO_CHECK_ALL = 3;

    private final boolean enabled;
    private final Directory root;
    private final JobActivity activity;
    private final Invalidations invalidations;
    private final Clock clock;
    private final Warnings warnings;

    /** The cache ids of the directories that have been found changed since every directory was last made due. */
    @GuardedBy("this")
    private final Set<Long> changed = new HashSet<>();

    /** The cache ids of the trees whose leases have yet to be ended. */
    @GuardedBy("this")
    private final Set<Long> outdatedTrees = new HashSet<>();

    public DirectorySampling(
            Freshness freshness,
            Directory root,
            JobActivity activity,
            Invalidations invalidations,
            Clock clock,
            Warnings warnings) {
        this.enabled = freshness == Freshness.SAMPLED;
        this.root = root;
        this.activity = activity;
        this.invalidations = invalidations;
        this.clock = clock;
        this.warnings = warnings;
    }

    boolean isEnabled() {
        return enabled;
    }

    /** Whether a subdirectory of this directory may be served as the pack has it. */
    boolean trustsPackBelow(Directory directory) {
        return enabled && activity.isBusy() && !directory.isInDoubt();
    }

    /** Whether a directory that is due may be served unchecked. Only the root's check finds a replaced source. */
    boolean skipsCheckOf(Directory directory) {
        return !directory.isRoot() && trustsPackBelow(directory);
    }

    /** Says that a check has found a directory removed. */
    void noteRemoved(Directory parent, Directory directory) {
        invalidations.runInBackground(() -> invalidations
                .kernel()
                .dropName(parent.cacheId(), directory.path().name()));
        noteOutdated(directory);
    }

    /** Says that a check has found a directory in another version. */
    void noteChanged(Directory directory) {
        // Without a job, every directory is checked anyway.
        if (enabled && activity.isJobRunning()) {
            Directory doubted = countChangedDirectory(directory) ? root : directory;
            doubted.doubtTree(clock.nanos());
            noteOutdated(doubted);
        }
    }

    /** Returns whether changes have now been found in enough directories to check them all, and warns if so. */
    private synchronized boolean countChangedDirectory(Directory directory) {
        changed.add(directory.cacheId());
        if (changed.size() < CHANGED_DIRECTORIES_TO_CHECK_ALL) {
            return false;
        }
        changed.clear();
        warnings.warn(
                "source_changed",
                "several directories have changed on the source; checking every directory once before it is served."
                        + " If the source is packed, run balefs pack again");
        return true;
    }

    /** Says that the names in a tree may no longer lead to what the kernel was told. */
    synchronized void noteOutdated(Directory tree) {
        if (enabled && activity.isJobRunning()) {
            outdatedTrees.add(tree.cacheId());
        }
    }

    synchronized Set<Long> takeOutdatedTrees() {
        Set<Long> taken = Set.copyOf(outdatedTrees);
        outdatedTrees.clear();
        return taken;
    }
}
