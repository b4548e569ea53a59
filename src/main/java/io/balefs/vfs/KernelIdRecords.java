package io.balefs.vfs;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import io.balefs.vfs.api.Entry;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The memory behind the {@code KernelIdTable}: records of varying length that the next daemon can take over, and two
 * hash indexes over them that each daemon builds for itself. A record is addressed by its position in 16-byte units.
 * This class is not thread-safe.
 *
 * <pre>
 * Header   0 u32 layout   4 u32 1 if the table has every inode that the kernel holds   8 u32 units used
 * Record   0 u64 kernel id, 0 if free   8 u64 parent's kernel id   16 u64 cache id   24 u64 inode number
 *          32 u64 digest of type, size, mtime and content   40 i64 ctime   48 u32 lookups
 *          52 u32 next by id, or next free   56 u32 next by name   60 u8 length in units   61 u8 flags
 *          62 u16 length of the name   64 name
 * </pre>
 */
final class KernelIdRecords implements AutoCloseable {
    /** In place of a record's position. No record lies there, because the header does. */
    static final int NO_RECORD = 0;

    /** A flag of directories, which are the same inode for as long as they have their name. */
    static final int DIRECTORY = 1;

    /** A flag of files whose timestamps tell their version, so that a later lookup may be given the same inode. */
    static final int REUSABLE = 2;

    /** A flag of files whose cache id is of a version that may not be cached, such as one that has not settled. */
    static final int UNSETTLED = 4;

    /** A flag of inodes whose name the kernel may hold on lease. */
    static final int LEASED = 8;

    private static final int LAYOUT_VERSION = 1;
    private static final long FREE = 0;

    private static final int HEADER = 0;
    private static final int LAYOUT = 0;
    private static final int COMPLETE = 4;
    private static final int USED_UNITS = 8;

    private static final int KERNEL_ID = 0;
    private static final int PARENT = 8;
    private static final int CACHE_ID = 16;
    private static final int INODE_NUMBER = 24;
    private static final int DATA_DIGEST = 32;
    private static final int CTIME = 40;
    private static final int LOOKUPS = 48;
    private static final int NEXT_BY_ID = 52;
    private static final int NEXT_FREE = NEXT_BY_ID;
    private static final int NEXT_BY_NAME = 56;
    private static final int LENGTH = 60;
    private static final int FLAGS = 61;
    private static final int NAME_LENGTH = 62;
    private static final int NAME = 64;

    private static final int UNIT_BYTES = 16;
    private static final int FIRST_RECORD = 1;
    private static final int MAX_RECORD_UNITS = unitsFor(Name.MAX_BYTES);
    private static final int SEGMENT_BITS = 18;
    private static final int SEGMENT_UNITS = 1 << SEGMENT_BITS;
    private static final int MIN_BUCKETS = 1 << 14;
    private static final int MAX_BUCKETS = 1 << 27;

    private final @Nullable Fd file;
    private final long fileOffset;
    private final List<NativeBuffer> segments = new ArrayList<>();
    private final int[] firstFreeByLength = new int[MAX_RECORD_UNITS + 1];

    /** Each bucket is two numbers: the first record of a chain by id, and the first record of a chain by name. */
    private NativeBuffer buckets;

    private int count;

    private int leasedCount;

    /** How many records are {@link #isOrdinary not ordinary}. This is the only field that any thread may read. */
    private volatile int unusualCount;

    private KernelIdRecords(@Nullable Fd file, long fileOffset, NativeBuffer buckets) {
        this.file = file;
        this.fileOffset = fileOffset;
        this.buckets = buckets;
    }

    /**
     * Takes over the records that a file holds from an offset on. Without a file, they are in this process's memory.
     */
    static KernelIdRecords open(@Nullable Fd file, long fileOffset) throws IOException {
        KernelIdRecords records = new KernelIdRecords(file, fileOffset, NativeBuffer.allocate(Long.BYTES));
        try {
            records.recover();
            return records;
        } catch (IOException e) {
            records.close();
            throw e;
        }
    }

