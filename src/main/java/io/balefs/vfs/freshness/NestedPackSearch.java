package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import io.balefs.index.NestedPackRecord;
import io.balefs.pack.PackNames;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.NestedPackSwitcher;
import io.balefs.vfs.meta.PackLookout;
import io.balefs.vfs.packs.NestedPlaces;
import io.balefs.vfs.packs.Presence;
import io.balefs.vfs.packs.StoreListings;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Looks for the pack of one directory below the mount's root, beside the directory and in the store, and says when that is
 * worth doing. A listing of the parent, in a pack or in the metadata index, often shows for nothing whether there is a pack
 * beside the directory. Otherwise the {@link SearchAllowance} decides. Any thread may call.
 */
final class NestedPackSearch {
    private static final long MIN_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(250);
    private static final int REPEATED_PROBES_PER_INTERVAL = 4;

    /** A dataset's neighbours are likely to have packs too, so a find does more than a miss to get the parent listed. */
    private static final int MISSES_PER_FIND = 8;

    private final MetadataCache metadata;
    private final NestedPlaces places;
    private final StoreListings store;
    private final NestedPackSwitcher switcher;
    private final SearchAllowance allowance;
    private final boolean frozen;
    private final Clock clock;

    /** The time between two looks for one directory's pack. */
    final long intervalNanos;

    /** Is raised to make everything that earlier looks have found out of date. */
    private final AtomicLong round = new AtomicLong();

    /** What should be done about a directory's pack. */
    enum Step {
        NOTHING,
        /** There is a pack, but the directory has not been used enough to open it. */
        WAIT,
        /** Look, without asking whether there is a pack beside the directory. */
        LOOK_IN_STORE,
        LOOK
    }

    NestedPackSearch(
            MetadataCache metadata,
            NestedPlaces places,
            NestedPackSwitcher switcher,
            LongSupplier uses,
            Freshness freshness,
            Duration ttl,
            Clock clock) {
        this.metadata = metadata;
        this.places = places;
        this.switcher = switcher;
        this.frozen = freshness == Freshness.FROZEN;
        this.clock = clock;
        intervalNanos = Math.max(MIN_INTERVAL_NANOS, Math.min(ttl.toNanos(), Entry.FOREVER) / 2);
        store = new StoreListings(places, intervalNanos, clock);
        allowance = new SearchAllowance(uses, intervalNanos / REPEATED_PROBES_PER_INTERVAL);
    }

    void startNewRound() {
        store.forget();
        allowance.noteFind();
        round.incrementAndGet();
    }

    /** Counts a request to the source about a directory, for that directory and its ancestors. */
    void noteAsk(Iterable<Directory> path) {
        allowance.noteAsk();
        for (Directory directory : path) {
            if (directory.lookout().asks.get() < SearchAllowance.ASKS_TO_PROBE) {
                directory.lookout().asks.incrementAndGet();
            }
        }
    }

    /** Whether the directory has had no look that still counts, however long ago. */
    boolean lacksLook(Directory directory) {
        PackLookout.Moment last = directory.lookout().lastLook;
        return last == null
                || last.round() != round.get()
                || last.parentSequence() != parentOf(directory).treeValidFrom();
    }

    /** Whether the last look is at least this old. A frozen mount keeps a pack until it is told to look again. */
    boolean isDue(Directory directory, long ageNanos) {
        PackLookout.Moment last = directory.lookout().lastLook;
        return last == null
                || lacksLook(directory)
                || (!(frozen && directory.nestedPack() != null) && clock.nanos() - last.atNanos() >= ageNanos);
    }

    /** Decides without asking the source, and pays for a probe if the step includes one. */
    @MayRestart
    Step nextStep(Directory directory) throws IOException {
        if (!isDue(directory, intervalNanos)) {
            return Step.NOTHING;
        }
        if (directory.nestedPack() != null) {
            return Step.LOOK;
        }
        PackLookout lookout = directory.lookout();
        Presence beside = presenceBeside(directory);
        Presence inStore = store.peek(directory.path(), directory.attributes().inode());
        if (beside == Presence.PRESENT || inStore == Presence.PRESENT) {
            return allowance.mayOpen(lookout.asks.get()) ? Step.LOOK : Step.WAIT;
        }
        if (beside == Presence.UNKNOWN && allowance.takeProbe(lookout, clock.nanos())) {
            return Step.LOOK;
        }
        if (inStore == Presence.UNKNOWN) {
            return Step.LOOK_IN_STORE;
        }
        if (beside == Presence.ABSENT) {
            lookout.lastLook = now(parentOf(directory).treeValidFrom());
        }
        return Step.NOTHING;
    }

