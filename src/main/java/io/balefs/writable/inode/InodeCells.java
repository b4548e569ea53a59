package io.balefs.writable.inode;

import io.balefs.sys.Attributes;

/**
 * Reads and writes the cells that hold inodes. The {@link InodeTable}'s lock guards them.
 *
 * <pre>
 *  0 u8  kind            4 u32 first link (see InodeLinks)    8 u64 inodeId    16 u64 inode number
 * 24 u64 lookup count   32 u64 cacheId
 * 40 u64 for a file, its version digest; for a directory, the count of directory moves when it was bound
 * 48 u32 type           52 u32 flags    56 u32 next cell in its hash bucket    60 u32 contents digest
 * </pre>
 */
final class InodeCells {
    private static final int ID_AT = 8;
    private static final int NUMBER_AT = 16;
    private static final int LOOKUPS_AT = 24;
    private static final int CACHE_ID_AT = 32;
    private static final int FILE_VERSION_DIGEST_AT = 40;
    private static final int DIRECTORY_MOVES_AT = 40;
    private static final int TYPE_AT = 48;
    private static final int FLAGS_AT = 52;
    private static final int NEXT_IN_BUCKET_AT = 56;
    private static final int CONTENTS_DIGEST_AT = 60;

    private final SharedSlab slab;

    InodeCells(SharedSlab slab) {
        this.slab = slab;
    }

    /** Makes the inodeId of a new inode: a serial number in the high half, and the cell's number in the low half. */
    long newId(int cell) {
        return (slab.increment(SharedSlab.Counter.INODES_CREATED) % Integer.MAX_VALUE + 1) << 32 | cell;
    }

    /** Returns {@link SharedSlab#NO_CELL} if the inode has been freed, even if its cell has been used again. */
    int cellOf(long inodeId) {
        int cell = (int) inodeId;
        return cell >= SharedSlab.FIRST_CELL
                        && cell < slab.end()
                        && slab.is(cell, SharedSlab.Kind.INODE)
                        && inodeId(cell) == inodeId
                ? cell
                : SharedSlab.NO_CELL;
    }

    /** Fills a newly allocated cell with an unbound inode that has one lookup, and publishes the cell. */
    void publish(int cell, long inodeId, long number, int type) {
        slab.putLong(cell, ID_AT, inodeId);
        slab.putLong(cell, NUMBER_AT, number);
        slab.putLong(cell, LOOKUPS_AT, 1);
        slab.putInt(cell, TYPE_AT, type);
        slab.publish(cell, SharedSlab.Kind.INODE);
    }

    Inode read(int cell) {
        int type = slab.getInt(cell, TYPE_AT);
        boolean isDirectory = type == Attributes.DIRECTORY;
        return new Inode(
                inodeId(cell),
                number(cell),
                type,
                slab.getInt(cell, FLAGS_AT),
                slab.getLong(cell, CACHE_ID_AT),
                isDirectory ? 0 : slab.getLong(cell, FILE_VERSION_DIGEST_AT),
                slab.getInt(cell, CONTENTS_DIGEST_AT),
                isDirectory ? slab.getLong(cell, DIRECTORY_MOVES_AT) : 0);
    }

    long inodeId(int cell) {
        return slab.getLong(cell, ID_AT);
    }

    long number(int cell) {
        return slab.getLong(cell, NUMBER_AT);
    }

    long lookups(int cell) {
        return slab.getLong(cell, LOOKUPS_AT);
    }

    void addLookups(int cell, long change) {
        slab.putLong(cell, LOOKUPS_AT, lookups(cell) + change);
    }

    void bindFile(int cell, long cacheId, long versionDigest, int contentsDigest) {
        slab.putLong(cell, FILE_VERSION_DIGEST_AT, versionDigest);
        slab.putInt(cell, CONTENTS_DIGEST_AT, contentsDigest);
        slab.putLong(cell, CACHE_ID_AT, cacheId);
    }

    void bindDirectory(int cell, long cacheId, long directoryMoves) {
        slab.putLong(cell, DIRECTORY_MOVES_AT, directoryMoves);
        slab.putLong(cell, CACHE_ID_AT, cacheId);
    }

    /** Returns whether the inode was bound. */
    boolean unbind(int cell) {
        boolean wasBound = slab.getLong(cell, CACHE_ID_AT) != Inode.UNBOUND;
        if (wasBound) {
            slab.putLong(cell, CACHE_ID_AT, Inode.UNBOUND);
        }
        return wasBound;
    }

    boolean has(int cell, Inode.Flag flag) {
        return (slab.getInt(cell, FLAGS_AT) & flag.bit) != 0;
    }

    void set(int cell, Inode.Flag flag, boolean on) {
        int flags = slab.getInt(cell, FLAGS_AT);
        slab.putInt(cell, FLAGS_AT, on ? flags | flag.bit : flags & ~flag.bit);
    }

    int nextInBucket(int cell) {
        return slab.getInt(cell, NEXT_IN_BUCKET_AT);
    }

    void setNextInBucket(int cell, int next) {
        slab.putInt(cell, NEXT_IN_BUCKET_AT, next);
    }
}
