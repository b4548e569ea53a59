package io.balefs.mount;

import io.balefs.cache.DataCache;
import io.balefs.cache.FetchSettings;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cluster.ClusterMember;
import io.balefs.cluster.ClusterSettings;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackNames;
import io.balefs.source.FaultLogger;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.VfsDependencies;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.VfsSettings;
import io.balefs.vfs.packs.NestedPackOpener;
import io.balefs.vfs.packs.NestedPlaces;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PackRole;
import io.balefs.vfs.packs.StandalonePackSource;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.OptionalLong;
import java.util.concurrent.FutureTask;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The read-only filesystem of one mount and the stores beneath it, wired together: the cache directory, the metadata
 * index, the data cache, the pack and the {@link Vfs}. It knows nothing of the kernel, so tests use it without FUSE.
 * The parts are closed in the reverse order of opening. The caller owns the source.
 */
public final class FilesystemStack implements AutoCloseable {
    private final Vfs vfs;
    private final MetadataIndex index;
    private final DataCache dataCache;
    private final @Nullable ClusterMember cluster;
    private final MemoryBudget.Share memory;
    private final Warnings warnings;
    private final boolean standalone;
    private final Freshness freshness;
    private final @Nullable String cachePath;
    private final CacheDirectory.@Nullable Slot slot;
    private final Deque<Closeable> opened;

    /**
     * What an earlier daemon of the same mount has passed on.
     *
     * @param slot the cache slot that holds the mount's index; null if the index was in memory
     * @param standalone whether the source is itself a pack; null if the predecessor's release did not say
     */
    public record Predecessor(
            @Nullable InheritedSlot slot, @Nullable Boolean standalone) {}

    /** A cache slot's name, and the descriptor of its lock that the supervisor has kept. */
    public record InheritedSlot(String name, Fd lock) {}

    private FilesystemStack(
            Vfs vfs,
            MetadataIndex index,
            DataCache dataCache,
            @Nullable ClusterMember cluster,
            MemoryBudget.Share memory,
            Warnings warnings,
            boolean standalone,
            Freshness freshness,
            @Nullable String cachePath,
            CacheDirectory.@Nullable Slot slot,
            Deque<Closeable> opened) {
        this.vfs = vfs;
        this.index = index;
        this.dataCache = dataCache;
        this.cluster = cluster;
        this.memory = memory;
        this.warnings = warnings;
        this.standalone = standalone;
        this.freshness = freshness;
        this.cachePath = cachePath;
        this.slot = slot;
        this.opened = opened;
    }

    /**
     * A successor asks the source nothing here, because the source may be failing or stalled while readers wait.
     *
     * @param spec with real paths for the source and the mount point
     * @param predecessor null for a new mount
     * @param onNewRoot is given the source's root whenever that has been opened again
     */
    public static FilesystemStack open(
            MountSpec spec,
            PosixSource source,
            SharedResources shared,
            @Nullable Predecessor predecessor,
            Consumer<Fd> onNewRoot,
            Clock clock)
            throws IOException {
        return open(spec, source, keyOf(source), shared, predecessor, onNewRoot, clock);
    }

    /** The key under which a source's index and data are cached. A new directory at the same path has another key. */
    public static CacheKey keyOf(PosixSource source) {
        return CacheKey.NONE.with(
                ByteStrings.encode(source.location()), source.rootAsOpened().inode());
    }