    private Presence presenceBeside(Directory directory) throws IOException {
        PackLookout lookout = directory.lookout();
        if (lookout.besidePath != null) {
            return Presence.PRESENT;
        }
        // A new pack changes the parent, so what is known of the parent's names holds while the parent is being
        // checked.
        Directory parent = parentOf(directory);
        boolean isChecked = parent.checkedAtNanos() != Directory.NEVER
                && (frozen || (clock.nanos() - parent.checkedAtNanos()) / 4 < intervalNanos);
        PackLookout.Moment miss = lookout.lastMiss;
        if (!isChecked || (miss != null && miss.round() != round.get())) {
            return Presence.UNKNOWN;
        }
        if (miss != null && miss.parentSequence() == parent.record().changedSequence()) {
            return Presence.ABSENT;
        }
        return metadata.presenceInListing(
                parent, Name.of(PackNames.defaultPath(directory.path().name().toString())));
    }

    /** Asks the source and the store. Returns whether a pack has come into use. */
    boolean look(Directory directory, Step step) throws IOException {
        PackLookout lookout = directory.lookout();
        synchronized (lookout) {
            PackLookout.Moment start = now(parentOf(directory).treeValidFrom());
            boolean complete = true;
            try {
                List<String> paths = new ArrayList<>();
                NestedPackRecord inUse = directory.nestedPack();
                String beside = step == Step.LOOK || inUse != null ? findBeside(directory) : null;
                if (beside != null) {
                    paths.add(beside);
                }
                paths.addAll(store.find(directory.path(), directory.attributes().inode()));
                // A fault makes a listing of the store look empty, so only the pack's own place can say that it has
                // gone.
                if (inUse != null && places.isInStore(inUse.path()) && !paths.contains(inUse.path())) {
                    paths.add(inUse.path());
                }
                if (inUse == null && (paths.isEmpty() || !allowance.mayOpen(lookout.asks.get()))) {
                    complete = step == Step.LOOK && paths.isEmpty();
                    return false;
                }
                return update(directory, paths);
            } catch (ErrnoException e) {
                return false; // the fault has been logged where it happened, and the next look tries again
            } finally {
                if (complete) {
                    lookout.lastLook = start;
                }
            }
        }
    }

    private boolean update(Directory directory, List<String> paths) throws IOException {
        boolean switched = switcher.update(directory, paths);
        if (switched) {
            allowance.noteOpen();
        }
        NestedPackRecord inUse = directory.nestedPack();
        if (inUse == null || !inUse.path().equals(directory.lookout().besidePath)) {
            directory.lookout().besidePath = null; // it may have gone, which the next look finds out
        }
        return switched;
    }

    private @Nullable String findBeside(Directory directory) throws IOException {
        PackLookout lookout = directory.lookout();
        Presence known = presenceBeside(directory);
        if (lookout.besidePath != null || (known == Presence.ABSENT && directory.nestedPack() == null)) {
            return lookout.besidePath;
        }
        Directory parent = parentOf(directory);
        PackLookout.Moment start = now(parent.record().changedSequence());
        String found = places.beside(directory.path());
        lookout.besidePath = found;
        lookout.lastMiss = found == null ? start : null;
        lookout.hasPaidForProbe = false;
        // After enough of these, the parent is listed, which answers for all its other subdirectories.
        parent.lookupsWithoutListing().addAndGet(found == null ? 1 : MISSES_PER_FIND);
        if (found != null) {
            allowance.noteFind();
        }
        return found;
    }

    private PackLookout.Moment now(long parentSequence) {
        return new PackLookout.Moment(round.get(), clock.nanos(), parentSequence);
    }

    private static Directory parentOf(Directory directory) {
        return requireNonNull(directory.parent());
    }
}
