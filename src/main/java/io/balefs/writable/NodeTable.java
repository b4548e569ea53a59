package io.balefs.writable;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.vfs.Vfs;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The nodes that the kernel holds, one for each inode of the source, so that hard links share their pages. None is on
 * the heap. An id is a serial number above the number of the node's cell. Nothing waits while it has this lock.
 *
 * <pre>
 *   0 u8 kind      4 u32 first place   8 u64 id   16 u64 inode number   24 u64 lookups that the kernel counts
 *  32 u64 bound   40 u64 stamp        48 u32 type   52 u32 flags        56 u32 the next in its hash bucket
 *  60 u32 contents
 * </pre>
 *
 * <p>The source's root can be replaced while the mount lasts, so no inode number leads to the root's node.
 */
final class NodeTable {
    private static final int ID = 8;
    private static final int NUMBER = 16;
    private static final int LOOKUPS = 24;
    private static final int BOUND = 32;
    private static final int STAMP = 40;
    private static final int TYPE = 48;
    private static final int FLAGS = 52;
    private static final int CHAIN = 56;
    private static final int CONTENTS = 60;
    private static final int MOST_BUCKETS = 1 << 28;
    private static final int MOST_DEPTH = 4096;

    private final Cells cells;
    private final PlaceLists places;
    private NativeBuffer buckets = NativeBuffer.allocate(1 << 16);

    /** Takes over the nodes that a predecessor left. */
    NodeTable(Cells cells) throws ErrnoException {
        this.cells = cells;
        places = new PlaceLists(cells);
        BitSet names = new BitSet();
        for (int cell = 1; cell < cells.end(); cell++) {
            if (cells.kind(cell) == Cells.NODE) {
                places.noteInUse(cell, names);
            }
        }
        cells.sweep(names);
        if (cellOf(Vfs.ROOT) == 0) {
            fill(cells.take(), Vfs.ROOT, 0, Attributes.DIRECTORY);
            bind(Vfs.ROOT, Vfs.ROOT, 0, 0, true);
        }
        rehash();
    }

    /** ESTALE if there is none. */
    synchronized Node get(long id) throws ErrnoException {
        int cell = cellOf(id);
        if (cell == 0) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return read(cell);
    }

    synchronized @Nullable Node getIfPresent(long id) {
        return cellOf(id) == 0 ? null : read(cellOf(id));
    }

    /** The node that an inode number stands for. */
    synchronized @Nullable Node find(long number) {
        int cell = buckets.bytes().getInt(bucket(number));
        while (cell != 0 && cells.getLong(cell, NUMBER) != number) {
            cell = cells.getInt(cell, CHAIN);
        }
        return cell == 0 ? null : read(cell);
    }

    /** Makes a node that the kernel is about to be told of. It takes the place of any with that inode number. */
    synchronized long add(Place place, Attributes file) throws ErrnoException {
        Node earlier = find(file.number());
        if (earlier != null) {
            retire(earlier.id());
        }
        int cell = cells.take();
        long id = (cells.advance(Cells.SERIALS) % Integer.MAX_VALUE + 1) << 32 | cell;
        places.add(cell, place, true);
        fill(cell, id, file.number(), file.type());
        hash(cell);
        if (bucketsWanted() > buckets.capacity() / Integer.BYTES) {
            rehash();
        }
        return id;
    }

    private void fill(int cell, long id, long number, int type) {
        cells.putLong(cell, ID, id);
        cells.putLong(cell, NUMBER, number);
        cells.putLong(cell, LOOKUPS, 1);
        cells.putInt(cell, TYPE, type);
        cells.publish(cell, Cells.NODE);
    }

    /** Counts one more lookup of a node, under this name. The lock must have been held since it was found. */
    synchronized long see(Node node, Place place) throws ErrnoException {
        int cell = cellOf(node.id());
        cells.putLong(cell, LOOKUPS, cells.getLong(cell, LOOKUPS) + 1);
        name(node, place);
        return node.id();
    }

    private void name(Node node, Place place) throws ErrnoException {
        if (!isAt(node, place)) {
            places.add(cellOf(node.id()), place, node.isDirectory());
            if (node.isDirectory()) {
                cells.advance(Cells.MOVES);
            }
        }
    }

    synchronized void forget(long id, long lookups) {
        int cell = cellOf(id);
        if (cell != 0 && id != Vfs.ROOT) {
            cells.putLong(cell, LOOKUPS, cells.getLong(cell, LOOKUPS) - lookups);
            freeIfUnused(cell);
        }
    }

    /** Marked directories stay, since the mark has to outlast the kernel's interest in them. */
    private void freeIfUnused(int cell) {
        Node node = read(cell);
        if (cells.getLong(cell, LOOKUPS) <= 0 && (!node.isMarked() || node.has(Node.RETIRED))) {
            unhash(cell);
            places.clear(cell);
            cells.free(cell);
        }
    }

    private void retire(long id) {
        int cell = cellOf(id);
        unhash(cell);
        setFlag(cell, Node.RETIRED, true);
        freeIfUnused(cell);
    }

    /** Records that a file has been given another name. */
    synchronized void move(Attributes file, Place from, Place to) throws ErrnoException {
        Node node = find(file.number());
        if (node != null && !(node.isDirectory() && isWithin(to.parent(), node))) {
            name(node, to);
            places.remove(cellOf(node.id()), from);
        }
    }

    /** Records that a name is gone. After its last, the source may give the inode number to another file. */
    synchronized void unlink(Attributes file, Place place) {
        Node node = find(file.number());
        if (node != null) {
            places.remove(cellOf(node.id()), place);
            if (file.isDirectory() || file.links() <= 1) {
                unbind(node.id());
                retire(node.id());
            }
        }
    }