    /** Opens with a given key in place of {@link #keyOf}, for a cache that was filled from a copy of the source. */
    public static FilesystemStack open(
            MountSpec spec,
            PosixSource source,
            CacheKey sourceKey,
            SharedResources shared,
            @Nullable Predecessor predecessor,
            Consumer<Fd> onNewRoot,
            Clock clock)
            throws IOException {
        Warnings warnings = new Warnings();
        source.metrics().intercept(new FaultLogger(warnings));
        Deque<Closeable> opened = new ArrayDeque<>();
        boolean resumed = predecessor != null;
        boolean complete = false;
        try {
            if (spec.get(MountOption.ALLOW_OTHER) && !resumed) {
                checkSharing(source, spec.mountPoint(), warnings);
            }
            Boolean wasStandalone = predecessor == null ? null : predecessor.standalone;
            boolean standalone = wasStandalone != null ? wasStandalone : PackNames.isPack(source);
            PackRole role =
                    standalone ? PackChoice.standalone(spec, source) : PackChoice.besideSource(spec, source, resumed);
            source.follow(new RootChangeReporter(source.location(), onNewRoot, warnings));

            InheritedSlot inherited = predecessor == null ? null : predecessor.slot;
            boolean predecessorHadNoCache = resumed
                    && inherited == null
                    && spec.get(MountOption.CACHE_DIR).isEmpty();
            MountCacheFiles cache = predecessorHadNoCache
                    ? MountCacheFiles.none(source.location(), opened, warnings)
                    : MountCacheFiles.open(spec, source.location(), shared, opened, warnings);
            CacheDirectory.Slot slot = !resumed
                    ? cache.claimSlot(sourceKey)
                    : inherited == null ? null : cache.resumeSlot(inherited.name, inherited.lock);
            ClusterMember cluster = startJoining(spec, source, cache, warnings);
            if (cluster != null) {
                opened.push(cluster::close);
            }
            boolean hadChangeLog = cache.hasChangeLog();
            ChangeLog changes = cache.openChangeLog();
            MemoryBudget.Share memory = shared.memoryBudget().newShare();
            opened.push(memory::close);

            // Opening the index takes longest, so the data cache and the pack are opened meanwhile.
            FutureTask<MetadataIndex> openingIndex = new FutureTask<>(() ->
                    MetadataIndex.open(slot == null ? null : slot.directory(), shared.blockCache(), memory, warnings));
            Threads.start("balefs-open-index", openingIndex);
            opened.push(() -> closeIfOpened(openingIndex));
            CacheDirectory cacheDirectory = cache.directory();
            DataCache dataCache = new DataCache(
                    cacheDirectory,
                    sourceKey,
                    spec.get(MountOption.CACHE_SIZE).map(OptionalLong::of).orElse(OptionalLong.empty()),
                    new FetchSettings(
                            cluster == null ? Peers.NONE : cluster.peers(),
                            spec.nodes(),
                            spec.get(MountOption.SOURCE_BANDWIDTH)
                                    .map(OptionalLong::of)
                                    .orElse(OptionalLong.empty())),
                    shared.prefetchScheduler(),
                    shared.chunkBuffers(),
                    memory,
                    warnings);
            opened.push(dataCache::close);
            PackLocator locator = role == null ? null : new PackLocator(role, dataCache, memory, warnings);
            PackLocator.OpenedPack firstPack = null;
            if (locator != null) {
                opened.push(locator::close);
                if (!resumed) {
                    firstPack = standalone
                            ? PackChoice.openStandalone(spec, source, locator, warnings)
                            : locator.openIfChanged();
                }
            }
            MetadataIndex index = Threads.await(openingIndex);
            if (resumed && !hadChangeLog && index.startedEmpty()) {
                changes.noteUnknownChanges(); // the predecessor's writes and refreshes are recorded nowhere
            }

            NestedPlaces places = standalone ? null : PackChoice.nestedPlaces(spec, source);
            NestedPackOpener nested = places == null ? null : new NestedPackOpener(places, dataCache, memory);
            if (nested != null) {
                opened.push(nested::close);
            }
            PackGenerations packs = new PackGenerations(locator, nested, index, memory, warnings);
            VfsDependencies dependencies = new VfsDependencies(
                    standalone ? new StandalonePackSource(source, packs) : source,
                    sourceKey,
                    packs,
                    firstPack,
                    index,
                    changes,
                    dataCache,
                    shared.prefetchScheduler(),
                    memory,
                    cache.joinMountCount(),
                    cluster == null ? CheckGroup.NONE : cluster.checks(),
                    resumed);
            VfsSettings settings = PackChoice.withPackDefaults(spec, firstPack).vfsSettings();
            // A Python environment is read in the same way, whatever freshness the user has named.
            if (settings.freshness() == Freshness.ENVIRONMENT
                    || PackChoice.withPackDefaults(MountSpec.of("", ""), firstPack)
                                    .get(MountOption.FRESHNESS)
                            == Freshness.ENVIRONMENT) {
                dataCache.expectSparseReads();
            }
            Vfs vfs = Vfs.open(dependencies, settings, clock, warnings);
            opened.push(vfs::close);
            if (cluster != null) {
                opened.push(cluster::close); // the member must stop answering before the filesystem closes
                if (!resumed) {
                    cluster.requirePrivateDirectory();
                }
                cluster.serve(vfs.groupView(), dataCache.supplier());
            }
            complete = true;
            String cachePath = cacheDirectory == null ? null : cacheDirectory.path();
            return new FilesystemStack(
                    vfs,
                    index,
                    dataCache,
                    cluster,
                    memory,
                    warnings,
                    standalone,
                    settings.freshness(),
                    cachePath,
                    slot,
                    opened);
        } catch (ErrnoException e) {
            throw new UserError("cannot read source " + source.location(), e);
        } finally {
            if (!complete) {
                closeAll(opened);
            }
        }
    }

