package io.balefs.writable.inode;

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
public final class InodeTable {
    private static final int ID = 8;
    private static final int NUMBER = 16;
    private static final int LOOKUPS = 24;
    private static final int BOUND = 32;
    private static final int STAMP = 40;
    private static final int TYPE = 48;
    private static final int FLAGS = 52;
    private static final int CHAIN = 56;
    private static final int CONTENTS = 60;
    private static final int MAX_BUCKETS = 1 << 28;
    private static final int MAX_DEPTH = 4096;

    private final SharedSlab slab;
    private final InodeLinks places;
    private NativeBuffer buckets = NativeBuffer.allocate(1 << 16);

    /** Takes over the nodes that a predecessor left. */
    public InodeTable(SharedSlab slab) throws ErrnoException {
        this.slab = slab;
        places = new InodeLinks(slab);
        BitSet names = new BitSet();
        for (int cell = 1; cell < slab.end(); cell++) {
            if (slab.kind(cell) == SharedSlab.NODE) {
                places.noteInUse(cell, names);
            }
        }
        slab.sweep(names);
        if (cellOf(Vfs.ROOT) == 0) {
            fill(slab.take(), Vfs.ROOT, 0, Attributes.DIRECTORY);
            bind(Vfs.ROOT, Vfs.ROOT, 0, 0, true);
        }
        rehash();
    }

    /** ESTALE if there is none. */
    public synchronized Inode get(long id) throws ErrnoException {
        int cell = cellOf(id);
        if (cell == 0) {
            throw new ErrnoException(Errno.ESTALE);
        }
        return read(cell);
    }

    public synchronized @Nullable Inode getIfPresent(long id) {
        return cellOf(id) == 0 ? null : read(cellOf(id));
    }

    /** The node that an inode number stands for. */
    public synchronized @Nullable Inode find(long number) {
        int cell = buckets.bytes().getInt(bucket(number));
        while (cell != 0 && slab.getLong(cell, NUMBER) != number) {
            cell = slab.getInt(cell, CHAIN);
        }
        return cell == 0 ? null : read(cell);
    }

    /** Makes a node that the kernel is about to be told of. It takes the place of any with that inode number. */
    public synchronized long add(Link link, Attributes file) throws ErrnoException {
        Inode earlier = find(file.visibleInode());
        if (earlier != null) {
            retire(earlier.id());
        }
        int cell = slab.take();
        long id = (slab.advance(SharedSlab.SERIALS) % Integer.MAX_VALUE + 1) << 32 | cell;
        places.add(cell, link, true);
        fill(cell, id, file.visibleInode(), file.type());
        hash(cell);
        if (bucketsWanted() > buckets.capacity() / Integer.BYTES) {
            rehash();
        }
        return id;
    }

    private void fill(int cell, long id, long number, int type) {
        slab.putLong(cell, ID, id);
        slab.putLong(cell, NUMBER, number);
        slab.putLong(cell, LOOKUPS, 1);
        slab.putInt(cell, TYPE, type);
        slab.publish(cell, SharedSlab.NODE);
    }

    /** Counts one more lookup of a node, under this name. The lock must have been held since it was found. */
    public synchronized long see(Inode inode, Link link) throws ErrnoException {
        int cell = cellOf(inode.id());
        slab.putLong(cell, LOOKUPS, slab.getLong(cell, LOOKUPS) + 1);
        name(inode, link);
        return inode.id();
    }

    private void name(Inode inode, Link link) throws ErrnoException {
        if (!isAt(inode, link)) {
            places.add(cellOf(inode.id()), link, inode.isDirectory());
            if (inode.isDirectory()) {
                slab.advance(SharedSlab.MOVES);
            }
        }
    }

    public synchronized void forget(long id, long lookups) {
        int cell = cellOf(id);
        if (cell != 0 && id != Vfs.ROOT) {
            slab.putLong(cell, LOOKUPS, slab.getLong(cell, LOOKUPS) - lookups);
            freeIfUnused(cell);
        }
    }

    /** Marked directories stay, since the mark has to outlast the kernel's interest in them. */
    private void freeIfUnused(int cell) {
        Inode inode = read(cell);
        if (slab.getLong(cell, LOOKUPS) <= 0 && (!inode.isMarked() || inode.has(Inode.RETIRED))) {
            unhash(cell);
            places.clear(cell);
            slab.free(cell);
        }
    }

    private void retire(long id) {
        int cell = cellOf(id);
        unhash(cell);
        setFlag(cell, Inode.RETIRED, true);
        freeIfUnused(cell);
    }

    /** Records that a file has been given another name. */
    public synchronized void move(Attributes file, Link from, Link to) throws ErrnoException {
        Inode inode = find(file.visibleInode());
        if (inode != null && !(inode.isDirectory() && isWithin(to.parent(), inode))) {
            name(inode, to);
            places.remove(cellOf(inode.id()), from);
        }
    }

    /** Records that a name is gone. After its last, the source may give the inode number to another file. */
    public synchronized void unlink(Attributes file, Link link) {
        Inode inode = find(file.visibleInode());
        if (inode != null) {
            places.remove(cellOf(inode.id()), link);
            if (file.isDirectory() || file.links() <= 1) {
                unbind(inode.id());
                retire(inode.id());
            }
        }
    }

