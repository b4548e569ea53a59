package io.balefs.writable;

import io.balefs.sys.ErrnoException;
import java.io.IOException;
import java.util.stream.Stream;

/**
 * Hands the kernel a small file's data at its first open. That saves the READ, and the GETATTR which the kernel sends
 * at the next {@code fstat} because a READ has made atime stale (fuse_invalidate_atime).
 *
 * <p>Storing must not meet a read, for which it would wait, nor a change, which it would undo. So it is done behind the
 * node's gate, and everyone who opens or unbinds the node passes that gate before going on.
 */
final class Primer {
    private static final int GATES = 256;

    private final Parts parts;
    private final Object[] gates = Stream.generate(Object::new).limit(GATES).toArray();

    Primer(Parts parts) {
        this.parts = parts;
    }

    /** Returns how much is ready for {@link #store}. */
    int load(Node node) throws IOException {
        if (!node.has(Node.UNREAD)) {
            return 0;
        }
        Contents.Span room = parts.pages().room();
        try {
            return parts.vfs().read(node.bound(), 0, room.buffer(), room.at(), room.length());
        } catch (ErrnoException e) {
            parts.table().set(node.id(), Node.UNREAD, false);
            return 0; // it is for a read to fail
        }
    }

    /** Call it once the caller's handle is known. Returns whether the node is still bound. */
    boolean store(long id, int count) throws ErrnoException {
        synchronized (gate(id)) {
            boolean bound = parts.table().get(id).bound() != 0;
            if (count > 0) {
                parts.table().set(id, Node.UNREAD, false);
                if (bound && parts.handles().on(id).size() == 1) {
                    parts.pages().store(id, count);
                }
            }
            return bound;
        }
    }

    /** Call it after a handle has been added, or the node unbound. */
    void pass(long id) {
        synchronized (gate(id)) {
            parts.table().set(id, Node.UNREAD, false);
        }
    }

    private Object gate(long id) {
        return gates[(int) id & (GATES - 1)];
    }
}