    /** Rebuilds the free lists and the hash chains, which a crash may have left half changed. */
    private void recover() throws IOException {
        mapUpTo(HEADER);
        if (getInt(HEADER, LAYOUT) > LAYOUT_VERSION) {
            throw new UserError("this mount was started by a newer balefs");
        }
        putInt(HEADER, LAYOUT, LAYOUT_VERSION);
        putInt(HEADER, USED_UNITS, Math.max(FIRST_RECORD, getInt(HEADER, USED_UNITS)));
        mapUpTo(getInt(HEADER, USED_UNITS) - 1);
        for (int record = following(HEADER); record != NO_RECORD; record = following(record)) {
            if (kernelId(record) == FREE) {
                addToFreeList(record);
            } else {
                count++;
                tally(record, 1);
            }
        }
        rehash(Math.max(MIN_BUCKETS, Math.min(MAX_BUCKETS, Integer.highestOneBit(count) * 2)));
    }

    boolean isComplete() {
        return getInt(HEADER, COMPLETE) != 0;
    }

    void setComplete(boolean complete) {
        putInt(HEADER, COMPLETE, complete ? 1 : 0);
    }

    int count() {
        return count;
    }

    int leasedCount() {
        return leasedCount;
    }

    /** Whether every record has its kernel id for its cache id, and none is {@link #UNSETTLED}. Any thread may call. */
    boolean areAllOrdinary() {
        return unusualCount == 0;
    }

    private boolean isOrdinary(int record) {
        return cacheId(record) == kernelId(record) && (flags(record) & UNSETTLED) == 0;
    }

    /** Adds a record to the counts of leased and unusual records, or with a step of -1 takes it out of them. */
    @SuppressWarnings("NonAtomicVolatileUpdate") // only one thread at a time writes
    private void tally(int record, int step) {
        leasedCount += (flags(record) & LEASED) != 0 ? step : 0;
        if (!isOrdinary(record)) {
            unusualCount += step;
        }
    }

    int findById(long kernelId) {
        int record = buckets.bytes().getInt(idBucket(kernelId));
        while (record != NO_RECORD && kernelId(record) != kernelId) {
            record = getInt(record, NEXT_BY_ID);
        }
        return record;
    }

    /** The directory under a name if {@code file} is null, and otherwise the reusable record of that very version. */
    int findByName(long parent, Name name, @Nullable Entry file) {
        for (int record = buckets.bytes().getInt(nameBucket(parent, name));
                record != NO_RECORD;
                record = getInt(record, NEXT_BY_NAME)) {
            if (getLong(record, PARENT) == parent && (flags(record) & (file == null ? DIRECTORY : REUSABLE)) != 0) {
                HeldId held = read(record);
                if (held.name().equals(name) && (file == null || held.hasSameVersion(file))) {
                    return record;
                }
            }
        }
        return NO_RECORD;
    }

    /** The record in use after this one, or the first for {@link #NO_RECORD}. Returns {@link #NO_RECORD} at the end. */
    int nextInUse(int record) {
        int next = following(record);
        while (next != NO_RECORD && kernelId(next) == FREE) {
            next = following(next);
        }
        return next;
    }

    /** Adds a record with one lookup, whose kernel id is the entry's cache id. Throws if there is no more memory. */
    void add(long parent, Name name, Entry entry, int flags) throws ErrnoException {
        int record = allocate(unitsFor(name.bytes().length));
        putLong(record, PARENT, parent);
        putLong(record, CACHE_ID, entry.id());
        putLong(record, INODE_NUMBER, entry.inode());
        putLong(record, DATA_DIGEST, HeldId.dataDigestOf(entry));
        putLong(record, CTIME, entry.attributes().ctimeNanos());
        putInt(record, LOOKUPS, 1);
        segmentOf(record)
                .put(byteIndex(record, FLAGS), (byte) flags)
                .putShort(byteIndex(record, NAME_LENGTH), (short) name.bytes().length)
                .put(byteIndex(record, NAME), name.bytes());
        VarHandle.storeStoreFence(); // a successor must not find the kernel id without the rest
        putLong(record, KERNEL_ID, entry.id());
        link(record, name);
        tally(record, 1);
        if (++count > bucketCount() && bucketCount() < MAX_BUCKETS) {
            rehash(Math.min(MAX_BUCKETS, 4 * bucketCount()));
        }
    }

