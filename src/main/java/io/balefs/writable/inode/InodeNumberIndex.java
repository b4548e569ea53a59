package io.balefs.writable.inode;

import static io.balefs.writable.inode.SharedSlab.NO_CELL;

import io.balefs.sys.NativeBuffer;

/**
 * A hash table from the source's inode numbers to inode cells. It holds every inode except the root and the retired
 * ones. The buckets are private memory outside the heap, and each bucket's chain runs through the cells. Each daemon
 * rebuilds both, so a crash cannot damage them. The {@link InodeTable}'s lock guards this index.
 */
final class InodeNumberIndex implements AutoCloseable {
    private static final int MIN_BUCKETS = 1 << 14;
    private static final int MAX_BUCKETS = 1 << 28;

    private final SharedSlab slab;
    private final InodeCells cells;
    private NativeBuffer buckets = NativeBuffer.allocate(MIN_BUCKETS * Integer.BYTES);

    InodeNumberIndex(SharedSlab slab, InodeCells cells) {
        this.slab = slab;
        this.cells = cells;
    }

    int find(long number) {
        int cell = buckets.bytes().getInt(bucketAt(number));
        while (cell != NO_CELL && cells.number(cell) != number) {
            cell = cells.nextInBucket(cell);
        }
        return cell;
    }

    /** Adds a published cell, and grows the table to keep at least one bucket for every two cells of the slab. */
    void add(int cell) {
        insert(cell);
        if (bucketsWanted() > buckets.capacity() / Integer.BYTES) {
            rebuild();
        }
    }

    /** Does nothing if the cell is not in the index. */
    void remove(int cell) {
        int bucketAt = bucketAt(cells.number(cell));
        int previous = buckets.bytes().getInt(bucketAt);
        if (previous == cell) {
            buckets.bytes().putInt(bucketAt, cells.nextInBucket(cell));
            return;
        }
        while (previous != NO_CELL && cells.nextInBucket(previous) != cell) {
            previous = cells.nextInBucket(previous);
        }
        if (previous != NO_CELL) {
            cells.setNextInBucket(previous, cells.nextInBucket(cell));
        }
    }

    /** Fills new buckets from the slab. */
    void rebuild() {
        NativeBuffer old = buckets;
        buckets = NativeBuffer.allocate(Math.max(old.capacity(), bucketsWanted() * Integer.BYTES));
        old.close();
        for (int cell = SharedSlab.FIRST_CELL; cell < slab.end(); cell++) {
            if (slab.is(cell, SharedSlab.Kind.INODE)
                    && cells.inodeId(cell) != Inode.ROOT_ID
                    && !cells.has(cell, Inode.Flag.RETIRED)) {
                insert(cell);
            }
        }
    }

    private void insert(int cell) {
        int bucketAt = bucketAt(cells.number(cell));
        cells.setNextInBucket(cell, buckets.bytes().getInt(bucketAt));
        buckets.bytes().putInt(bucketAt, cell);
    }

    /** The byte offset of a number's bucket. */
    private int bucketAt(long number) {
        return (int) ((number * 0x9E3779B97F4A7C15L) >>> 32) & (buckets.capacity() - Integer.BYTES);
    }

    private int bucketsWanted() {
        return Math.min(MAX_BUCKETS, Integer.highestOneBit(slab.end()));
    }

    @Override
    public void close() {
        buckets.close();
    }
}
