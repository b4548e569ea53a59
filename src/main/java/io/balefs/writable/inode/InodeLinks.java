package io.balefs.writable.inode;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Each node's names, the latest first. The {@link InodeTable}'s lock guards them.
 *
 * <pre>
 *  0 u8 kind   4 u32 the next place   8 u64 parent   16 u32 length   20 u32 the cell that the name goes on in   24 name
 * </pre>
 */
final class InodeLinks {
    /** Where a node's cell, and a place's, leads to the next place. */
    private static final int NEXT = 4;

    private static final int PARENT = 8;
    private static final int LENGTH = 16;
    private static final int MORE = 20;
    private static final int TEXT = 24;
    private static final int TEXT_BYTES = 40;
    /** The kernel looks up again a name of a hard link that has dropped out. */
    private static final int MAX_PLACES = 16;

    private final SharedSlab slab;

    InodeLinks(SharedSlab slab) {
        this.slab = slab;
    }

    List<Link> of(int node) {
        List<Link> places = new ArrayList<>(1);
        for (int cell = next(node); cell != 0; cell = next(cell)) {
            places.add(read(cell));
        }
        return places;
    }

    /** The node id of the directory that its latest name is in, or 0. */
    long parent(int node) {
        return next(node) == 0 ? 0 : slab.getLong(next(node), PARENT);
    }

    boolean isLatest(int node, Link link) {
        return next(node) != 0 && read(next(node)).equals(link);
    }

    /** With {@code alone}, it replaces the others. */
    void add(int node, Link link, boolean alone) throws ErrnoException {
        byte[] name = link.name().bytes();
        int first = 0;
        for (int from = (name.length - 1) / TEXT_BYTES * TEXT_BYTES; from >= 0; from -= TEXT_BYTES) {
            int cell = slab.take();
            slab.put(cell, TEXT, name, from, Math.min(TEXT_BYTES, name.length - from));
            slab.putInt(cell, MORE, first);
            slab.putInt(cell, LENGTH, name.length);
            slab.putLong(cell, PARENT, link.parent());
            slab.putInt(cell, NEXT, next(node));
            slab.publish(cell, SharedSlab.NAME);
            first = cell;
        }
        slab.putInt(node, NEXT, first);
        retain(first, alone ? 0 : MAX_PLACES - 1, link);
    }

    void remove(int node, Link link) {
        retain(node, MAX_PLACES, link);
    }

    void clear(int node) {
        retain(node, 0, null);
    }

    /** Keeps at most so many of the places after a cell, and never the unwanted one. */
    private void retain(int after, int most, @Nullable Link unwanted) {
        int last = after;
        int kept = 0;
        for (int cell; (cell = next(last)) != 0; ) {
            if (kept < most && !read(cell).equals(unwanted)) {
                last = cell;
                kept++;
                continue;
            }
            slab.putInt(last, NEXT, next(cell));
            while (cell != 0) {
                int more = slab.getInt(cell, MORE);
                slab.free(cell);
                cell = more;
            }
        }
    }

    void noteInUse(int node, BitSet inUse) {
        for (int place = next(node); place != 0; place = next(place)) {
            for (int cell = place; cell != 0; cell = slab.getInt(cell, MORE)) {
                inUse.set(cell);
            }
        }
    }

    private int next(int cell) {
        return slab.getInt(cell, NEXT);
    }

    private Link read(int first) {
        byte[] name = new byte[slab.getInt(first, LENGTH)];
        for (int cell = first, from = 0; cell != 0; cell = slab.getInt(cell, MORE), from += TEXT_BYTES) {
            slab.get(cell, TEXT, name, from, Math.min(TEXT_BYTES, name.length - from));
        }
        return new Link(slab.getLong(first, PARENT), new Name(name));
    }
}
