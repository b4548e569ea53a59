package io.balefs.db;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import org.jspecify.annotations.Nullable;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;

/** RocksDB's cache of table blocks, outside the heap. All of a daemon's databases share one. */
public final class BlockCache implements AutoCloseable {
    private static final int SHARD_BITS = 2;

    private final long sizeBytes;

    @GuardedBy("this")
    private @Nullable Cache cache;

    public BlockCache(long sizeBytes) {
        this.sizeBytes = sizeBytes;
    }

    /** The cache is made on first use, so that a starting daemon does not wait here for RocksDB's native library. */
    synchronized Cache get() {
        if (cache == null) {
            cache = new LRUCache(sizeBytes, SHARD_BITS);
        }
        return cache;
    }

    /** A database that is still open keeps its own reference to the native cache. */
    @Override
    public synchronized void close() {
        if (cache != null) {
            cache.close();
        }
    }
}
