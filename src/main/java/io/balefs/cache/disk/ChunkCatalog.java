package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.nio.ByteBuffer;

/**
 * Says where each record lies. The catalog is a hash table in one file that all mounts share, so it costs no memory and
 * needs no loading. Any thread may call, and lookups take no lock. Mounts do not lock each other out, because the
 * catalog is only a hint. Whatever is read through it is checksummed, so a torn, lost or raced entry costs one more fetch.
 *
 * <p>A directory and its subdirectory are two sources that can use one pack, and so have chunks with the same keys. Each
 * source has its own records and entries of those chunks, and leaves the other's alone.
 *
 * <pre>
 * Levels follow each other. Level n has 64 * 4^n buckets of 32 entries; the file grows by a level when a bucket fills.
 * Entry: 0 u64 the key's high half   8 u32 offset   12 u32 segment, 0 if the entry is free
 * </pre>
 */
final class ChunkCatalog implements AutoCloseable {
    /** Segment ids start at 1. */
    static final int NO_SEGMENT = 0;

    /** A location is {@code segment << 32 | offset}. This value is the location of a record that is absent. */
    static final long NOWHERE = 0;

    private static final Name FILE = Name.of("catalog");
    private static final int ENTRY_BYTES = 16;
    private static final int BUCKET_ENTRIES = 32;
    private static final int BUCKET_BYTES = ENTRY_BYTES * BUCKET_ENTRIES;
    private static final int FIRST_LEVEL_BUCKETS = 64;
    private static final int MAX_LEVELS = 12;
    private static final ThreadLocal<NativeBuffer> BUCKET =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(BUCKET_BYTES));

    private final Fd file;
    private final CacheQuota quota;

    /** How many levels the file had when its size was last read. */
    private volatile int levels;

    private ChunkCatalog(Fd file, CacheQuota quota) {
        this.file = file;
        this.quota = quota;
    }

    static ChunkCatalog open(CacheDirectory cache, CacheQuota quota) throws IOException {
        Fd file = cache.data().open(FILE, Fd.O_RDWR | Fd.O_CREAT, 0600);
        try {
            file.adviseRandom();
            ChunkCatalog catalog = new ChunkCatalog(file, quota);
            catalog.countLevels();
            return catalog;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /**
     * Empties the catalog, and returns the bytes freed. The caller holds the quota lock. A running mount finds its buckets
     * missing, and counts the levels again.
     */
    static long clear(CacheDirectory cache) throws IOException {
        try (Fd file = cache.data().open(FILE, Fd.O_RDWR | Fd.O_CREAT, 0600)) {
            long bytes = file.stat().size();
            file.truncate(0);
            return bytes;
        }
    }

    static long location(int segment, int offset) {
        return (long) segment << 32 | offset;
    }

    static int segmentOf(long location) {
        return (int) (location >>> 32);
    }

    static long offsetOf(long location) {
        return location & 0xFFFFFFFFL;
    }

    /** Returns the location of a record, or {@link #NOWHERE}. */
    long find(CacheKey key) throws IOException {
        int knownLevels = levels;
        for (int level = knownLevels - 1; level >= 0; level--) {
            long location = findIn(level, key);
            if (location != NOWHERE) {
                return location;
            }
        }
        // Another mount may have added a level.
        return knownLevels < MAX_LEVELS && readBucket(knownLevels, key) && countLevels() > knownLevels
                ? find(key)
                : NOWHERE;
    }

    private long findIn(int level, CacheKey key) throws IOException {
        ByteBuffer bucket = BUCKET.get().bytes();
        if (readBucket(level, key)) {
            for (int at = 0; at < BUCKET_BYTES; at += ENTRY_BYTES) {
                if (isOwnEntry(bucket, at, key) && isLive(bucket.getLong(at + 8))) {
                    return bucket.getLong(at + 8);
                }
            }
        }
        return NOWHERE;
    }

    /** Adds an entry, unless its buckets are full and there is no space for another level. */
    synchronized void add(CacheKey key, long location) throws IOException {
        while (true) {
            for (int level = levels - 1; level >= 0; level--) {
                if (addIn(level, key, location)) {
                    return;
                }
            }
            int oldLevels = levels;
            long growth = levelOffset(oldLevels + 1) - levelOffset(oldLevels);
            if (countLevels() == oldLevels
                    && (oldLevels == MAX_LEVELS
                            || levelOffset(oldLevels + 1) > Host.fileSizeLimitBytes()
                            || !quota.reserve(
                                    growth, growth, CacheQuota.NO_EVIDENCE, NO_SEGMENT, bytes -> grow(oldLevels)))) {
                return;
            }
        }
    }

    private void grow(int oldLevels) throws IOException {
        if (countLevels() == oldLevels) {
            file.truncate(levelOffset(oldLevels + 1));
            levels = oldLevels + 1;
        }
    }

    private boolean addIn(int level, CacheKey key, long location) throws IOException {
        ByteBuffer bucket = BUCKET.get().bytes();
        if (!readBucket(level, key)) {
            return false;
        }
        // Starting at a place that depends on the key makes two mounts less likely to pick the same entry.
        int first = (int) key.low();
        for (int i = 0; i < BUCKET_ENTRIES; i++) {
            int at = ((first + i) & (BUCKET_ENTRIES - 1)) * ENTRY_BYTES;
            if (!isLive(bucket.getLong(at + 8))) {
                writeEntry(level, key, at, location);
                return true;
            }
        }
        return false;
    }

    synchronized void remove(CacheKey key) throws IOException {
        for (int level = 0; level < levels; level++) {
            boolean present = readBucket(level, key);
            for (int at = 0; present && at < BUCKET_BYTES; at += ENTRY_BYTES) {
                if (isOwnEntry(BUCKET.get().bytes(), at, key)) {
                    writeEntry(level, key, at, NOWHERE);
                }
            }
        }
    }

    private boolean isOwnEntry(ByteBuffer bucket, int at, CacheKey key) {
        return bucket.getLong(at) == key.high() && !quota.isForeign(segmentOf(bucket.getLong(at + 8)));
    }

    /** An entry of an evicted segment counts as free, so eviction never has to edit the catalog. */
    private boolean isLive(long location) {
        return segmentOf(location) > NO_SEGMENT && !quota.isEvicted(segmentOf(location));
    }

    private boolean readBucket(int level, CacheKey key) throws IOException {
        return file.readAt(position(level, key), BUCKET.get(), 0, BUCKET_BYTES) == BUCKET_BYTES;
    }

    private void writeEntry(int level, CacheKey key, int at, long location) throws IOException {
        NativeBuffer bucket = BUCKET.get();
        bucket.bytes().putLong(at, key.high()).putLong(at + 8, location);
        file.writeAt(position(level, key) + at, bucket, at, ENTRY_BYTES);
    }

    private int countLevels() throws IOException {
        long size = file.stat().size();
        int count = 0;
        while (count < MAX_LEVELS && levelOffset(count + 1) <= size) {
            count++;
        }
        levels = count;
        return count;
    }

    private static long position(int level, CacheKey key) {
        return levelOffset(level) + (key.high() & (buckets(level) - 1)) * BUCKET_BYTES;
    }

    private static long buckets(int level) {
        return (long) FIRST_LEVEL_BUCKETS << (2 * level);
    }

    private static long levelOffset(int level) {
        return (buckets(level) - FIRST_LEVEL_BUCKETS) / 3 * BUCKET_BYTES;
    }

    @Override
    public void close() {
        file.close();
    }
}