    void remove(int record) {
        tally(record, -1);
        unlink(idBucket(kernelId(record)), record, NEXT_BY_ID);
        unlink(nameBucket(getLong(record, PARENT), nameOf(record)), record, NEXT_BY_NAME);
        putLong(record, KERNEL_ID, FREE);
        addToFreeList(record);
        count--;
    }

    HeldId read(int record) {
        return new HeldId(
                kernelId(record),
                getLong(record, PARENT),
                nameOf(record),
                cacheId(record),
                getLong(record, INODE_NUMBER),
                getLong(record, DATA_DIGEST),
                getLong(record, CTIME),
                (flags(record) & DIRECTORY) != 0);
    }

    long kernelId(int record) {
        return getLong(record, KERNEL_ID);
    }

    long cacheId(int record) {
        return getLong(record, CACHE_ID);
    }

    long parent(int record) {
        return getLong(record, PARENT);
    }

    /** Changes a record's cache id and its flags. */
    @SuppressWarnings("NonAtomicVolatileUpdate") // only one thread at a time writes
    void update(int record, long cacheId, int flags) {
        if (cacheId == cacheId(record) && flags == flags(record)) {
            return;
        }
        // The count changes in one step, so that no reader finds it at 0 while a record is unusual.
        int unusualBefore = isOrdinary(record) ? 0 : 1;
        leasedCount += Integer.signum((flags & LEASED) - (flags(record) & LEASED));
        segmentOf(record).put(byteIndex(record, FLAGS), (byte) flags);
        putLong(record, CACHE_ID, cacheId);
        unusualCount += (isOrdinary(record) ? 0 : 1) - unusualBefore;
    }

    int lookups(int record) {
        return getInt(record, LOOKUPS);
    }

    void setLookups(int record, int lookups) {
        putInt(record, LOOKUPS, lookups);
    }

    int flags(int record) {
        return segmentOf(record).get(byteIndex(record, FLAGS));
    }

    void setParent(int record, long parent) {
        if (getLong(record, PARENT) != parent) {
            unlink(nameBucket(getLong(record, PARENT), nameOf(record)), record, NEXT_BY_NAME);
            putLong(record, PARENT, parent);
            push(nameBucket(parent, nameOf(record)), record, NEXT_BY_NAME);
        }
    }

    /** Unmaps the memory. The records in a file stay as they are, for the next daemon. */
    @Override
    public void close() {
        segments.forEach(NativeBuffer::close);
        buckets.close();
    }

    private static int unitsFor(int nameBytes) {
        return (NAME + nameBytes + UNIT_BYTES - 1) / UNIT_BYTES;
    }

    private int allocate(int units) throws ErrnoException {
        int record = firstFreeByLength[units];
        if (record != NO_RECORD) {
            firstFreeByLength[units] = getInt(record, NEXT_FREE);
            return record;
        }
        record = startAtOrAfter(getInt(HEADER, USED_UNITS));
        if (record > Integer.MAX_VALUE - SEGMENT_UNITS) {
            throw new ErrnoException(Errno.ENOMEM);
        }
        mapUpTo(record);
        segmentOf(record).put(byteIndex(record, LENGTH), (byte) units);
        VarHandle.storeStoreFence(); // a successor steps from record to record by their lengths
        putInt(HEADER, USED_UNITS, record + units);
        return record;
    }

