package io.balefs.vfs.freshness;

import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.source.Globs;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The freshness rule: when valid knowledge may be served, for how long the kernel may keep it, and when the source must
 * be asked first. A directory is checked once in each TTL, and that check vouches for the names in it. Whether a file
 * is also checked by itself depends on the {@link Freshness} and on the file's size.
 *
 * <p>The kernel only ever gets what remains of a TTL, so that its timeout and this mount's do not add up. Any thread
 * may call.
 */
public final class FreshnessPolicy {
    /** Large files are few, and cheap to check compared with reading them. */
    private static final long LARGE_FILE_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    /**
     * The kernel cannot be told to forget all the misses in a directory, so a refresh has to wait for them to expire.
     */
    private static final long MISS_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** For how long the kernel may keep an answer that was due for a check while the source was stalled. */
    private static final long STALLED_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final MetadataCache metadata;
    private final ChangeLog changes;
    private final Revalidator revalidator;
    private final StallGuard stallGuard;
    private final OptionalChecks optionalChecks;
    private final DirectorySampling sampling;
    private final InstalledPackages packages;
    private final NestedPackFinder nestedPacks;
    private final LookupCounters counters;
    private final Freshness freshness;
    private final long ttlNanos;
    private final Globs liveGlobs;
    private final Clock clock;
    private volatile long missesExpireAtNanos;

    public FreshnessPolicy(
            MetadataCache metadata,
            ChangeLog changes,
            Revalidator revalidator,
            StallGuard stallGuard,
            OptionalChecks optionalChecks,
            DirectorySampling sampling,
            NestedPackFinder nestedPacks,
            LookupCounters counters,
            Freshness freshness,
            Duration ttl,
            Globs liveGlobs,
            Clock clock) {
        this.metadata = metadata;
        this.changes = changes;
        this.revalidator = revalidator;
        this.stallGuard = stallGuard;
        this.optionalChecks = optionalChecks;
        this.sampling = sampling;
        this.packages = new InstalledPackages(metadata, revalidator, this::ensureChecked);
        this.nestedPacks = nestedPacks;
        this.counters = counters;
        this.freshness = freshness;
        this.ttlNanos = freshness == Freshness.FROZEN ? Entry.FOREVER : ttl.toNanos();
        this.liveGlobs = liveGlobs;
        this.clock = clock;
    }

    /** Checks a directory if it is due, and returns for how many nanoseconds it is fresh. ESTALE if it was removed. */
    @MayRestart
    public long ensureFresh(Directory directory) throws IOException {
        long freshNanos = freshNanos(directory);
        if (freshNanos == 0 && freshness == Freshness.ENVIRONMENT && mayBeVouchedFor(directory)) {
            freshNanos = packages.vouchedNanos(directory);
        }
        if (freshNanos > 0) {
            return freshNanos;
        }
        return mayGoUnchecked(directory) ? ttlNanos : ensureChecked(directory);
    }

    private boolean mayGoUnchecked(Directory directory) {
        return sampling.skipsCheckOf(directory) && mayBeVouchedFor(directory);
    }

    private boolean mayBeVouchedFor(Directory directory) {
        return isBelievable(directory) && !isKnownToNeedCheck(directory);
    }

    /** As {@link #ensureFresh}, but without the exceptions that sampled and environment freshness make. */
    private long ensureChecked(Directory directory) throws IOException {
        long freshNanos = freshNanos(directory);
        if (freshNanos == 0 && !directory.isInRemovedTree()) {
            if (freshness == Freshness.STRICT || mustWaitFor(directory)) {
                revalidator.check(directory);
            } else if (!checkUnlessStalled(directory)) {
                return Math.min(ttlNanos, STALLED_TTL_NANOS);
            }
            freshNanos = freshNanos(directory);
        }
        if (directory.isInRemovedTree()) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return freshNanos;
    }

    private boolean checkUnlessStalled(Directory directory) throws IOException {
        return stallGuard.attempt(revalidator.keyOf(directory), Directory.class, () -> revalidator.check(directory))
                != null;
    }

    /** Only a directory whose TTL has merely run out may be served through a stall. */
    private static boolean mustWaitFor(Directory directory) {
        return directory.isLive()
                || directory.checkedAtNanos() == Directory.NEVER
                || directory.checkedSequence() < directory.treeValidFrom();
    }

