package io.balefs.writable.inode;

import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.writable.Caller;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The open handles. A predecessor's are taken up when the kernel next uses them, unless they wrote or held a lock: the
 * source has closed those, so an error at close or the lock may have been lost. A cell records each holder of a lock:
 *
 * <pre>
 *  0 u8 kind   8 u64 handle
 * </pre>
 */
public final class Handles {
    private static final int HANDLE = 8;
    private static final long CLOSE_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    private static final long UNANNOUNCED_CLOSE_NANOS = TimeUnit.MILLISECONDS.toNanos(5);
    private static final long POLL_NANOS = 100_000;

    private final SharedSlab slab;
    private final long daemon;
    private final Map<Long, Handle> byId = new HashMap<>();
    private final Map<Long, List<Handle>> byNode = new HashMap<>();
    private final Map<Long, Integer> lockers = new HashMap<>();
    private int count;

    public Handles(SharedSlab slab) {
        this.slab = slab;
        daemon = slab.advance(SharedSlab.STARTS) % Short.MAX_VALUE + 1;
        for (int cell = 1; cell < slab.end(); cell++) {
            if (slab.kind(cell) == SharedSlab.LOCKER) {
                lockers.put(slab.getLong(cell, HANDLE), cell);
            }
        }
    }

    public synchronized Handle add(long node, int kind, long birthNanos, Credentials user) {
        long id;
        do {
            id = Handle.idOf(daemon, birthNanos, count++, kind);
        } while (byId.containsKey(id));
        return register(new Handle(id, node, user));
    }

    private Handle register(Handle handle) {
        byId.put(handle.id, handle);
        byNode.computeIfAbsent(handle.node, node -> new ArrayList<>(2)).add(handle);
        return handle;
    }

    public synchronized Handle get(long node, long id, Caller caller) throws ErrnoException {
        Handle handle = byId.get(id);
        if (handle != null) {
            return handle;
        }
        if (Handle.daemonOf(id) == daemon) {
            throw new ErrnoException(Errno.EBADF);
        }
        handle = new Handle(id, node, caller.user());
        if (handle.writes() || lockers.containsKey(id)) {
            throw new ErrnoException(Errno.EIO);
        }
        return register(handle);
    }

    public synchronized @Nullable Handle find(long id) {
        return byId.get(id);
    }

    public synchronized void remove(long id) {
        Handle handle = byId.remove(id);
        if (handle != null) {
            byNode.computeIfPresent(handle.node, (node, all) -> all.remove(handle) && all.isEmpty() ? null : all);
        }
        noteUnlocked(id);
    }

    public synchronized List<Handle> on(long node) {
        return List.copyOf(byNode.getOrDefault(node, List.of()));
    }

    public synchronized void noteLocked(long id) throws ErrnoException {
        if (byId.containsKey(id) && !lockers.containsKey(id)) {
            int cell = slab.take();
            slab.putLong(cell, HANDLE, id);
            slab.publish(cell, SharedSlab.LOCKER);
            lockers.put(id, cell);
        }
    }

    public synchronized void noteUnlocked(long id) {
        Integer cell = lockers.remove(id);
        if (cell != null) {
            slab.free(cell);
        }
    }

    /** How many would not outlast this process. */
    public synchronized long perishable() {
        return byId.values().stream()
                .filter(handle -> handle.writes() || lockers.containsKey(handle.id))
                .count();
    }

    /**
     * Gives a node's other handles a moment to go. The kernel does not wait for the answer to RELEASE, so what follows a
     * close can overtake it: it would find a lock still held, or make NFS keep a removed file under a hidden name.
     */
    public void awaitClosing(long node, long except) {
        long start = System.nanoTime();
        while (on(node).stream().anyMatch(handle -> handle.id != except && mayBeClosing(handle, start))) {
            LockSupport.parkNanos(POLL_NANOS);
        }
    }

    private static boolean mayBeClosing(Handle handle, long start) {
        long now = System.nanoTime();
        return now - start < UNANNOUNCED_CLOSE_NANOS
                || (now - handle.closingAtNanos < CLOSE_NANOS && now - start < CLOSE_NANOS);
    }
}
