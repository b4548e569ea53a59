package io.balefs.mount;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.autopack.PackingQueue;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.db.BlockCache;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * What a daemon owns on behalf of all its mounts: the cache directories, the prefetch threads, the chunk buffers, the
 * RocksDB block cache, the heap and the queue for automatic packing. Threads that a reader waits for are not shared. Each mount has its own request
 * readers and workers, so that one stalled source cannot hold up the readers of another.
 */
public final class SharedResources implements AutoCloseable {
    private final PrefetchScheduler prefetchScheduler;
    private final ChunkBufferPool chunkBuffers;
    private final BlockCache blockCache;
    private final MemoryBudget memoryBudget = new MemoryBudget();
    private final PackingQueue packingQueue = new PackingQueue();

    /** The open cache directories, by the real path that was asked for. */
    @GuardedBy("this")
    private final Map<String, CacheDirectory> cacheDirectories = new HashMap<>();

    /** Holds a cache directory once for each mount that uses it. */
    @GuardedBy("this")
    private final List<CacheDirectory> cacheUses = new ArrayList<>();

    private SharedResources(Tuning tuning, PrefetchScheduler prefetchScheduler) {
        this.prefetchScheduler = prefetchScheduler;
        chunkBuffers = new ChunkBufferPool(tuning);
        blockCache = new BlockCache(tuning.databaseBlockCacheBytes());
    }

    public static SharedResources start() {
        return new SharedResources(Tuning.CURRENT, PrefetchScheduler.start(Tuning.CURRENT));
    }

    PrefetchScheduler prefetchScheduler() {
        return prefetchScheduler;
    }

    ChunkBufferPool chunkBuffers() {
        return chunkBuffers;
    }

    BlockCache blockCache() {
        return blockCache;
    }

    MemoryBudget memoryBudget() {
        return memoryBudget;
    }

    PackingQueue packingQueue() {
        return packingQueue;
    }

    /** Opens a cache directory unless another mount has it open. The caller must later call {@link #release}. */
    synchronized CacheDirectory acquireCacheDirectory(String realPath) throws IOException {
        CacheDirectory directory = cacheDirectories.get(realPath);
        if (directory == null) {
            directory = CacheDirectory.open(realPath);
            cacheDirectories.put(realPath, directory);
        }
        cacheUses.add(directory);
        return directory;
    }

    /** Closes a cache directory once its last mount has released it. */
    synchronized void release(CacheDirectory directory) {
        cacheUses.remove(directory);
        if (!cacheUses.contains(directory)) {
            cacheDirectories.values().remove(directory);
            directory.close();
        }
    }

    /** Call this after the mounts have been closed. */
    @Override
    public void close() {
        prefetchScheduler.close();
        chunkBuffers.close();
        blockCache.close();
    }
}