    /** For how long a directory can be believed without a check; 0 if it is due. */
    long freshNanos(Directory directory) {
        if (!isBelievable(directory)) {
            return 0;
        }
        if (freshness == Freshness.FROZEN) {
            return isKnownToNeedCheck(directory) ? 0 : Entry.FOREVER;
        }
        // No check counts that was made before a refresh, or before the source's path came to lead to another tree.
        if (directory.checkedSequence() < directory.treeValidFrom()
                || directory.checkedAtNanos() < metadata.root().replacedAtNanos()) {
            return 0;
        }
        return remainingNanos(directory.checkedAtNanos(), ttlNanos);
    }

    private static boolean isBelievable(Directory directory) {
        return !directory.hasLiveListing() && directory.record().settled() && !directory.isInRemovedTree();
    }

    /**
     * Whether a refresh or a write has come since the directory was last seen. An earlier mount's sight of this version
     * counts as a check, unless the change log has a write since.
     */
    private boolean isKnownToNeedCheck(Directory directory) {
        return Math.max(directory.checkedSequence(), directory.record().changedSequence()) < directory.treeValidFrom()
                || (directory.checkedAtNanos() == Directory.NEVER
                        && changes.isChangedDirectory(directory.changeLogKey()));
    }

    /** For how long a version of a file can be believed without a check; 0 if it is due. */
    long freshNanos(FileNode file) {
        if (freshness == Freshness.FROZEN) {
            return Entry.FOREVER;
        }
        return remainingNanos(
                revalidator.checkedAtNanos(file), file.isLarge() ? Math.min(ttlNanos, LARGE_FILE_TTL_NANOS) : ttlNanos);
    }

    private long remainingNanos(long checkedAtNanos, long limitNanos) {
        return checkedAtNanos == Directory.NEVER ? 0 : Math.max(0, checkedAtNanos + limitNanos - clock.nanos());
    }

    @MayRestart
    public Entry lookup(Directory directory, Name name) throws IOException {
        if (isLive(directory, name) || isChanging(directory)) {
            return askSource(directory, name, 0);
        }
        nestedPacks.beforeServing(directory);
        long directoryFreshNanos = ensureFresh(directory);
        Node node = metadata.known(directory, name);
        if (node == null
                && (freshness == Freshness.FROZEN
                        || freshness == Freshness.ENVIRONMENT
                        || sampling.trustsPackBelow(directory))) {
            // These mounts take the pack's word for a subdirectory, where other mounts would check it.
            node = metadata.recordPackedSubdirectory(directory, name);
        } else if (node == Node.Absent.ABSENT && sampling.isEnabled()) {
            // A job that is told of a missing file may fail, so a miss always rests on a check.
            directoryFreshNanos = ensureChecked(directory);
            node = metadata.known(directory, name);
        }
        if (node == null && nestedPacks.beforeAskingSource(directory)) {
            return lookup(directory, name);
        }
        Entry entry = null;
        if (node instanceof FileNode file) {
            entry = serveLookup(directory, name, file, directoryFreshNanos);
        } else if (node instanceof Directory child) {
            entry = serveLookup(child);
        } else if (node != null) {
            entry = absent(directoryFreshNanos);
        }
        if (entry == null) {
            return withinRootsTtl(directory, askSource(directory, name, directoryFreshNanos), directoryFreshNanos);
        }
        counters.cached.increment();
        if (CacheIds.isPackId(entry.id())) {
            counters.fromPack.increment();
        }
        return withinRootsTtl(directory, entry, directoryFreshNanos);
    }

    /** Returns null if the directory turns out to be removed, so that the source must be asked about its name. */
    private @Nullable Entry serveLookup(Directory child) throws IOException {
        try {
            return child.toEntry(ensureFresh(child));
        } catch (ErrnoException e) {
            if (child.isRemoved()) {
                return null;
            }
            throw e;
        }
    }

    /** Returns null if the source must be asked, however long that takes. */
    private @Nullable Entry serveLookup(Directory directory, Name name, FileNode file, long directoryFreshNanos)
            throws IOException {
        if (!isReliable(file)) {
            return null;
        }
        long freshNanos = freshNanos(file);
        if (freshNanos > 0) {
            return file.toEntry(freshNanos);
        }
        if (freshness == Freshness.STRICT) {
            return null;
        }
        Location location = new Location(directory, name);
        Node checked = file.isLarge()
                ? stallGuard.attempt(
                        revalidator.keyOf(location),
                        Node.class,
                        () -> revalidator.checkForLookup(directory, name, false))
                : optionalChecks.beforeLookup(location);
        if (checked == null) {
            return file.toEntry(file.isLarge() ? STALLED_TTL_NANOS : directoryFreshNanos);
        }
        return entryOfAnswer(directory, name, checked, directoryFreshNanos);
    }