    /** Returns null if the mount is in no cluster. */
    private static @Nullable ClusterMember startJoining(
            MountSpec spec, PosixSource source, MountCacheFiles cache, Warnings warnings) throws UserError {
        String directory = spec.clusterDirectory().orElse(null);
        if (directory == null) {
            return null;
        }
        // Files that come and go would make a dataset's pack stale. A writable source changes all the time anyway.
        if (!spec.get(MountOption.WRITABLE)
                && (LocalPaths.isWithin(directory, source.location())
                        || LocalPaths.isWithin(directory, spec.mountPoint()))) {
            ClusterMember.warnOfNotJoining(
                    warnings,
                    directory + " is inside the source or the mount point; name another directory with --cluster");
            return null;
        }
        return ClusterMember.start(
                new ClusterSettings(directory, spec.get(MountOption.CLUSTER_ADDRESS), cache.nodeId(), spec.nodes()),
                source,
                warnings);
    }

    /** Refuses a source whose ACL cannot be enforced, and warns if the mount point bypasses a restricted ancestor. */
    private static void checkSharing(PosixSource source, String mountPoint, Warnings warnings) throws IOException {
        try (SourceFile root = source.locate(SourcePath.ROOT)) {
            if (Acl.isOpaque(root::xattr)) {
                throw new UserError(
                        source.location()
                                + " has an NFSv4 ACL, which --allow-other cannot enforce. Let each user mount it, or use balefs run.");
            }
        }
        String guard = Acl.guardAbove(source.location(), mountPoint);
        if (guard != null) {
            warnings.warn("guard_bypassed", guard + " keeps some users from the source, but not from " + mountPoint);
        }
    }

    private static void closeIfOpened(FutureTask<MetadataIndex> openingIndex) {
        try {
            Threads.await(openingIndex).close();
        } catch (IOException e) {
            // The index never opened, and open() has reported why.
        }
    }

    public Vfs vfs() {
        return vfs;
    }

    public MetadataIndex index() {
        return index;
    }

    public DataCache dataCache() {
        return dataCache;
    }

    /** Null without {@code --cluster}. */
    public @Nullable ClusterMember cluster() {
        return cluster;
    }

    /** This mount's share of the daemon's heap. */
    MemoryBudget.Share memory() {
        return memory;
    }

    public Warnings warnings() {
        return warnings;
    }

    /** Whether the source is itself a pack. */
    public boolean isStandalone() {
        return standalone;
    }

    /** The freshness that the mount was asked for, or else the one that its first pack records, or else the default. */
    public Freshness freshness() {
        return freshness;
    }

    /** The cache directory in use; null if none could be opened. */
    public @Nullable String cachePath() {
        return cachePath;
    }

    /** The directory in the cache that holds this mount's index and log; null if the index is in memory. */
    public CacheDirectory.@Nullable Slot slot() {
        return slot;
    }

    public @Nullable String logPath() {
        return slot == null ? null : slot.path() + "/balefs.log";
    }

    @Override
    public void close() throws IOException {
        closeAll(opened);
    }

    private static void closeAll(Deque<Closeable> opened) throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
