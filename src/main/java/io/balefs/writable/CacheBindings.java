package io.balefs.writable;

import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Entry;
import io.balefs.vfs.KernelCache;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Ties nodes to the read-only cache, which knows directories by their paths and files by their versions. */
final class CacheBindings {
    private final Vfs vfs;
    private final CacheCoherence barrier;
    private final InodeTable table;

    /** A question to the cache about one of its ids. */
    interface Question<T> {
        @Nullable
        T ask(long bound) throws IOException;
    }

    CacheBindings(Vfs vfs, CacheCoherence barrier, InodeTable table) {
        this.vfs = vfs;
        this.barrier = barrier;
        this.table = table;
    }

    /** Null if the cache does not have the node, has lost it, or may not see it. The source is asked then. */
    <T> @Nullable T ask(Inode inode, Question<T> question) throws IOException {
        return askAbout(inode, inode.isDirectory() ? bind(inode) : inode.bound(), question);
    }

    private <T> @Nullable T askAbout(Inode inode, long bound, Question<T> question) throws IOException {
        try {
            return bound == 0 ? null : question.ask(bound);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE) && !e.isDenied()) {
                throw e;
            }
            if (inode.isDirectory() && inode.id() != Vfs.ROOT) {
                table.unbind(inode.id());
            }
            return null;
        }
    }

    /** Returns the cache's id for a directory, or 0. A binding lasts until any directory is moved. */
    private long bind(Inode directory) throws IOException {
        long moves = table.moves();
        long bound = currentBinding(directory, moves);
        return bound != 0 ? bound : bindFromAbove(directory, moves);
    }

    private static long currentBinding(Inode directory, long moves) {
        if (directory.id() == Vfs.ROOT) {
            return Vfs.ROOT;
        }
        return directory.stamp() == moves ? directory.bound() : 0;
    }

    /** A directory that has to be bound, and its name in its parent. */
    private record Step(Inode directory, Name name) {}

    /** Climbs to the nearest ancestor that is bound, and binds each directory on the way back. Depth costs no stack. */
    private long bindFromAbove(Inode directory, long moves) throws IOException {
        Deque<Step> steps = new ArrayDeque<>();
        Inode parent = directory;
        long bound = 0;
        while (bound == 0) {
            List<Link> places = table.places(parent.id());
            Inode above =
                    places.isEmpty() ? null : table.getIfPresent(places.get(0).parent());
            if (above == null) {
                return 0;
            }
            steps.push(new Step(parent, places.get(0).name()));
            parent = above;
            bound = currentBinding(parent, moves);
        }
        for (Step step : steps) {
            Entry entry = askAbout(parent, bound, id -> find(id, step.name, step.directory));
            if (entry == null) {
                return 0;
            }
            parent = step.directory;
            bound = entry.id();
            table.bind(parent.id(), bound, moves, 0, vfs.isReadable(entry.attributes()));
        }
        return bound;
    }

    private @Nullable Entry find(long parent, Name name, Inode directory) throws IOException {
        Entry entry = vfs.lookup(parent, name);
        if (!directory.is(entry.attributes())) {
            barrier.recheck(parent, name);
            entry = vfs.lookup(parent, name);
        }
        return directory.is(entry.attributes()) ? entry : null;
    }

    /** Passes on what the cache tells the kernel. It only ever speaks of directories and the names in them. */
    KernelCache translating(KernelCache kernel) {
        return new KernelCache() {
            @Override
            public boolean dropNode(long id, boolean withPages) {
                Inode inode = nodeOf(id);
                return inode != null && kernel.dropNode(inode.id(), withPages);
            }

            @Override
            public void dropName(long directory, Name name) {
                Inode inode = nodeOf(directory);
                if (inode != null) {
                    kernel.dropName(inode.id(), name);
                }
            }
        };
    }

    private @Nullable Inode nodeOf(long directory) {
        if (directory == Vfs.ROOT) {
            return table.getIfPresent(Vfs.ROOT);
        }
        Attributes seen = barrier.lastSeen(directory);
        Inode inode = seen == null ? null : table.find(seen.visibleInode());
        return inode != null && inode.isDirectory() ? inode : null;
    }
}
