package io.balefs.writable.inode;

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
 * Cells of 64 bytes in memory that outlives this process, for what a successor must know of the kernel's nodes and
 * handles. A crash can come between any two stores, so a cell is filled before anything leads to it, and a successor
 * frees those that nothing leads to. The first byte of a cell is its kind.
 *
 * <pre>
 *  Cell 0   0 u32 layout   4 u32 cells ever used   8 u64 daemons started   16 u64 nodes made   24 u64 directories moved
 *  Free     0 u8 kind      4 u32 the next free cell
 * </pre>
 */
public final class SharedSlab {
    static final int FREE = 0;
    static final int NODE = 1;
    static final int NAME = 2;
    static final int LOCKER = 3;

    static final int STARTS = 8;
    static final int SERIALS = 16;
    static final int MOVES = 24;

    private static final int LAYOUT = 1;
    private static final int USED = 4;
    private static final int NEXT_FREE = 4;
    private static final int CELL_BYTES = 64;
    private static final int SEGMENT_BITS = 18;
    private static final int SEGMENT_BYTES = CELL_BYTES << SEGMENT_BITS;

    private final Fd file;
    private final long offset;
    private volatile NativeBuffer[] segments = {};
    private int firstFree;

    /** Uses the file from an offset on. */
    public SharedSlab(Fd file, long offset) throws IOException {
        this.file = file;
        this.offset = offset;
        cover(0);
        if (getInt(0, 0) > LAYOUT) {
            throw new UserError("this mount was started by a newer balefs");
        }
        putInt(0, 0, LAYOUT);
        putInt(0, USED, Math.max(1, end()));
        cover(end() - 1);
    }

    private void cover(int cell) throws ErrnoException {
        while (segments.length <= cell >> SEGMENT_BITS) {
            NativeBuffer[] more = Arrays.copyOf(segments, segments.length + 1);
            more[segments.length] =
                    NativeBuffer.share(file, offset + (long) segments.length * SEGMENT_BYTES, SEGMENT_BYTES);
            segments = more;
        }
    }

    /** One past the last cell that has been used. */
    int end() {
        return getInt(0, USED);
    }

    /** Adds one to a counter of cell 0, and returns it. */
    synchronized long advance(int counter) {
        putLong(0, counter, getLong(0, counter) + 1);
        return getLong(0, counter);
    }

    /** A zeroed cell, which counts as free until it is given a kind. */
    synchronized int take() throws ErrnoException {
        int cell = firstFree;
        if (cell != 0) {
            firstFree = getInt(cell, NEXT_FREE);
        } else if ((cell = end()) == Integer.MAX_VALUE) {
            throw new ErrnoException(Errno.ENOMEM);
        } else {
            cover(cell);
            putInt(0, USED, cell + 1);
        }
        for (int at = 0; at < CELL_BYTES; at += Long.BYTES) {
            putLong(cell, at, 0);
        }
        return cell;
    }

    /** Makes a filled cell count. */
    void publish(int cell, int kind) {
        VarHandle.storeStoreFence();
        memory(cell).put(index(cell, 0), (byte) kind);
        VarHandle.storeStoreFence();
    }

    synchronized void free(int cell) {
        publish(cell, FREE);
        putInt(cell, NEXT_FREE, firstFree);
        firstFree = cell;
    }

    /** Call it once, before any cell is taken, with the cells of names that a node leads to. */
    void sweep(BitSet namesInUse) {
        for (int cell = end() - 1; cell > 0; cell--) {
            if (kind(cell) == FREE || (kind(cell) == NAME && !namesInUse.get(cell))) {
                free(cell);
            }
        }
    }

    int kind(int cell) {
        return memory(cell).get(index(cell, 0));
    }

    int getInt(int cell, int at) {
        return memory(cell).getInt(index(cell, at));
    }

    void putInt(int cell, int at, int value) {
        memory(cell).putInt(index(cell, at), value);
    }

    long getLong(int cell, int at) {
        return memory(cell).getLong(index(cell, at));
    }

    void putLong(int cell, int at, long value) {
        memory(cell).putLong(index(cell, at), value);
    }

    void get(int cell, int at, byte[] into, int from, int length) {
        memory(cell).get(index(cell, at), into, from, length);
    }

    void put(int cell, int at, byte[] bytes, int from, int length) {
        memory(cell).put(index(cell, at), bytes, from, length);
    }

    private ByteBuffer memory(int cell) {
        return segments[cell >> SEGMENT_BITS].bytes();
    }

    private static int index(int cell, int at) {
        return (cell & ((1 << SEGMENT_BITS) - 1)) * CELL_BYTES + at;
    }
}
