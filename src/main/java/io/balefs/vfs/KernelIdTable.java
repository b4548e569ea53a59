package io.balefs.vfs;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The files and directories that the kernel holds of a read-only mount, each with its parent, its name and its version.
 * The records lie in memory that the supervisor hands to the next daemon, so they outlast a crash, the pack and the cache
 * directory. A record goes when the kernel forgets its inode.
 *
 * <p>A record's <em>id</em> is the one that the kernel knows. Its <em>cache id</em> is the one that the {@link Vfs} knows
 * the same file by at present. The two start out equal.
 *
 * <p>A crash can come between any two stores. So a record counts only once its id has been written, which is done last,
 * and a successor rebuilds the hash chains and the free lists from the records. One lock guards everything, and nothing
 * waits while holding it.
 *
 * <pre>
 * Header   0 u32 layout   4 u32 1 if the table has every inode that the kernel holds   8 u32 units used
 * Record   0 u64 id, 0 if free   8 u64 parent's id   16 u64 cache id   24 u64 inode number   32 u64 digest of type, size,
 *          mtime and content   40 i64 ctime   48 u32 lookups   52 u32 next by id, or next free   56 u32 next by name
 *         60 u8 length in units   61 u8 flags   62 u16 length of the name   64 name
 * </pre>
 */
final class KernelIdTable {
    /** A flag of directories, which are the same inode for as long as they have their name. */
    private static final int DIRECTORY = 1;

    /** A flag of files whose timestamps tell their version, so that a later lookup may be given the same inode. */
    private static final int LASTING = 2;

    /** A flag of files whose cache id is of a version that may not be cached, as one that has not settled. */
    private static final int UNSETTLED = 4;

    private static final int LAYOUT = 1;
    private static final int COMPLETE = 4;
    private static final int USED = 8;

    private static final int PARENT = 8;
    private static final int CACHE_ID = 16;
    private static final int INODE = 24;
    private static final int DATA_DIGEST = 32;
    private static final int CTIME = 40;
    private static final int LOOKUPS = 48;
    private static final int NEXT_BY_ID = 52;
    private static final int NEXT_BY_NAME = 56;
    private static final int LENGTH = 60;
    private static final int FLAGS = 61;
    private static final int NAME_LENGTH = 62;
    private static final int NAME = 64;

    /** Records are addressed in units. Unit 0 is the header, so 0 also means "no record". */
    private static final int UNIT_BYTES = 16;

    private static final int MAX_RECORD_UNITS = unitsFor(Name.MAX_BYTES);
    private static final int SEGMENT_BITS = 18;
    private static final int SEGMENT_UNITS = 1 << SEGMENT_BITS;
    private static final int MIN_BUCKETS = 1 << 14;
    private static final int MAX_BUCKETS = 1 << 27;

    private final @Nullable Fd file;
    private final long offset;
    private final List<NativeBuffer> segments = new ArrayList<>();
    private final int[] firstFreeByLength = new int[MAX_RECORD_UNITS + 1];

    /** Each bucket is two numbers: the first record of a chain by id, and the first of a chain by name. */
    private NativeBuffer buckets;

    private int count;

    /** A copy of one record. */
    record HeldId(
            long id, long parent, Name name, long cacheId, long number, long dataDigest, long ctimeNanos, int flags) {
        boolean isDirectory() {
            return (flags & DIRECTORY) != 0;
        }

        boolean hasSameData(Entry file) {
            return dataDigest == dataDigestOf(file);
        }

        boolean hasSameVersion(Entry file) {
            return hasSameData(file)
                    && number == file.inode()
                    && ctimeNanos == file.attributes().ctimeNanos();
        }
    }

