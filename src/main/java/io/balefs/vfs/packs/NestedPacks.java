package io.balefs.vfs.packs;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.index.MetadataIndex;
import io.balefs.index.NestedPackRecord;
import io.balefs.index.NestedPackTable;
import io.balefs.pack.Manifest;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The <em>nested packs</em> of a mount: those of directories below its root. There may be thousands, so only the ones in
 * use are open, within a share of the heap. The metadata index has a record of each, from which a pack is opened again
 * when a name or an id needs it. An open nested pack holds only memory, so closing it is dropping the reference.
 *
 * <p>Any thread may call, provided that only one thread at a time changes the pack of a directory.
 */
public final class NestedPacks {
    private static final Duration MAX_IDLE = Duration.ofMinutes(2);
    private static final Duration REOPEN_RETRY_INTERVAL = Duration.ofSeconds(10);

    /** About what an open pack takes of the heap, besides its shards' descriptions and its index. */
    private static final int BYTES_PER_PACK = 6 << 10;

    private static final int BYTES_PER_SHARD = 512;

    /** An index of up to this size may be cached whole. The larger ones divide a share of the heap among themselves. */
    private static final int SMALL_INDEX_BYTES = 256 << 10;

    /** The heap has room for the full caches of only one index, so the root's pack leaves one part in this many. */
    private static final int DIVISOR_UNDER_A_ROOT_PACK = 4;

    private final NestedPackOpener opener;
    private final MetadataIndex index;
    private final NestedPackTable table;
    private final PackRole role;
    private final FileFindings findings;
    private final MemoryBudget.Share memory;
    private final Warnings warnings;

    /** The open packs, by the prefix of their ids. */
    private final Cache<Long, MountedPack> open;

    /** The id prefixes of the packs that could not be opened again, which are left alone for a while. */
    private final Cache<Long, Boolean> unavailable = Caffeine.newBuilder()
            .expireAfterWrite(REOPEN_RETRY_INTERVAL)
            .executor(Runnable::run)
            .build();

    private volatile boolean any;
    private volatile boolean rootHasPack;

    /** The number that the indexes of the open packs last divided the heap by. */
    @GuardedBy("this")
    private int indexDivisor = 1;

    @GuardedBy("this")
    private long lastIdMillis;

    NestedPacks(
            NestedPackOpener opener,
            MetadataIndex index,
            PackRole role,
            FileFindings findings,
            MemoryBudget.Share memory,
            Warnings warnings)
            throws IOException {
        this.opener = opener;
        this.index = index;
        this.role = role;
        this.findings = findings;
        this.memory = memory;
        this.warnings = warnings;
        table = index.nestedPacks();
        any = !table.isEmpty();
        open = memory.limit(Caffeine.newBuilder()
                .maximumWeight(Tuning.CURRENT.nestedPackBytes())
                .<Long, MountedPack>weigher((prefix, pack) -> heapBytesOf(pack))
                .expireAfterAccess(MAX_IDLE)
                .executor(Runnable::run)
                .build());
    }

    /** No pack counts as so large that it could not stay open. */
    private static int heapBytesOf(MountedPack pack) {
        Manifest manifest = pack.opened().files().manifest();
        long bytes = BYTES_PER_PACK
                + (long) manifest.shards().size() * BYTES_PER_SHARD
                + Math.min(SMALL_INDEX_BYTES, manifest.index().sizeBytes());
        return (int) Math.min(bytes, Tuning.CURRENT.nestedPackBytes() / 16);
    }

    public NestedPackOpener opener() {
        return opener;
    }

    /** Whether this node has ever used a nested pack of this source. */
    boolean hasAny() {
        return any;
    }

    /**
     * A prefix for the ids of a new generation. It is made from the time in milliseconds, and so repeats only after 24 days.
     * That keeps it apart from the prefixes that the kernel may still hold after the metadata index has been lost.
     */
    public synchronized long newIdPrefix() throws IOException {
        Set<Long> ofRoot =
                index.manifests().keySet().stream().map(CacheIds::packPrefixFor).collect(Collectors.toSet());
        long prefix;
        do {
            lastIdMillis = Math.max(lastIdMillis + 1, System.currentTimeMillis());
            prefix = CacheIds.packPrefixFor(lastIdMillis & Integer.MAX_VALUE);
        } while (ofRoot.contains(prefix) || table.find(prefix) != null);
        return prefix;
    }