    /** How often a directory has moved. Each time, any other's path may have changed. */
    synchronized long moves() {
        return cells.getLong(0, Cells.MOVES);
    }

    synchronized void bind(long id, long bound, long stamp, int contents, boolean readable) {
        int cell = cellOf(id);
        if (cell != 0) {
            cells.putLong(cell, STAMP, stamp);
            cells.putInt(cell, CONTENTS, contents);
            cells.putLong(cell, BOUND, bound);
            setFlag(cell, Node.READABLE, readable);
        }
    }

    /** Returns whether it was bound. */
    synchronized boolean unbind(long id) {
        int cell = cellOf(id);
        boolean was = cell != 0 && cells.getLong(cell, BOUND) != 0;
        if (was) {
            cells.putLong(cell, BOUND, 0);
        }
        return was;
    }

    synchronized boolean has(long id, int flag) {
        return cellOf(id) != 0 && (cells.getInt(cellOf(id), FLAGS) & flag) != 0;
    }

    synchronized void set(long id, int flag, boolean on) {
        if (cellOf(id) != 0) {
            setFlag(cellOf(id), flag, on);
        }
    }

    /** Flags a directory with one flag and those above it with another. Returns the ids of those that lacked theirs. */
    synchronized List<Long> flag(long directory, int own, int above) {
        List<Long> changed = new ArrayList<>(0);
        int flag = own;
        for (int cell = cellOf(directory);
                cell != 0 && (cells.getInt(cell, FLAGS) & flag) == 0;
                cell = cellOf(places.parent(cell))) {
            setFlag(cell, flag, true);
            changed.add(cells.getLong(cell, ID));
            flag = above;
        }
        return changed;
    }

    synchronized boolean isAt(Node node, Place place) {
        return places.isLatest(cellOf(node.id()), place);
    }

    /** Whether a directory is the other one, or lies below it. */
    synchronized boolean isWithin(long directory, Node other) {
        int cell = cellOf(directory);
        while (cell != 0 && cell != cellOf(other.id())) {
            cell = cellOf(places.parent(cell));
        }
        return cell != 0;
    }

    synchronized List<Place> places(long id) {
        return cellOf(id) == 0 ? List.of() : places.of(cellOf(id));
    }

    /** The paths at which a node was last seen, the latest first. */
    synchronized List<SourcePath> paths(long id) {
        if (id == Vfs.ROOT) {
            return List.of(SourcePath.ROOT);
        }
        List<SourcePath> paths = new ArrayList<>(1);
        for (Place place : places(id)) {
            Deque<Name> names = new ArrayDeque<>(List.of(place.name()));
            long directory = place.parent();
            for (List<Place> up = places(directory);
                    !up.isEmpty() && names.size() < MOST_DEPTH;
                    up = places(directory)) {
                names.push(up.get(0).name());
                directory = up.get(0).parent();
            }
            if (directory == Vfs.ROOT) {
                SourcePath path = SourcePath.ROOT;
                for (Name name : names) {
                    path = path.child(name);
                }
                paths.add(path);
            }
        }
        return paths;
    }

    private int cellOf(long id) {
        int cell = (int) id;
        return cell > 0 && cell < cells.end() && cells.kind(cell) == Cells.NODE && cells.getLong(cell, ID) == id
                ? cell
                : 0;
    }

    private Node read(int cell) {
        return new Node(
                cells.getLong(cell, ID),
                cells.getLong(cell, NUMBER),
                cells.getInt(cell, TYPE),
                cells.getInt(cell, FLAGS),
                cells.getLong(cell, BOUND),
                cells.getLong(cell, STAMP),
                cells.getInt(cell, CONTENTS));
    }

    private void setFlag(int cell, int flag, boolean on) {
        int flags = cells.getInt(cell, FLAGS);
        cells.putInt(cell, FLAGS, on ? flags | flag : flags & ~flag);
    }

    private int bucket(long number) {
        return (int) ((number * 0x9E3779B97F4A7C15L) >>> 32) & (buckets.capacity() - Integer.BYTES);
    }

    private int bucketsWanted() {
        return Math.min(MOST_BUCKETS, Integer.highestOneBit(cells.end()));
    }

    private void rehash() {
        NativeBuffer smaller = buckets;
        buckets = NativeBuffer.allocate(Math.max(smaller.capacity(), bucketsWanted() * Integer.BYTES));
        smaller.close();
        for (int cell = 1; cell < cells.end(); cell++) {
            if (cells.kind(cell) == Cells.NODE
                    && cells.getLong(cell, ID) != Vfs.ROOT
                    && (cells.getInt(cell, FLAGS) & Node.RETIRED) == 0) {
                hash(cell);
            }
        }
    }

    private void hash(int cell) {
        int bucket = bucket(cells.getLong(cell, NUMBER));
        cells.putInt(cell, CHAIN, buckets.bytes().getInt(bucket));
        buckets.bytes().putInt(bucket, cell);
    }

    private void unhash(int cell) {
        int bucket = bucket(cells.getLong(cell, NUMBER));
        int before = buckets.bytes().getInt(bucket);
        if (before == cell) {
            buckets.bytes().putInt(bucket, cells.getInt(cell, CHAIN));
            return;
        }
        while (before != 0 && cells.getInt(before, CHAIN) != cell) {
            before = cells.getInt(before, CHAIN);
        }
        if (before != 0) {
            cells.putInt(before, CHAIN, cells.getInt(cell, CHAIN));
        }
    }
}