    /** How often a directory has moved. Each time, any other's path may have changed. */
    public synchronized long moves() {
        return slab.getLong(0, SharedSlab.MOVES);
    }

    public synchronized void bind(long id, long bound, long stamp, int contents, boolean readable) {
        int cell = cellOf(id);
        if (cell != 0) {
            slab.putLong(cell, STAMP, stamp);
            slab.putInt(cell, CONTENTS, contents);
            slab.putLong(cell, BOUND, bound);
            setFlag(cell, Inode.READABLE, readable);
        }
    }

    /** Returns whether it was bound. */
    public synchronized boolean unbind(long id) {
        int cell = cellOf(id);
        boolean was = cell != 0 && slab.getLong(cell, BOUND) != 0;
        if (was) {
            slab.putLong(cell, BOUND, 0);
        }
        return was;
    }

    public synchronized boolean has(long id, int flag) {
        return cellOf(id) != 0 && (slab.getInt(cellOf(id), FLAGS) & flag) != 0;
    }

    public synchronized void set(long id, int flag, boolean on) {
        if (cellOf(id) != 0) {
            setFlag(cellOf(id), flag, on);
        }
    }

    /** Flags a directory with one flag and those above it with another. Returns the ids of those that lacked theirs. */
    public synchronized List<Long> flag(long directory, int own, int above) {
        List<Long> changed = new ArrayList<>(0);
        int flag = own;
        for (int cell = cellOf(directory);
                cell != 0 && (slab.getInt(cell, FLAGS) & flag) == 0;
                cell = cellOf(places.parent(cell))) {
            setFlag(cell, flag, true);
            changed.add(slab.getLong(cell, ID));
            flag = above;
        }
        return changed;
    }

    public synchronized boolean isAt(Inode inode, Link link) {
        return places.isLatest(cellOf(inode.id()), link);
    }

    /** Whether a directory is the other one, or lies below it. */
    public synchronized boolean isWithin(long directory, Inode other) {
        int cell = cellOf(directory);
        while (cell != 0 && cell != cellOf(other.id())) {
            cell = cellOf(places.parent(cell));
        }
        return cell != 0;
    }

    public synchronized List<Link> places(long id) {
        return cellOf(id) == 0 ? List.of() : places.of(cellOf(id));
    }

    /** The paths at which a node was last seen, the latest first. */
    public synchronized List<SourcePath> paths(long id) {
        if (id == Vfs.ROOT) {
            return List.of(SourcePath.ROOT);
        }
        List<SourcePath> paths = new ArrayList<>(1);
        for (Link link : places(id)) {
            Deque<Name> names = new ArrayDeque<>(List.of(link.name()));
            long directory = link.parent();
            for (List<Link> up = places(directory); !up.isEmpty() && names.size() < MAX_DEPTH; up = places(directory)) {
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
        return cell > 0 && cell < slab.end() && slab.kind(cell) == SharedSlab.NODE && slab.getLong(cell, ID) == id
                ? cell
                : 0;
    }

    private Inode read(int cell) {
        return new Inode(
                slab.getLong(cell, ID),
                slab.getLong(cell, NUMBER),
                slab.getInt(cell, TYPE),
                slab.getInt(cell, FLAGS),
                slab.getLong(cell, BOUND),
                slab.getLong(cell, STAMP),
                slab.getInt(cell, CONTENTS));
    }

    private void setFlag(int cell, int flag, boolean on) {
        int flags = slab.getInt(cell, FLAGS);
        slab.putInt(cell, FLAGS, on ? flags | flag : flags & ~flag);
    }

    private int bucket(long number) {
        return (int) ((number * 0x9E3779B97F4A7C15L) >>> 32) & (buckets.capacity() - Integer.BYTES);
    }

    private int bucketsWanted() {
        return Math.min(MAX_BUCKETS, Integer.highestOneBit(slab.end()));
    }

    private void rehash() {
        NativeBuffer smaller = buckets;
        buckets = NativeBuffer.allocate(Math.max(smaller.capacity(), bucketsWanted() * Integer.BYTES));
        smaller.close();
        for (int cell = 1; cell < slab.end(); cell++) {
            if (slab.kind(cell) == SharedSlab.NODE
                    && slab.getLong(cell, ID) != Vfs.ROOT
                    && (slab.getInt(cell, FLAGS) & Inode.RETIRED) == 0) {
                hash(cell);
            }
        }
    }

    private void hash(int cell) {
        int bucket = bucket(slab.getLong(cell, NUMBER));
        slab.putInt(cell, CHAIN, buckets.bytes().getInt(bucket));
        buckets.bytes().putInt(bucket, cell);
    }

    private void unhash(int cell) {
        int bucket = bucket(slab.getLong(cell, NUMBER));
        int before = buckets.bytes().getInt(bucket);
        if (before == cell) {
            buckets.bytes().putInt(bucket, slab.getInt(cell, CHAIN));
            return;
        }
        while (before != 0 && slab.getInt(before, CHAIN) != cell) {
            before = slab.getInt(before, CHAIN);
        }
        if (before != 0) {
            slab.putInt(before, CHAIN, slab.getInt(cell, CHAIN));
        }
    }
}