    /**
     * Takes over the records that a file holds from an offset on. Without a file, the table is in this process's memory.
     *
     * @param newMount whether the kernel is known to hold nothing yet
     */
    KernelIdTable(@Nullable Fd file, long offset, boolean newMount) throws IOException {
        this.file = file;
        this.offset = offset;
        cover(0);
        if (getInt(0, 0) > LAYOUT) {
            throw new UserError("this mount was started by a newer balefs");
        }
        putInt(0, 0, LAYOUT);
        putInt(0, USED, Math.max(1, getInt(0, USED)));
        if (newMount) {
            putInt(0, COMPLETE, 1);
        }
        cover(getInt(0, USED) - 1);
        for (int record = following(0); record != 0; record = following(record)) {
            if (getLong(record, 0) == 0) {
                addToFreeList(record);
            } else {
                count++;
            }
        }
        buckets = NativeBuffer.allocate(Long.BYTES);
        rehash(Math.max(MIN_BUCKETS, Math.min(MAX_BUCKETS, Integer.highestOneBit(count) * 2)));
    }

    /** False if the kernel may hold inodes that have no record: those of an older release, or after memory ran out. */
    synchronized boolean isComplete() {
        return getInt(0, COMPLETE) != 0;
    }

    /** Says that the kernel has been made to look up every name again. */
    synchronized void markComplete() {
        putInt(0, COMPLETE, 1);
    }

    synchronized int size() {
        return count;
    }

    /**
     * Counts one lookup of what a name leads to, and returns the id that the kernel is to know it by. A file is bound
     * to the entry's cache id, and a directory keeps the cache id that it has.
     */
    synchronized long hold(long parent, Name name, Entry entry) {
        int record = byId(entry.id());
        if (record == 0) {
            record = entry.attributes().isDirectory() || entry.lasting() ? byName(parent, name, entry) : 0;
        }
        if (record == 0) {
            add(parent, name, entry);
            return entry.id();
        }
        if (!entry.attributes().isDirectory()) {
            putLong(record, CACHE_ID, entry.id());
        }
        // A record can outlast its parent's, because what the kernel forgets during a crash is never counted.
        if (getLong(record, PARENT) != parent) {
            unlink(nameBucket(getLong(record, PARENT), nameOf(record)), record, NEXT_BY_NAME);
            putLong(record, PARENT, parent);
            push(nameBucket(parent, nameOf(record)), record, NEXT_BY_NAME);
        }
        // A count that has reached its limit stays there, and its record with it.
        int lookups = getInt(record, LOOKUPS);
        putInt(record, LOOKUPS, lookups == Integer.MAX_VALUE ? lookups : lookups + 1);
        return getLong(record, 0);
    }

    synchronized void forget(long id, long lookups) {
        int record = byId(id);
        int held = record == 0 ? Integer.MAX_VALUE : getInt(record, LOOKUPS);
        if (held == Integer.MAX_VALUE) {
            return;
        }
        if (Long.compareUnsigned(lookups, held) < 0) {
            putInt(record, LOOKUPS, held - (int) lookups);
            return;
        }
        unlink(idBucket(id), record, NEXT_BY_ID);
        unlink(nameBucket(getLong(record, PARENT), nameOf(record)), record, NEXT_BY_NAME);
        putLong(record, 0, 0);
        addToFreeList(record);
        count--;
    }

    /** The cache id for an id. An id without a record is its own cache id. */
    synchronized long cacheIdOf(long id) {
        int record = byId(id);
        return record == 0 ? id : getLong(record, CACHE_ID);
    }

    synchronized boolean isUnsettled(long id) {
        int record = byId(id);
        return record != 0 && (flags(record) & UNSETTLED) != 0;
    }

    synchronized @Nullable HeldId get(long id) {
        int record = byId(id);
        return record == 0 ? null : read(record);
    }

    /** The id of the directory that the kernel holds under a name, or 0. */
    synchronized long directoryAt(long parent, Name name) {
        int record = byName(parent, name, null);
        return record == 0 ? 0 : getLong(record, 0);
    }