    /** The entry to send with a name in a listing, or null to send the name alone. A listing waits for no check. */
    @Nullable
    Entry entryForListing(Directory directory, Name name, @Nullable Node node, long directoryFreshNanos) {
        if (node == null || directoryFreshNanos == 0 || isLive(directory, name)) {
            return null;
        }
        Entry entry = null;
        if (node instanceof Directory child) {
            long freshNanos = mayGoUnchecked(child) ? ttlNanos : freshNanos(child);
            entry = freshNanos == 0 ? null : child.toEntry(freshNanos);
        } else if (node instanceof FileNode file && isReliable(file)) {
            long freshNanos = freshNanos(file);
            if (freshNanos > 0) {
                entry = file.toEntry(freshNanos);
            } else if (freshness != Freshness.STRICT && !file.isLarge() && !optionalChecks.leavesToLookup()) {
                entry = file.toEntry(directoryFreshNanos);
            }
        }
        return entry == null ? null : withinRootsTtl(directory, entry, directoryFreshNanos);
    }

    /** Only the root's own check notices that the source's path leads elsewhere, so no name may outlast that check. */
    private static Entry withinRootsTtl(Directory directory, Entry entry, long directoryFreshNanos) {
        return directory.isRoot() ? entry.withNameTtlAtMost(directoryFreshNanos) : entry;
    }

    boolean wasEdited(long fileCacheId) throws IOException {
        return metadata.wasEdited(fileCacheId);
    }

    /** Whether a directory's entries may be served now without asking the source about the directory. */
    boolean isServable(Directory directory) {
        return freshNanos(directory) > 0 || mayGoUnchecked(directory);
    }

    /** Takes the directory's own pack into use if it has one, as the first lookup in the directory would. */
    public void lookForNestedPack(Directory directory) throws IOException {
        nestedPacks.beforeServing(directory);
        nestedPacks.beforeAskingSource(directory);
    }

    /** Whether the directory changed so lately that even a new check could not vouch for its entries. */
    public boolean isChanging(Directory directory) {
        DirectoryRecord record = directory.record();
        return !record.settled()
                && !directory.isInRemovedTree()
                && clock.epochMillis() < record.attributes().settlesAtEpochMillis();
    }

    /** Whether {@code --live} covers a name, so that nothing about it may be cached. */
    public boolean isLive(Directory directory, Name name) {
        return directory.isLive() || liveGlobs.matches(directory.path(), name);
    }

    /** When the last miss that the kernel was allowed to keep expires. */
    long missesExpireAtNanos() {
        return missesExpireAtNanos;
    }

    /** Whether a file's timestamps identify its bytes, and no mount on this node has written to the file since. */
    private boolean isReliable(FileNode file) {
        return file.isSettled() && !changes.outdates(file.attributes());
    }

    private Entry askSource(Directory directory, Name name, long directoryFreshNanos) throws IOException {
        Node node = revalidator.checkForLookup(directory, name, isLive(directory, name));
        counters.fromSource.increment();
        if (node == Node.Absent.ABSENT) {
            directory.lookupsWithoutListing().incrementAndGet();
        }
        return entryOfAnswer(directory, name, node, directoryFreshNanos);
    }

    /** The entry for what the source has just said. */
    private Entry entryOfAnswer(Directory directory, Name name, Node node, long directoryFreshNanos) {
        if (node instanceof Directory child) {
            return child.toEntry(freshNanos(child));
        }
        if (node instanceof FileNode file) {
            boolean cacheable = isReliable(file) && !isLive(directory, name);
            return file.toEntry(cacheable ? freshNanos(file) : 0, cacheable);
        }
        return absent(directoryFreshNanos);
    }

    private Entry absent(long directoryFreshNanos) {
        missesExpireAtNanos = clock.nanos() + MISS_TTL_NANOS;
        return Entry.absent(Math.min(directoryFreshNanos, MISS_TTL_NANOS));
    }
}
