package io.balefs.db;

import io.balefs.sys.Host;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.BloomFilter;
import org.rocksdb.CompressionType;
import org.rocksdb.Env;
import org.rocksdb.FlushOptions;
import org.rocksdb.InfoLogLevel;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksDBException;
import org.rocksdb.RocksIterator;
import org.rocksdb.RocksMemEnv;
import org.rocksdb.RocksObject;
import org.rocksdb.WriteBatch;
import org.rocksdb.WriteOptions;

/** One RocksDB instance, on disk or in memory, with the native objects it needs. */
final class RocksStore implements AutoCloseable {
    private static final long WRITE_BUFFER_BYTES = 8 << 20;
    private static final long BLOCK_CACHE_BYTES = 24 << 20;
    private static final int BLOOM_BITS = 10;

    private final Deque<RocksObject> owned = new ArrayDeque<>();
    private final RocksDB db;
    private final WriteOptions writeOptions;

    /** Opens the database at a path, or a new one in memory if there is none. */
    RocksStore(@Nullable String path) throws RocksDBException {
        RocksDB.loadLibrary();
        Options options = own(new Options())
                .setCreateIfMissing(true)
                .setWriteBufferSize(WRITE_BUFFER_BYTES)
                .setMemtablePrefixBloomSizeRatio(0.02)
                .setMemtableWholeKeyFiltering(true)
                .setCompressionType(CompressionType.LZ4_COMPRESSION)
                .setMaxOpenFiles(Host.descriptorShare())
                .setMaxFileOpeningThreads(1)
                .setAllowFAllocate(false) // space set aside would count against --cache-size
                .setInfoLogLevel(InfoLogLevel.FATAL_LEVEL)
                .setKeepLogFileNum(1)
                .setStatsDumpPeriodSec(0)
                .setStatsPersistPeriodSec(0)
                .setMaxBgErrorResumeCount(0)
                .setTableFormatConfig(new BlockBasedTableConfig()
                        .setBlockCache(own(new LRUCache(BLOCK_CACHE_BYTES, 2)))
                        .setCacheIndexAndFilterBlocks(true)
                        .setFilterPolicy(own(new BloomFilter(BLOOM_BITS))));
        if (path == null) {
            options.setEnv(own(new RocksMemEnv(Env.getDefault())));
        }
        // The log is written but never synced: it survives the process, and after a power cut a prefix of it does.
        writeOptions = own(new WriteOptions()).setDisableWAL(path == null);
        try {
            db = RocksDB.open(options, path == null ? "/balefs-" + UUID.randomUUID() : path);
        } catch (RocksDBException e) {
            owned.forEach(RocksObject::close);
            throw e;
        }
    }

    private <T extends RocksObject> T own(T object) {
        owned.push(object);
        return object;
    }

    byte @Nullable [] get(byte[] key) throws RocksDBException {
        return db.get(key);
    }

    void write(Batch changes) throws RocksDBException {
        try (WriteBatch batch = new WriteBatch()) {
            changes.addTo(batch);
            db.write(writeOptions, batch);
        }
    }

    /** Up to {@code most} pairs whose keys have the prefix, from {@code start} on. */
    List<Map.Entry<byte[], byte[]>> range(byte[] prefix, byte[] start, int most) throws RocksDBException {
        List<Map.Entry<byte[], byte[]>> pairs = new ArrayList<>();
        try (RocksIterator cursor = db.newIterator()) {
            for (cursor.seek(start); cursor.isValid() && pairs.size() < most; cursor.next()) {
                byte[] key = cursor.key();
                if (key.length < prefix.length || !Arrays.equals(key, 0, prefix.length, prefix, 0, prefix.length)) {
                    break;
                }
                pairs.add(Map.entry(key, cursor.value()));
            }
            cursor.status();
        }
        return pairs;
    }

    long tableBytes() throws RocksDBException {
        return db.getLongProperty("rocksdb.total-sst-files-size");
    }

    /** Empties the log into tables, so that the next open has nothing to replay. */
    void flush() throws RocksDBException {
        try (FlushOptions wait = new FlushOptions().setWaitForFlush(true)) {
            db.flush(wait);
        }
    }

    /** Stops compactions. The store can still be read. */
    void freeze() {
        db.cancelAllBackgroundWork(false);
    }

    @Override
    public void close() {
        db.close();
        owned.forEach(RocksObject::close);
    }
}