    /** No record starts so near the end of a segment that the longest record would not fit. */
    private static int startAtOrAfter(int unit) {
        return unit % SEGMENT_UNITS > SEGMENT_UNITS - MAX_RECORD_UNITS
                ? (unit / SEGMENT_UNITS + 1) * SEGMENT_UNITS
                : unit;
    }

    /** The record, free or in use, after this record or after the header. Returns {@link #NO_RECORD} at the end. */
    private int following(int record) {
        int next = startAtOrAfter(record == HEADER ? FIRST_RECORD : record + lengthUnits(record));
        return next < getInt(HEADER, USED_UNITS) ? next : NO_RECORD;
    }

    private void addToFreeList(int record) {
        putInt(record, NEXT_FREE, firstFreeByLength[lengthUnits(record)]);
        firstFreeByLength[lengthUnits(record)] = record;
    }

    private void mapUpTo(int unit) throws ErrnoException {
        int bytes = SEGMENT_UNITS * UNIT_BYTES;
        while (segments.size() <= unit >> SEGMENT_BITS) {
            segments.add(
                    file == null
                            ? NativeBuffer.allocate(bytes)
                            : NativeBuffer.share(file, fileOffset + (long) segments.size() * bytes, bytes));
        }
    }

    private void rehash(int newBucketCount) {
        NativeBuffer larger = NativeBuffer.allocate(newBucketCount * Long.BYTES);
        buckets.close();
        buckets = larger;
        for (int record = nextInUse(NO_RECORD); record != NO_RECORD; record = nextInUse(record)) {
            link(record, nameOf(record));
        }
    }

    private int bucketCount() {
        return buckets.capacity() / Long.BYTES;
    }

    /** The byte index in {@link #buckets} of the chain for a kernel id. */
    private int idBucket(long kernelId) {
        return ((int) ((kernelId * 0x9E3779B97F4A7C15L) >>> 32) & (bucketCount() - 1)) * Long.BYTES;
    }

    private int nameBucket(long parent, Name name) {
        return idBucket(parent * 31 + name.hash()) + Integer.BYTES;
    }

    private void link(int record, Name name) {
        push(idBucket(kernelId(record)), record, NEXT_BY_ID);
        push(nameBucket(getLong(record, PARENT), name), record, NEXT_BY_NAME);
    }

    private void push(int bucket, int record, int nextField) {
        putInt(record, nextField, buckets.bytes().getInt(bucket));
        buckets.bytes().putInt(bucket, record);
    }

    private void unlink(int bucket, int record, int nextField) {
        int before = buckets.bytes().getInt(bucket);
        if (before == record) {
            buckets.bytes().putInt(bucket, getInt(record, nextField));
            return;
        }
        while (getInt(before, nextField) != record) {
            before = getInt(before, nextField);
        }
        putInt(before, nextField, getInt(record, nextField));
    }

    private Name nameOf(int record) {
        byte[] bytes = new byte[segmentOf(record).getShort(byteIndex(record, NAME_LENGTH))];
        segmentOf(record).get(byteIndex(record, NAME), bytes);
        return new Name(bytes);
    }

    private int lengthUnits(int record) {
        return segmentOf(record).get(byteIndex(record, LENGTH));
    }

    private int getInt(int record, int field) {
        return segmentOf(record).getInt(byteIndex(record, field));
    }

    private void putInt(int record, int field, int value) {
        segmentOf(record).putInt(byteIndex(record, field), value);
    }

    private long getLong(int record, int field) {
        return segmentOf(record).getLong(byteIndex(record, field));
    }

    private void putLong(int record, int field, long value) {
        segmentOf(record).putLong(byteIndex(record, field), value);
    }

    private ByteBuffer segmentOf(int record) {
        return segments.get(record >> SEGMENT_BITS).bytes();
    }

    private static int byteIndex(int record, int field) {
        return (record & (SEGMENT_UNITS - 1)) * UNIT_BYTES + field;
    }
}