    /** Makes an id stand for another cache id. A file that has become another version is given to no later lookup. */
    synchronized void bind(long id, long cacheId, boolean sameVersion, boolean unsettled) {
        int record = byId(id);
        if (record != 0) {
            int flags = (flags(record) & ~UNSETTLED & ~(sameVersion ? 0 : LASTING)) | (unsettled ? UNSETTLED : 0);
            memory(record).put(index(record, FLAGS), (byte) flags);
            putLong(record, CACHE_ID, cacheId);
        }
    }

    /** Adds up to {@code most} of the records after a position to the list. Returns the next position, or 0 at the end. */
    synchronized int scan(int position, int most, List<HeldId> into) {
        int record = position;
        while (into.size() < most && (record = following(record)) != 0) {
            if (getLong(record, 0) != 0) {
                into.add(read(record));
            }
        }
        return record;
    }

    private static long dataDigestOf(Entry entry) {
        Attributes file = entry.attributes();
        long digest = Long.rotateLeft((file.size() ^ ((long) file.type() << 47)) * 0x9E3779B97F4A7C15L, 31);
        return (digest ^ file.mtimeNanos()) * 0x9E3779B97F4A7C15L + entry.contentDigest();
    }

    private int byId(long id) {
        int record = buckets.bytes().getInt(idBucket(id));
        while (record != 0 && getLong(record, 0) != id) {
            record = getInt(record, NEXT_BY_ID);
        }
        return record;
    }

    /** The record of this version under a name. A null version, like any directory's, finds the directory. */
    private int byName(long parent, Name name, @Nullable Entry version) {
        boolean directory = version == null || version.attributes().isDirectory();
        for (int record = buckets.bytes().getInt(nameBucket(parent, name));
                record != 0;
                record = getInt(record, NEXT_BY_NAME)) {
            if (getLong(record, PARENT) == parent && (flags(record) & (directory ? DIRECTORY : LASTING)) != 0) {
                HeldId inode = read(record);
                if (inode.name.equals(name) && (directory || inode.hasSameVersion(requireNonNull(version)))) {
                    return record;
                }
            }
        }
        return 0;
    }

    private void add(long parent, Name name, Entry entry) {
        int record;
        try {
            record = allocate(unitsFor(name.bytes().length));
        } catch (ErrnoException e) {
            putInt(0, COMPLETE, 0); // the id still resolves for as long as the pack or the index knows it
            return;
        }
        Attributes file = entry.attributes();
        putLong(record, PARENT, parent);
        putLong(record, CACHE_ID, entry.id());
        putLong(record, INODE, file.visibleInode());
        putLong(record, DATA_DIGEST, dataDigestOf(entry));
        putLong(record, CTIME, file.ctimeNanos());
        putInt(record, LOOKUPS, 1);
        memory(record)
                .put(index(record, FLAGS), (byte)
                        (file.isDirectory() ? DIRECTORY : entry.lasting() ? LASTING : UNSETTLED))
                .putShort(index(record, NAME_LENGTH), (short) name.bytes().length)
                .put(index(record, NAME), name.bytes());
        VarHandle.storeStoreFence();
        putLong(record, 0, entry.id());
        link(record, name);
        if (++count > bucketCount() && bucketCount() < MAX_BUCKETS) {
            rehash(Math.min(MAX_BUCKETS, 4 * bucketCount()));
        }
    }

    private static int unitsFor(int nameBytes) {
        return (NAME + nameBytes + UNIT_BYTES - 1) / UNIT_BYTES;
    }

    private int allocate(int units) throws ErrnoException {
        int record = firstFreeByLength[units];
        if (record != 0) {
            firstFreeByLength[units] = getInt(record, NEXT_BY_ID);
            return record;
        }
        record = startAtOrAfter(getInt(0, USED));
        if (record > Integer.MAX_VALUE - SEGMENT_UNITS) {
            throw new ErrnoException(Errno.ENOMEM);
        }
        cover(record);
        memory(record).put(index(record, LENGTH), (byte) units);
        VarHandle.storeStoreFence();
        putInt(0, USED, record + units);
        return record;
    }

