package io.balefs.vfs.freshness;

import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.source.Globs;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Freshness;
import io.balefs.vfs.Layers;
import io.balefs.vfs.VfsSettings;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The freshness rule: when what is known may be served, for how long the kernel may keep it, and when the source must
 * be asked first. The kernel only ever gets what remains of a TTL, so that timeouts do not add up.
 */
public final class FreshnessPolicy {
    /** Large files are few, and cheap to check next to reading them. */
    private static final long LARGE_FILE_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);
    /** The kernel cannot be told to forget all the misses in a directory, so a refresh has to outwait them. */
    private static final long MISS_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    private static final long STALLED_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final MetadataCache metadata;
    private final PackGenerations packs;
    private final MetadataIndex index;
    private final ChangeLog changes;
    private final Revalidator revalidator;
    private final StallGuard stallGuard;
    private final Freshness freshness;
    private final long ttlNanos;
    private final Globs live;
    private final OptionalChecks optionalChecks;
    private final Clock clock;
    private final LookupCounters counters;
    private volatile long missesExpireAtNanos;

    public FreshnessPolicy(
            Layers layers,
            Revalidator revalidator,
            StallGuard stallGuard,
            OptionalChecks optionalChecks,
            VfsSettings settings,
            Clock clock,
            LookupCounters counters) {
        this.metadata = layers.metadata();
        this.packs = layers.packs();
        this.index = layers.index();
        this.changes = layers.changes();
        this.revalidator = revalidator;
        this.stallGuard = stallGuard;
        // A pack on its own changes only by being swapped, which refreshes everything.
        this.freshness = layers.source().isGone() ? Freshness.FROZEN : settings.freshness();
        this.ttlNanos =
                freshness == Freshness.FROZEN ? Entry.FOREVER : settings.ttl().toNanos();
        this.live = settings.live();
        this.optionalChecks = optionalChecks;
        this.clock = clock;
        this.counters = counters;
    }

    /** Checks a directory if it is due, and returns for how long it can be believed. ESTALE if it is gone. */
    public long ensureFresh(Directory directory) throws IOException {
        long left = remaining(directory);
        if (left == 0 && !directory.isGone()) {
            if (freshness == Freshness.STRICT || mustWaitFor(directory)) {
                revalidator.check(directory);
            } else if (stallGuard.attempt(
                            revalidator.question(directory), Directory.class, () -> revalidator.check(directory))
                    == null) {
                return Math.min(ttlNanos, STALLED_TTL_NANOS);
            }
            left = remaining(directory);
        }
        if (directory.isGone()) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return left;
    }

    /** Only an entry that has merely expired may be served through a stall. */
    private static boolean mustWaitFor(Directory directory) {
        return directory.live
                || directory.checkedAtNanos == Directory.NEVER
                || directory.checkedSequence < directory.treeValidFrom();
    }

    /** For how long a directory can be believed without a check; 0 if it is due. */
    long remaining(Directory directory) {
        DirectoryRecord record = directory.record;
        if (directory.liveListing || !record.settled() || directory.isGone()) {
            return 0;
        }
        if (Math.max(directory.checkedSequence, freshness == Freshness.FROZEN ? record.changedSequence() : 0)
                < directory.treeValidFrom()) {
            return 0;
        }
        if (freshness == Freshness.FROZEN) {
            boolean due = directory.checkedAtNanos == Directory.NEVER && changes.isChangedDirectory(directory.subject);
            return due ? 0 : Entry.FOREVER;
        }
        return directory.checkedAtNanos < metadata.rootReplacedAtNanos()
                ? 0
                : remaining(directory.checkedAtNanos, ttlNanos);
    }

    private long remaining(long checkedAtNanos, long limitNanos) {
        return checkedAtNanos == Directory.NEVER ? 0 : Math.max(0, checkedAtNanos + limitNanos - clock.nanos());
    }

    public Entry lookup(Directory directory, Name name) throws IOException {
        if (isLive(directory, name) || isChanging(directory)) {
            return ask(directory, name, 0);
        }
        long directoryLeft = ensureFresh(directory);
        Node node = metadata.known(directory, name);
        if (node == null && freshness == Freshness.FROZEN) {
            node = packedSubdirectory(directory, name);
        }
        Entry entry = null;
        if (node instanceof FileNode file) {
            entry = serve(directory, name, file, directoryLeft, true);
        } else if (node instanceof Directory child) {
            entry = serve(child);
        } else if (node != null) {
            entry = absent(directoryLeft);
        }
        if (entry == null) {
            return withinRootsTtl(directory, ask(directory, name, directoryLeft), directoryLeft);
        }
        counters.cachedLookups.increment();
        if (MountedPack.isPackId(entry.id())) {
            counters.packLookups.increment();
        }
        return withinRootsTtl(directory, entry, directoryLeft);
    }

    /** Only the root's own check notices that the source's path leads elsewhere, so no name may outlast that check. */
    private static Entry withinRootsTtl(Directory directory, Entry entry, long directoryLeft) {
        return directory.parent == null ? entry.withNameTtlAtMost(directoryLeft) : entry;
    }

    /** The entry to send with a name in a listing, or null to send the name alone. Listing does not stat. */
    @Nullable
    Entry listed(Directory directory, Name name, @Nullable Node node, long directoryLeft) throws IOException {
        if (node == null || directoryLeft == 0 || isLive(directory, name)) {
            return null;
        }
        if (node instanceof Directory child) {
            long left = remaining(child);
            return left == 0 ? null : withinRootsTtl(directory, entryOf(child, left), directoryLeft);
        }
        Entry entry = node instanceof FileNode file ? serve(directory, name, file, directoryLeft, false) : null;
        return entry != null && entry.exists() ? withinRootsTtl(directory, entry, directoryLeft) : null;
    }

    /** Whether the directory changed so lately that checking it again could not make its entries believable. */
    public boolean isChanging(Directory directory) {
        DirectoryRecord record = directory.record;
        return !record.settled()
                && !directory.isGone()
                && clock.epochMillis() < record.attributes().settlesAtEpochMillis();
    }

    public boolean isFrozen() {
        return freshness == Freshness.FROZEN;
    }

    public boolean isLive(Directory directory, Name name) {
        return directory.live || live.matches(directory.path, name);
    }

    /** When the last miss that the kernel was allowed to keep expires. */
    long missesExpireAtNanos() {
        return missesExpireAtNanos;
    }

    /** A frozen mount takes the pack's word for a directory, where others would check it. */
    private @Nullable Node packedSubdirectory(Directory directory, Name name) throws IOException {
        long stamp = index.currentSequence();
        MountedPack pack = packs.current();
        Attributes packed = pack != null && pack.isTrustedFor(directory) ? pack.subdirectory(directory, name) : null;
        return packed == null
                ? null
                : metadata.record(
                        directory,
                        name,
                        new MetadataCache.StatResult(stamp, Directory.NEVER, packed, Fd.SELF, true),
                        false);
    }

    private @Nullable Entry serve(Directory child) throws IOException {
        try {
            return entryOf(child, ensureFresh(child));
        } catch (ErrnoException e) {
            if (child.gone) {
                return null;
            }
            throw e;
        }
    }

    /** Null if the source has to be asked, whatever the wait. {@code wanted} is false for an entry in a listing. */
    private @Nullable Entry serve(Directory directory, Name name, FileNode file, long directoryLeft, boolean wanted)
            throws IOException {
        if (!isTrustworthy(file)) {
            return null;
        }
        long left = remaining(file);
        if (left > 0) {
            return Entry.of(file, left);
        }
        if (freshness == Freshness.STRICT || (file.isLarge() && !wanted)) {
            return null;
        }
        Location location = new Location(directory, name);
        if (!wanted) {
            return optionalChecks.leavesToLookup(location, file) ? null : Entry.of(file, directoryLeft);
        }
        Node now = file.isLarge()
                ? stallGuard.attempt(
                        revalidator.question(location), Node.class, () -> revalidator.lookUp(directory, name, false))
                : optionalChecks.beforeLookup(location, file);
        if (now == null) {
            return Entry.of(file, file.isLarge() ? STALLED_TTL_NANOS : directoryLeft);
        }
        return entryOf(directory, name, now, directoryLeft);
    }

    private boolean isTrustworthy(FileNode file) {
        return file.isSettled() && !changes.outdates(file.attributes());
    }

    private long remaining(FileNode file) {
        if (freshness == Freshness.FROZEN) {
            return Entry.FOREVER;
        }
        return remaining(
                revalidator.checkedAtNanos(file), file.isLarge() ? Math.min(ttlNanos, LARGE_FILE_TTL_NANOS) : ttlNanos);
    }

    private Entry ask(Directory directory, Name name, long directoryLeft) throws IOException {
        Node node = revalidator.lookUp(directory, name, isLive(directory, name));
        counters.sourceLookups.increment();
        if (node == Node.Absent.ABSENT) {
            directory.questionsAListingAnswers.incrementAndGet();
        }
        return entryOf(directory, name, node, directoryLeft);
    }

    /** The entry for what the source has just said. */
    private Entry entryOf(Directory directory, Name name, Node node, long directoryLeft) {
        if (node instanceof Directory child) {
            return entryOf(child, remaining(child));
        }
        if (node instanceof FileNode file) {
            boolean lasting = isTrustworthy(file) && !isLive(directory, name);
            return Entry.of(file, lasting ? remaining(file) : 0, lasting);
        }
        return absent(directoryLeft);
    }

    public static Entry entryOf(Directory directory, long ttlNanos) {
        Attributes attributes = directory.record.attributes();
        return new Entry(directory.id, attributes, attributes.size(), ttlNanos, ttlNanos, false);
    }

    private Entry absent(long directoryLeft) {
        missesExpireAtNanos = clock.nanos() + MISS_TTL_NANOS;
        return Entry.absent(Math.min(directoryLeft, MISS_TTL_NANOS));
    }
}