    /** Makes a generation the one in use for its directory, in place of {@code before}. */
    public void use(NestedPackRecord pack, PackLocator.OpenedPack opened, @Nullable NestedPackRecord before)
            throws IOException {
        table.use(pack, opened.files().manifest().toJson());
        any = true;
        unavailable.invalidate(pack.idPrefix());
        keepOpen(pack, opened);
        if (before != null && before.idPrefix() != pack.idPrefix()) {
            close(before);
            warnings.withdraw(PackGenerations.STALE_WARNING);
        }
    }

    public void stopUsing(NestedPackRecord pack) throws IOException {
        table.stopUsing(pack.directory());
        close(pack);
    }

    private void close(NestedPackRecord replaced) {
        MountedPack pack = open.asMap().remove(replaced.idPrefix());
        if (pack != null) {
            pack.markReplaced();
        }
    }

    /** Whether the pack with this prefix is open, and is the one in use for its directory. */
    boolean isOpenAndInUse(long idPrefix) {
        MountedPack pack = open.getIfPresent(idPrefix);
        return pack != null && !pack.isReplaced();
    }

    /** The generation with this prefix, or null if there is none or it can no longer be read. */
    @MayRestart
    public @Nullable MountedPack find(long idPrefix) {
        MountedPack pack = open.getIfPresent(idPrefix);
        if (pack != null || unavailable.getIfPresent(idPrefix) != null) {
            return pack;
        }
        try {
            NestedPackRecord.WithManifest stored = table.find(idPrefix);
            if (stored != null) {
                pack = keepOpen(stored.pack(), opener.open(stored.pack(), Manifest.parse(stored.manifestJson())));
                if (!stored.pack().equals(table.inUse(stored.pack().directory()))) {
                    pack.markReplaced();
                }
                return pack;
            }
        } catch (IOException e) {
            // The pack has been pruned or deleted, or a fault has been logged where it happened. The source answers.
        }
        unavailable.put(idPrefix, true);
        return null;
    }

    /** The last two generations of a directory's pack, as far as they can be read. */
    public List<MountedPack> recent(long directory) throws IOException {
        return table.generations(directory).stream()
                .limit(2)
                .map(this::find)
                .filter(Objects::nonNull)
                .toList();
    }

    private MountedPack keepOpen(NestedPackRecord stored, PackLocator.OpenedPack opened) {
        MountedPack pack = new MountedPack(opened, stored.sequence(), stored.idPrefix(), role, findings, warnings);
        open.put(stored.idPrefix(), pack);
        if (hasLargeIndex(pack)) {
            divideIndexMemory(pack);
        }
        return pack;
    }

    private static boolean hasLargeIndex(MountedPack pack) {
        return pack.opened().files().manifest().index().sizeBytes() > SMALL_INDEX_BYTES;
    }

    /** Resizing empties an index's cache, so the divisor is a power of two and seldom changes. */
    private synchronized void divideIndexMemory(@Nullable MountedPack added) {
        List<MountedPack> large = open.asMap().values().stream()
                .filter(NestedPacks::hasLargeIndex)
                .toList();
        int needed = Integer.highestOneBit(2 * Math.max(1, large.size()) - 1)
                * (rootHasPack ? DIVISOR_UNDER_A_ROOT_PACK : 1);
        if (needed > indexDivisor || (added == null && needed < indexDivisor)) {
            indexDivisor = needed;
            large.forEach(pack -> pack.opened().index().limitCaches(memory, needed));
        }
        if (added != null) {
            added.opened().index().limitCaches(memory, indexDivisor);
        }
    }

    void noteRootHasPack() {
        rootHasPack = true;
        divideIndexMemory(null);
    }

    /** Closes the packs and the files that have not been used lately. */
    void closeIdle() {
        opener.closeIdleFiles();
        long before = open.estimatedSize();
        open.cleanUp();
        if (open.estimatedSize() < before) {
            divideIndexMemory(null);
        }
    }
}
