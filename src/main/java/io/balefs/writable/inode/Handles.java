package io.balefs.writable.inode;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The open handles of a mount. Any thread may call.
 *
 * <p>Handles live on the heap, so a successor starts with none, and adopts a handle of an earlier daemon when the
 * kernel next uses it. A handle that wrote or held a lock gives EIO instead: its descriptor was closed when that daemon
 * ended, so the lock or an error at close may have been lost. The handleId says whether a handle wrote. Each handle
 * that holds a lock is recorded in a cell of the {@link SharedSlab}:
 *
 * <pre>
 * 0 u8 kind   8 u64 handleId
 * </pre>
 */
public final class Handles implements AutoCloseable {
    private static final int HANDLE_ID_AT = 8;

    /** How long to wait for a RELEASE after a close has been seen. */
    private static final long RELEASE_WAIT_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    /** How long to wait in any case, because the kernel does not send FLUSH for every close. */
    private static final long MIN_RELEASE_WAIT_NANOS = TimeUnit.MILLISECONDS.toNanos(5);

    private static final long POLL_NANOS = 100_000;

    private final SharedSlab slab;
    private final long daemonNumber;

    @GuardedBy("this")
    private final Map<Long, Handle> byId = new HashMap<>();

    @GuardedBy("this")
    private final Map<Long, List<Handle>> byInodeId = new HashMap<>();

    /** The cell of each handleId that holds a lock, or held one under an earlier daemon. */
    @GuardedBy("this")
    private final Map<Long, Integer> lockHolderCells;

    @GuardedBy("this")
    private int nextSerial;

    @GuardedBy("this")
    private boolean closed;

    private Handles(SharedSlab slab, long daemonNumber, Map<Long, Integer> lockHolderCells) {
        this.slab = slab;
        this.daemonNumber = daemonNumber;
        this.lockHolderCells = lockHolderCells;
    }

    /** Takes the next daemon number, and reads which handles held locks under earlier daemons. */
    public static Handles open(SharedSlab slab) {
        Map<Long, Integer> lockHolderCells = new HashMap<>();
        for (int cell = SharedSlab.FIRST_CELL; cell < slab.end(); cell++) {
            if (slab.is(cell, SharedSlab.Kind.LOCK_HOLDER)) {
                lockHolderCells.put(slab.getLong(cell, HANDLE_ID_AT), cell);
            }
        }
        return new Handles(
                slab, slab.increment(SharedSlab.Counter.DAEMONS_STARTED) % Short.MAX_VALUE + 1, lockHolderCells);
    }

    /** Adds a handle that has no descriptor yet. */
    public synchronized Handle add(long inodeId, Handle.Kind kind, long birthNanos, Credentials user)
            throws ErrnoException {
        long handleId;
        do {
            handleId = Handle.idOf(daemonNumber, birthNanos, nextSerial++, kind);
        } while (byId.containsKey(handleId));
        return register(new Handle(handleId, inodeId, user));
    }

    @GuardedBy("this")
    private Handle register(Handle handle) throws ErrnoException {
        if (closed) {
            throw new ErrnoException(Errno.EBADF);
        }
        byId.put(handle.id(), handle);
        byInodeId
                .computeIfAbsent(handle.inodeId(), inodeId -> new ArrayList<>(2))
                .add(handle);
        return handle;
    }

    /**
     * The handle that a request names. A handle of an earlier daemon is adopted for this inode and user, or gives EIO.
     * A handle that this daemon has released gives EBADF.
     */
    public synchronized Handle getOrAdopt(long inodeId, long handleId, Credentials user) throws ErrnoException {
        Handle handle = byId.get(handleId);
        if (handle != null) {
            return handle;
        }
        if (Handle.daemonNumberOf(handleId) == daemonNumber) {
            throw new ErrnoException(Errno.EBADF);
        }
        handle = new Handle(handleId, inodeId, user);
        if (isLostOnRestart(handle)) {
            throw new ErrnoException(Errno.EIO);
        }
        return register(handle);
    }

    public synchronized @Nullable Handle getIfPresent(long handleId) {
        return byId.get(handleId);
    }

    /** Forgets a handle of this daemon or an earlier one. It does not close the handle. */
    public synchronized void remove(long handleId) {
        Handle handle = byId.remove(handleId);
        if (handle != null) {
            byInodeId.computeIfPresent(
                    handle.inodeId(), (inodeId, all) -> all.remove(handle) && all.isEmpty() ? null : all);
        }
        noteUnlocked(handleId);
    }

    /** A copy of the list of an inode's handles. */
    public synchronized List<Handle> ofInode(long inodeId) {
        return List.copyOf(byInodeId.getOrDefault(inodeId, List.of()));
    }

    /** Records for a successor that a handle holds a lock. A handle that has been removed is ignored. */
    public synchronized void noteLocked(long handleId) throws ErrnoException {
        if (byId.containsKey(handleId) && !lockHolderCells.containsKey(handleId)) {
            int cell = slab.allocate();
            slab.putLong(cell, HANDLE_ID_AT, handleId);
            slab.publish(cell, SharedSlab.Kind.LOCK_HOLDER);
            lockHolderCells.put(handleId, cell);
        }
    }

    public synchronized void noteUnlocked(long handleId) {
        Integer cell = lockHolderCells.remove(handleId);
        if (cell != null) {
            slab.free(cell);
        }
    }

    /** How many handles a successor would refuse. */
    public synchronized long countLostOnRestart() {
        long count = 0;
        for (Handle handle : byId.values()) {
            if (isLostOnRestart(handle)) {
                count++;
            }
        }
        return count;
    }

    @GuardedBy("this")
    private boolean isLostOnRestart(Handle handle) {
        return handle.writes() || lockHolderCells.containsKey(handle.id());
    }

    /**
     * Waits a moment for an inode's other handles to be released. The kernel does not wait for the answer to RELEASE,
     * so a request that follows a close can overtake the RELEASE. That request would find a lock still held, or make
     * NFS keep a removed file under a hidden name.
     *
     * @param exceptHandleId the caller's own handle, or {@link Handle#NO_ID}
     */
    public void awaitReleases(long inodeId, long exceptHandleId) {
        long startNanos = System.nanoTime();
        while (ofInode(inodeId).stream()
                .anyMatch(handle -> handle.id() != exceptHandleId && mayBeReleasedSoon(handle, startNanos))) {
            LockSupport.parkNanos(POLL_NANOS);
        }
    }

    private static boolean mayBeReleasedSoon(Handle handle, long startNanos) {
        long nowNanos = System.nanoTime();
        return nowNanos - startNanos < MIN_RELEASE_WAIT_NANOS
                || (nowNanos - handle.closeSeenAtNanos() < RELEASE_WAIT_NANOS
                        && nowNanos - startNanos < RELEASE_WAIT_NANOS);
    }

    /**
     * Closes every handle and stops using the slab. The lock holders' cells stay, so a successor refuses those handles.
     */
    @Override
    public void close() {
        List<Handle> open;
        synchronized (this) {
            closed = true;
            open = List.copyOf(byId.values());
            byId.clear();
            byInodeId.clear();
            lockHolderCells.clear();
        }
        open.forEach(Handle::close);
    }
}
