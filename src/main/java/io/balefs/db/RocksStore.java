package io.balefs.db;

import io.balefs.util.Tuning;
import java.io.IOException;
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
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.RocksDBException;
import org.rocksdb.RocksIterator;
import org.rocksdb.RocksMemEnv;
import org.rocksdb.RocksObject;
import org.rocksdb.WriteBatch;
import org.rocksdb.WriteOptions;

/**
 * One RocksDB instance, on disk or in memory, with the native objects that the instance needs. Keys are sorted as
 * unsigned bytes.
 *
 * <p>Any thread may call, but a call during or after {@link #close} would use freed memory, so the owner must stop its
 * threads first. {@link RecoveringDatabase} adds the lock that makes closing safe at any time.
 */
public final class RocksStore implements AutoCloseable {
    private static final int BLOOM_BITS_PER_KEY = 10;

    private final RocksDB db;
    private final WriteOptions writeOptions;

    /** The native objects to close after the database, the newest first. */
    private final Deque<RocksObject> owned;

    /** Receives the keys and values of a {@link #scan}. */
    public interface PairVisitor {
        void visit(byte[] key, byte[] value) throws IOException;
    }

    private RocksStore(RocksDB db, WriteOptions writeOptions, Deque<RocksObject> owned) {
        this.db = db;
        this.writeOptions = writeOptions;
        this.owned = owned;
    }

    /** Loads the native library, which the first store to be opened would otherwise have to wait for. */
    public static void loadLibrary() {
        RocksDB.loadLibrary();
    }

    /**
     * Opens a store for bulk writes and ordered scans in a temporary directory. The store has no write-ahead log, so
     * its contents do not outlast the process.
     */
    public static RocksStore openScratch(String path) throws StoreException {
        Deque<RocksObject> owned = new ArrayDeque<>();
        return open(
                path, commonOptions(owned).setWriteBufferSize(Tuning.CURRENT.scratchWriteBufferBytes()), false, owned);
    }

    /**
     * Opens or creates a store for point lookups. Its write-ahead log is never synced, so every write outlasts the
     * process, and the writes up to some point outlast a power cut.
     */
    static RocksStore openOnDisk(String path, BlockCache blockCache) throws StoreException {
        Deque<RocksObject> owned = new ArrayDeque<>();
        return open(path, lookupOptions(blockCache, owned), true, owned);
    }

    /** Creates a store for point lookups whose files are kept in native memory. */
    static RocksStore openInMemory(BlockCache blockCache) throws StoreException {
        Deque<RocksObject> owned = new ArrayDeque<>();
        Options options = lookupOptions(blockCache, owned).setEnv(own(new RocksMemEnv(Env.getDefault()), owned));
        return open("/balefs-" + UUID.randomUUID(), options, false, owned);
    }

    private static Options commonOptions(Deque<RocksObject> owned) {
        loadLibrary();
        return own(new Options(), owned)
                .setCreateIfMissing(true)
                .setCompressionType(CompressionType.LZ4_COMPRESSION)
                .setMaxOpenFiles(Tuning.CURRENT.openMetadataFiles());
    }

    private static Options lookupOptions(BlockCache blockCache, Deque<RocksObject> owned) {
        Options options = commonOptions(owned)
                .setWriteBufferSize(Tuning.CURRENT.databaseWriteBufferBytes())
                .setMemtablePrefixBloomSizeRatio(0.02)
                .setMemtableWholeKeyFiltering(true)
                .setMaxFileOpeningThreads(1)
                .setAllowFAllocate(false) // Preallocated space would count against --cache-size.
                .setInfoLogLevel(InfoLogLevel.FATAL_LEVEL)
                .setKeepLogFileNum(1)
                .setStatsDumpPeriodSec(0)
                .setStatsPersistPeriodSec(0)
                .setMaxBgErrorResumeCount(0);
        blockCache.configure(
                options,
                new BlockBasedTableConfig()
                        .setCacheIndexAndFilterBlocks(true)
                        .setFilterPolicy(own(new BloomFilter(BLOOM_BITS_PER_KEY), owned)));
        return options;
    }

    private static RocksStore open(String path, Options options, boolean writeAheadLog, Deque<RocksObject> owned)
            throws StoreException {
        WriteOptions writeOptions = own(new WriteOptions(), owned).setDisableWAL(!writeAheadLog);
        try {
            return new RocksStore(RocksDB.open(options, path), writeOptions, owned);
        } catch (RocksDBException e) {
            owned.forEach(RocksObject::close);
            throw new StoreException(e);
        }
    }

    private static <T extends RocksObject> T own(T object, Deque<RocksObject> owned) {
        owned.push(object);
        return object;
    }

    public byte @Nullable [] get(byte[] key) throws StoreException {
        try {
            return db.get(key);
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    public void put(byte[] key, byte[] value) throws StoreException {
        try {
            db.put(writeOptions, key, value);
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    void write(Batch changes) throws StoreException {
        try (WriteBatch batch = new WriteBatch()) {
            changes.addTo(batch);
            db.write(writeOptions, batch);
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    /**
     * Visits in order the pairs whose keys have the prefix, as they were when the scan began. The visitor may write to
     * this store, and an exception from the visitor passes through unchanged.
     */
    public void scan(byte[] prefix, PairVisitor visitor) throws IOException {
        try (RocksIterator cursor = db.newIterator()) {
            cursor.seek(prefix);
            for (byte[] key; (key = currentKey(cursor, prefix)) != null; cursor.next()) {
                visitor.visit(key, cursor.value());
            }
        }
    }

    /** Up to {@code maxPairs} pairs whose keys have the prefix, in order from the key {@code start} on. */
    public List<Map.Entry<byte[], byte[]>> range(byte[] prefix, byte[] start, int maxPairs) throws StoreException {
        List<Map.Entry<byte[], byte[]>> pairs = new ArrayList<>();
        try (RocksIterator cursor = db.newIterator()) {
            cursor.seek(start);
            for (byte[] key; (key = currentKey(cursor, prefix)) != null && pairs.size() < maxPairs; cursor.next()) {
                pairs.add(Map.entry(key, cursor.value()));
            }
        }
        return pairs;
    }

    /** The cursor's key, or null once the cursor has passed the keys with the prefix. */
    private static byte @Nullable [] currentKey(RocksIterator cursor, byte[] prefix) throws StoreException {
        if (cursor.isValid()) {
            byte[] key = cursor.key();
            if (key.length >= prefix.length && Arrays.equals(key, 0, prefix.length, prefix, 0, prefix.length)) {
                return key;
            }
        }
        try {
            cursor.status(); // A cursor that met an error looks like one that reached the end.
            return null;
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    /** The size of the table files, which hold everything but the latest writes. */
    long tableBytes() throws StoreException {
        try {
            return db.getLongProperty("rocksdb.total-sst-files-size");
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    /** Moves the latest writes into table files, so that the next open has no write-ahead log to replay. */
    void flush() throws StoreException {
        try (FlushOptions wait = new FlushOptions().setWaitForFlush(true)) {
            db.flush(wait);
        } catch (RocksDBException e) {
            throw new StoreException(e);
        }
    }

    /** Stops flushes and compactions for good. The store can still be read. */
    void stopBackgroundWork() {
        db.cancelAllBackgroundWork(false);
    }

    @Override
    public void close() {
        db.close();
        owned.forEach(RocksObject::close);
    }
}
