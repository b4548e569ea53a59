package io.balefs.writable.inode;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.UserError;
import java.io.IOException;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.BitSet;

/**
 * An allocator of 64-byte cells in shared memory. The memory outlives this process, so a successor (the next daemon of
 * the same mount) finds in the cells what it must know about the kernel's inodes and handles. Cells are addressed by
 * number, and the first byte of a cell says which {@link Kind} of record it holds.
 *
 * <p>The daemon can be killed between any two stores. So a caller takes a cell with {@link #allocate}, fills it, calls
 * {@link #publish}, and only then lets another cell point to it. The head of the free list is not stored: a successor
 * rebuilds the list with {@link #rebuildFreeList}.
 *
 * <p>This object's monitor guards allocation and the counters. The contents of a cell are guarded by the lock of the
 * object that allocated it, which is the {@link InodeTable} or the {@link Handles}.
 *
 * <pre>
 * Header (cell 0)   0 u32 layout version    4 u32 cells ever used     8 u64 daemons started
 *                  16 u64 inodes created   24 u64 directory moves
 * Free cell         0 u8 kind               4 u32 next free cell
 * </pre>
 */
public final class SharedSlab implements AutoCloseable {
    /** Ends a list of cells. No list can contain cell 0, because that is the header. */
    static final int NO_CELL = 0;

    static final int FIRST_CELL = 1;

    private static final int HEADER = 0;
    private static final int LAYOUT_VERSION = 1;
    private static final int LAYOUT_VERSION_AT = 0;
    private static final int USED_CELLS_AT = 4;
    private static final int KIND_AT = 0;
    private static final int NEXT_FREE_AT = 4;
    private static final int CELL_BYTES = 64;

    /** The file is mapped in segments of 16 MiB, so that growing never moves a cell. */
    private static final int SEGMENT_BITS = 18;

    private static final int SEGMENT_BYTES = CELL_BYTES << SEGMENT_BITS;

    private final Fd file;
    private final long offsetBytes;
    private volatile NativeBuffer[] segments = {};

    @GuardedBy("this")
    private int firstFree = NO_CELL;

    /** What a cell holds. */
    enum Kind {
        FREE(0),
        /** See {@link InodeCells}. */
        INODE(1),
        /** See {@link InodeLinks}. */
        LINK(2),
        /** See {@link Handles}. */
        LOCK_HOLDER(3);

        private final byte stored;

        Kind(int stored) {
            this.stored = (byte) stored;
        }
    }

    /** The counters in the header. They only grow, across all the daemons of a mount. */
    enum Counter {
        DAEMONS_STARTED(8),
        INODES_CREATED(16),
        DIRECTORY_MOVES(24);

        private final int at;

        Counter(int at) {
            this.at = at;
        }
    }

    private SharedSlab(Fd file, long offsetBytes) {
        this.file = file;
        this.offsetBytes = offsetBytes;
    }

    /**
     * Maps a file from an offset on, keeping the cells that it has. The caller keeps the file open until
     * {@link #close}.
     */
    public static SharedSlab open(Fd file, long offsetBytes) throws IOException {
        SharedSlab slab = new SharedSlab(file, offsetBytes);
        try {
            slab.mapThrough(HEADER);
            if (slab.getInt(HEADER, LAYOUT_VERSION_AT) > LAYOUT_VERSION) {
                throw new UserError("this mount was started by a newer balefs");
            }
            slab.putInt(HEADER, LAYOUT_VERSION_AT, LAYOUT_VERSION);
            slab.putInt(HEADER, USED_CELLS_AT, Math.max(FIRST_CELL, slab.end()));
            slab.mapThrough(slab.end() - 1);
            return slab;
        } catch (IOException | RuntimeException e) {
            slab.close();
            throw e;
        }
    }

    private synchronized void mapThrough(int cell) throws ErrnoException {
        while (segments.length <= cell >> SEGMENT_BITS) {
            NativeBuffer[] more = Arrays.copyOf(segments, segments.length + 1);
            more[segments.length] =
                    NativeBuffer.share(file, offsetBytes + (long) segments.length * SEGMENT_BYTES, SEGMENT_BYTES);
            segments = more;
        }
    }

    /** One past the last cell that has ever been allocated. */
    int end() {
        return getInt(HEADER, USED_CELLS_AT);
    }

    /** Takes no lock, so call it under the lock that is held when this counter is incremented. */
    long count(Counter counter) {
        return getLong(HEADER, counter.at);
    }

    /** Returns the new value. */
    synchronized long increment(Counter counter) {
        putLong(HEADER, counter.at, count(counter) + 1);
        return count(counter);
    }

    /** Returns a zeroed cell. A successor takes the cell to be free until it has been published. */
    synchronized int allocate() throws ErrnoException {
        int cell = firstFree;
        if (cell != NO_CELL) {
            firstFree = getInt(cell, NEXT_FREE_AT);
        } else {
            cell = end();
            if (cell == Integer.MAX_VALUE) {
                throw new ErrnoException(Errno.ENOMEM);
            }
            mapThrough(cell);
            putInt(HEADER, USED_CELLS_AT, cell + 1);
        }
        for (int at = 0; at < CELL_BYTES; at += Long.BYTES) {
            putLong(cell, at, 0);
        }
        return cell;
    }

    /** Sets a cell's kind. The fences keep that store after the cell's contents, and before any pointer to the cell. */
    void publish(int cell, Kind kind) {
        VarHandle.storeStoreFence();
        segment(cell).put(index(cell, KIND_AT), kind.stored);
        VarHandle.storeStoreFence();
    }

    synchronized void free(int cell) {
        publish(cell, Kind.FREE);
        putInt(cell, NEXT_FREE_AT, firstFree);
        firstFree = cell;
    }

    /**
     * Collects the free cells, lowest first, and frees the link cells that a crash left with no inode pointing to them.
     * Call it once, before any cell is allocated.
     */
    void rebuildFreeList(BitSet reachableLinkCells) {
        for (int cell = end() - 1; cell >= FIRST_CELL; cell--) {
            if (is(cell, Kind.FREE) || (is(cell, Kind.LINK) && !reachableLinkCells.get(cell))) {
                free(cell);
            }
        }
    }

    boolean is(int cell, Kind kind) {
        return segment(cell).get(index(cell, KIND_AT)) == kind.stored;
    }

    int getInt(int cell, int at) {
        return segment(cell).getInt(index(cell, at));
    }

    void putInt(int cell, int at, int value) {
        segment(cell).putInt(index(cell, at), value);
    }

    long getLong(int cell, int at) {
        return segment(cell).getLong(index(cell, at));
    }

    void putLong(int cell, int at, long value) {
        segment(cell).putLong(index(cell, at), value);
    }

    void getBytes(int cell, int at, byte[] into, int from, int length) {
        segment(cell).get(index(cell, at), into, from, length);
    }

    void putBytes(int cell, int at, byte[] bytes, int from, int length) {
        segment(cell).put(index(cell, at), bytes, from, length);
    }

    private ByteBuffer segment(int cell) {
        return segments[cell >> SEGMENT_BITS].bytes();
    }

    private static int index(int cell, int at) {
        return (cell & ((1 << SEGMENT_BITS) - 1)) * CELL_BYTES + at;
    }

    /**
     * Unmaps the memory and leaves its contents for a successor. Close the {@link InodeTable} and the {@link Handles}
     * first, so that no thread is reading a cell.
     */
    @Override
    public synchronized void close() {
        NativeBuffer[] mapped = segments;
        segments = new NativeBuffer[0];
        for (NativeBuffer segment : mapped) {
            segment.close();
        }
    }
}
