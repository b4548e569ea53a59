package io.balefs.writable;

import io.balefs.sys.ErrnoException;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import java.io.IOException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Hands the kernel a small file's data at its first open. That saves the READ, and the GETATTR which the kernel sends
 * at the next {@code fstat} because a READ has made atime stale (fuse_invalidate_atime).
 *
 * <p>Storing must not meet a read, for which it would wait, nor a change, which it would undo. So it is done behind the
 * node's gate, and everyone who opens or unbinds the node passes that gate before going on.
 */
final class PageCachePreloader {
    private static final int GATES = 256;

    private final Parts parts;
    private final Object[] gates = Stream.generate(Object::new).limit(GATES).toArray();

    PageCachePreloader(Parts parts) {
        this.parts = parts;
    }

    /** Returns how much is ready for {@link #openIfBound}. */
    int load(Inode inode) throws IOException {
        if (!inode.has(Inode.UNREAD)) {
            return 0;
        }
        DataOps.Span room = parts.pageCache().room();
        try {
            return parts.vfs().read(inode.bound(), 0, room.buffer(), room.at(), room.length());
        } catch (ErrnoException e) {
            parts.table().set(inode.id(), Inode.UNREAD, false);
            return 0; // it is for a read to fail
        }
    }

    /**
     * Adds a handle that the cache serves, and stores the {@code count} bytes that have been loaded. If the node is no longer
     * bound this returns null and leaves nothing to clean up, so the request can safely start again on another thread.
     * A change unbinds the node, passes the gate and then looks for handles, so it finds any handle added here.
     */
    @Nullable
    Handle openIfBound(long id, int count, Caller caller) throws ErrnoException {
        synchronized (gate(id)) {
            if (parts.table().get(id).bound() == 0) {
                return null;
            }
            Handle handle = parts.handles().add(id, Handle.CACHED, 0, caller.user());
            if (count > 0) {
                parts.table().set(id, Inode.UNREAD, false);
                if (parts.handles().on(id).size() == 1) {
                    parts.pageCache().store(id, count);
                }
            }
            return handle;
        }
    }

    /** Call it after a handle has been added, or the node unbound. */
    void pass(long id) {
        synchronized (gate(id)) {
            parts.table().set(id, Inode.UNREAD, false);
        }
    }

    private Object gate(long id) {
        return gates[(int) id & (GATES - 1)];
    }
}
