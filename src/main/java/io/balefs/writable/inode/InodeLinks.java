package io.balefs.writable.inode;

import static io.balefs.writable.inode.SharedSlab.NO_CELL;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Keeps each inode's links as a list of cells that starts at the inode's cell, with the latest link first. A name of
 * more than 40 bytes goes on in further cells. The {@link InodeTable}'s lock guards the lists.
 *
 * <pre>
 * 0 u8 kind   4 u32 next link   8 u64 parent's inodeId   16 u32 name's length   20 u32 name's next cell   24 name
 * </pre>
 */
final class InodeLinks {
    /** The oldest links beyond this number are dropped. The kernel looks such a name up again when it needs it. */
    static final int MAX_LINKS = 16;

    /** An inode's cell has its first link at the same offset, so both kinds of cell are walked alike. */
    private static final int NEXT_LINK_AT = 4;

    private static final int PARENT_ID_AT = 8;
    private static final int NAME_LENGTH_AT = 16;
    private static final int CONTINUATION_AT = 20;
    private static final int NAME_AT = 24;
    private static final int NAME_BYTES_PER_CELL = 40;

    private final SharedSlab slab;

    InodeLinks(SharedSlab slab) {
        this.slab = slab;
    }

    List<Link> of(int inodeCell) {
        List<Link> links = new ArrayList<>(1);
        for (int cell = next(inodeCell); cell != NO_CELL; cell = next(cell)) {
            links.add(read(cell));
        }
        return links;
    }

    /** The inodeId of the directory that holds the latest link, or {@link Inode#NO_ID} if there is no link. */
    long parentId(int inodeCell) {
        return next(inodeCell) == NO_CELL ? Inode.NO_ID : slab.getLong(next(inodeCell), PARENT_ID_AT);
    }

    boolean isLatest(int inodeCell, Link link) {
        return next(inodeCell) != NO_CELL && read(next(inodeCell)).equals(link);
    }

    /** Makes a link the latest one, and keeps the others. */
    void add(int inodeCell, Link link) throws ErrnoException {
        trim(prepend(inodeCell, link), MAX_LINKS - 1, link);
    }

    /** Makes a link the only one. */
    void replaceAll(int inodeCell, Link link) throws ErrnoException {
        trim(prepend(inodeCell, link), 0, null);
    }

    void remove(int inodeCell, Link link) {
        trim(inodeCell, MAX_LINKS, link);
    }

    void clear(int inodeCell) {
        trim(inodeCell, 0, null);
    }

    /**
     * Writes the name's cells from last to first, and joins them to the list with one store. Returns the first cell.
     */
    private int prepend(int inodeCell, Link link) throws ErrnoException {
        byte[] name = link.name().bytes();
        int first = NO_CELL;
        for (int from = (name.length - 1) / NAME_BYTES_PER_CELL * NAME_BYTES_PER_CELL;
                from >= 0;
                from -= NAME_BYTES_PER_CELL) {
            int cell = slab.allocate();
            slab.putBytes(cell, NAME_AT, name, from, Math.min(NAME_BYTES_PER_CELL, name.length - from));
            slab.putInt(cell, CONTINUATION_AT, first);
            slab.putInt(cell, NAME_LENGTH_AT, name.length);
            slab.putLong(cell, PARENT_ID_AT, link.parentId());
            slab.putInt(cell, NEXT_LINK_AT, next(inodeCell));
            slab.publish(cell, SharedSlab.Kind.LINK);
            first = cell;
        }
        slab.putInt(inodeCell, NEXT_LINK_AT, first);
        return first;
    }

    /**
     * Keeps at most {@code maxKept} of the links after a cell, and never {@code unwanted}. A link leaves the list
     * before its cells are freed.
     */
    private void trim(int after, int maxKept, @Nullable Link unwanted) {
        int last = after;
        int kept = 0;
        for (int cell = next(last); cell != NO_CELL; cell = next(last)) {
            if (kept < maxKept && !read(cell).equals(unwanted)) {
                last = cell;
                kept++;
            } else {
                slab.putInt(last, NEXT_LINK_AT, next(cell));
                free(cell);
            }
        }
    }

    private void free(int first) {
        for (int cell = first; cell != NO_CELL; ) {
            int continuation = slab.getInt(cell, CONTINUATION_AT);
            slab.free(cell);
            cell = continuation;
        }
    }

    /** Adds every cell of an inode's links to a set. */
    void collectCells(int inodeCell, BitSet into) {
        for (int first = next(inodeCell); first != NO_CELL; first = next(first)) {
            for (int cell = first; cell != NO_CELL; cell = slab.getInt(cell, CONTINUATION_AT)) {
                into.set(cell);
            }
        }
    }

    private int next(int cell) {
        return slab.getInt(cell, NEXT_LINK_AT);
    }

    private Link read(int first) {
        byte[] name = new byte[slab.getInt(first, NAME_LENGTH_AT)];
        for (int cell = first, from = 0;
                cell != NO_CELL;
                cell = slab.getInt(cell, CONTINUATION_AT), from += NAME_BYTES_PER_CELL) {
            slab.getBytes(cell, NAME_AT, name, from, Math.min(NAME_BYTES_PER_CELL, name.length - from));
        }
        return new Link(slab.getLong(first, PARENT_ID_AT), new Name(name));
    }
}
