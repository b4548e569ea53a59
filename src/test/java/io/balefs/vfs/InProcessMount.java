package io.balefs.vfs;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.MountCount;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.db.BlockCache;
import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackNames;
import io.balefs.pack.build.Packer;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.TaskRank;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.OptionalLong;

/** A {@link Vfs} wired as a mount wires it, but called directly. */
public final class InProcessMount implements AutoCloseable {
    private final Deque<Closeable> opened = new ArrayDeque<>();
    private final Warnings warnings = new Warnings();
    private final MetadataIndex index;
    private final Vfs vfs;

    /** Uses the pack beside the source if there is one. */
    public InProcessMount(Path sourcePath, Path cachePath, OptionalLong cacheBytes, VfsSettings settings, Clock clock)
            throws IOException {
        this(
                PosixSource.open(sourcePath.toString(), new SourceMetrics()),
                cachePath,
                cacheBytes,
                settings,
                clock,
                false);
    }

    /** Takes over the source. With {@code resumed}, it starts as a daemon does after a crash. */
    InProcessMount(
            PosixSource source,
            Path cachePath,
            OptionalLong cacheBytes,
            VfsSettings settings,
            Clock clock,
            boolean resumed)
            throws IOException {
        opened.push(source::close);
        source.follow(new PosixSource.RootListener() {});
        CacheKey key = CacheKey.NONE.with(LocalPaths.name(source.location()).getBytes(UTF_8));
        CacheDirectory cache = CacheDirectory.open(cachePath.toString());
        opened.push(cache::close);
        CacheDirectory.Slot slot = cache.claimSlot(key);
        opened.push(slot::close);
        ChangeLog changes = new ChangeLog(ChangeLog.Files.open(suffix -> cache.openShared(key, suffix)), warnings);
        opened.push(changes::close);
        MountCount mounts = new MountCount(cache.openShared(key, MountCount.SUFFIX));
        opened.push(mounts::close);
        DataCache dataCache = new DataCache(
                cache,
                key,
                cacheBytes,
                PrefetchScheduler.start(Tuning.CURRENT),
                new ChunkBufferPool(Tuning.CURRENT),
                MemoryBudget.undivided(),
                warnings);
        opened.push(dataCache::close);
        index = new MetadataIndex(
                slot.directory(),
                new BlockCache(Tuning.CURRENT.databaseBlockCacheBytes()),
                MemoryBudget.undivided(),
                warnings);
        opened.push(index::close);
        boolean alone = !resumed && PackNames.isPack(source);
        if (alone) {
            source.markGone();
        }
        PackLocator place = new PackLocator(
                alone ? source.location() : PackNames.defaultPath(source.location()),
                false,
                source,
                dataCache,
                warnings);
        opened.push(place::close);
        PackLocator.OpenedPack pack = resumed ? null : place.openIfChanged();
        vfs = new Vfs(
                new Vfs.Parts(source, key, place, pack, index, changes, dataCache, mounts::get, resumed),
                settings,
                clock,
                warnings);
        opened.push(vfs::close);
    }

    public static VfsSettings settings(Freshness freshness, Duration ttl, double checksPerSecond) {
        return new VfsSettings(freshness, ttl, checksPerSecond, checksPerSecond, new Globs(List.of()), 2, false);
    }

    public static void pack(Path sourcePath, long shardBytes, boolean all, boolean full, Clock clock)
            throws IOException {
        try (PosixSource source = PosixSource.open(sourcePath.toString(), new SourceMetrics())) {
            Packer.Options options = new Packer.Options(
                    before -> new Manifest.Recipe(
                            shardBytes, all ? Long.MAX_VALUE : PackEntry.MAX_SMALL_BYTES, List.of()),
                    full,
                    true,
                    false,
                    false,
                    null,
                    TaskRank.ALONE);
            new Packer(source, options, clock).pack(PackNames.defaultPath(source.location()));
        }
    }

    public Vfs vfs() {
        return vfs;
    }

    MetadataIndex index() {
        return index;
    }

    List<String> warnings() {
        return warnings.latest().stream().map(Warnings.Warning::kind).toList();
    }

    @Override
    public void close() throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
