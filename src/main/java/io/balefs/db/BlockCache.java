package io.balefs.db;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import org.jspecify.annotations.Nullable;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/** RocksDB's cache of table blocks, outside the heap. All of a daemon's indexes share one. Any thread may call. */
public final class BlockCache implements AutoCloseable {
    private static final int SHARD_BITS = 2;

    private final long sizeBytes;

    /** Made on first use, so that a starting daemon does not wait in the constructor for RocksDB's native library. */
    @GuardedBy("this")
    private @Nullable Cache cache;

    @GuardedBy("this")
    private boolean closed;

    public BlockCache(long sizeBytes) {
        this.sizeBytes = sizeBytes;
    }

    /**
     * Gives {@code options} the table format {@code tables}, with this cache. The options take their own reference to
     * the native cache before the lock is released. After {@link #close}, the store gets RocksDB's default cache.
     */
    synchronized void configure(Options options, BlockBasedTableConfig tables) {
        if (!closed) {
            if (cache == null) {
                cache = new LRUCache(sizeBytes, SHARD_BITS);
            }
            tables.setBlockCache(cache);
        }
        options.setTableFormatConfig(tables);
    }

    /** The memory is freed once every store that uses this cache has been closed too. */
    @Override
    public synchronized void close() {
        closed = true;
        if (cache != null) {
            cache.close();
        }
    }
}