    /** No record starts so near the end of a segment that the longest one would not fit. */
    private static int startAtOrAfter(int unit) {
        return unit % SEGMENT_UNITS > SEGMENT_UNITS - MAX_RECORD_UNITS
                ? (unit / SEGMENT_UNITS + 1) * SEGMENT_UNITS
                : unit;
    }

    /** The record after this one or, for 0, the first; 0 at the end. */
    private int following(int record) {
        int next = startAtOrAfter(record == 0 ? 1 : record + length(record));
        return next < getInt(0, USED) ? next : 0;
    }

    private void addToFreeList(int record) {
        putInt(record, NEXT_BY_ID, firstFreeByLength[length(record)]);
        firstFreeByLength[length(record)] = record;
    }

    private void cover(int unit) throws ErrnoException {
        int bytes = SEGMENT_UNITS * UNIT_BYTES;
        while (segments.size() <= unit >> SEGMENT_BITS) {
            segments.add(
                    file == null
                            ? NativeBuffer.allocate(bytes)
                            : NativeBuffer.share(file, offset + (long) segments.size() * bytes, bytes));
        }
    }

    private void rehash(int newCount) {
        NativeBuffer larger = NativeBuffer.allocate(newCount * Long.BYTES);
        buckets.close();
        buckets = larger;
        for (int record = following(0); record != 0; record = following(record)) {
            if (getLong(record, 0) != 0) {
                link(record, nameOf(record));
            }
        }
    }

    private int bucketCount() {
        return buckets.capacity() / Long.BYTES;
    }

    private int idBucket(long id) {
        return ((int) ((id * 0x9E3779B97F4A7C15L) >>> 32) & (bucketCount() - 1)) * Long.BYTES;
    }

    private int nameBucket(long parent, Name name) {
        return idBucket(parent * 31 + name.hash()) + Integer.BYTES;
    }

    private void link(int record, Name name) {
        push(idBucket(getLong(record, 0)), record, NEXT_BY_ID);
        push(nameBucket(getLong(record, PARENT), name), record, NEXT_BY_NAME);
    }

    private void push(int bucket, int record, int next) {
        putInt(record, next, buckets.bytes().getInt(bucket));
        buckets.bytes().putInt(bucket, record);
    }

    private void unlink(int bucket, int record, int next) {
        int before = buckets.bytes().getInt(bucket);
        if (before == record) {
            buckets.bytes().putInt(bucket, getInt(record, next));
            return;
        }
        while (getInt(before, next) != record) {
            before = getInt(before, next);
        }
        putInt(before, next, getInt(record, next));
    }

    private HeldId read(int record) {
        return new HeldId(
                getLong(record, 0),
                getLong(record, PARENT),
                nameOf(record),
                getLong(record, CACHE_ID),
                getLong(record, INODE),
                getLong(record, DATA_DIGEST),
                getLong(record, CTIME),
                flags(record));
    }

    private Name nameOf(int record) {
        byte[] bytes = new byte[memory(record).getShort(index(record, NAME_LENGTH))];
        memory(record).get(index(record, NAME), bytes);
        return new Name(bytes);
    }

    private int length(int record) {
        return memory(record).get(index(record, LENGTH));
    }

    private int flags(int record) {
        return memory(record).get(index(record, FLAGS));
    }

    private int getInt(int record, int field) {
        return memory(record).getInt(index(record, field));
    }

    private void putInt(int record, int field, int value) {
        memory(record).putInt(index(record, field), value);
    }

    private long getLong(int record, int field) {
        return memory(record).getLong(index(record, field));
    }

    private void putLong(int record, int field, long value) {
        memory(record).putLong(index(record, field), value);
    }

    private ByteBuffer memory(int record) {
        return segments.get(record >> SEGMENT_BITS).bytes();
    }

    private static int index(int record, int field) {
        return (record & (SEGMENT_UNITS - 1)) * UNIT_BYTES + field;
    }
}
