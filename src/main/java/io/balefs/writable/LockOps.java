package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.RangeLock;
import io.balefs.util.MayRestart;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import java.io.IOException;

/**
 * Takes {@code flock} and {@code fcntl} locks on the source, where they exclude other machines too. Nothing here waits
 * for a lock: the transport repeats a blocking request until it is granted. A {@code flock} is taken on the handle's
 * own descriptor, and a range lock on the descriptor of its {@link LockOwner}.
 */
public final class LockOps {
    private final PosixSource source;
    private final Handles handles;
    private final InodeResolver resolver;
    private final ChangeTracker changes;
    private final PageCache pageCache;
    private final LockTable locks;

    /**
     * What every lock request names.
     *
     * @param blocking whether this is a blocking request (SETLKW), which is made again if it is refused
     */
    public record LockRequest(long inodeId, long handleId, long ownerId, boolean blocking, Caller caller) {}

    private interface OwnerWork<T> {
        T apply(LockOwner owner, Fd descriptor) throws IOException;
    }

    LockOps(PosixSource source, Handles handles, InodeResolver resolver, ChangeTracker changes, PageCache pageCache) {
        this.source = source;
        this.handles = handles;
        this.resolver = resolver;
        this.changes = changes;
        this.pageCache = pageCache;
        this.locks = new LockTable(handles);
    }

    /** Returns false if another lock is in the way. {@code type} is one of {@link RangeLock}'s types. */
    @MayRestart
    public boolean flock(LockRequest request, int type) throws IOException {
        Handle handle = handleOf(request);
        Handle.Use<Boolean> tryLock = open -> source.call(Call.LOCK, open, handle.user(), () -> open.tryLock(type));
        boolean granted = attempt(request, type, () -> resolver.withDescriptor(handle, request.caller, tryLock));
        boolean holds = granted && type != RangeLock.UNLOCKED;
        locks.setFlocked(handle, holds);
        if (holds) {
            dropCachedData(request);
        }
        return granted;
    }

    /** Takes or releases a range lock. Returns false if another lock is in the way. */
    @MayRestart
    public boolean lock(LockRequest request, RangeLock wanted) throws IOException {
        boolean granted =
                attempt(request, wanted.type(), () -> asOwner(request, (owner, open) -> owner.tryLock(open, wanted)));
        locks.recordForSuccessor(request.handleId);
        if (granted && wanted.type() != RangeLock.UNLOCKED) {
            dropCachedData(request);
        }
        return granted;
    }

    /** Returns a lock that is in the way, or a lock of type UNLOCKED if there is none. */
    @MayRestart
    public RangeLock test(LockRequest request, RangeLock wanted) throws IOException {
        return asOwner(request, (owner, open) -> wanted.conflictOn(open));
    }

    private Handle handleOf(LockRequest request) throws ErrnoException {
        return handles.getOrAdopt(request.inodeId, request.handleId, request.caller.user());
    }

    private boolean attempt(LockRequest request, int type, IoSupplier<Boolean> tryLock) throws IOException {
        // What was stored through a mapping must reach the source before the next holder reads.
        // Dropping the pages makes the kernel write them back.
        if (type != RangeLock.EXCLUSIVE
                && handles.ofInode(request.inodeId).stream().anyMatch(Handle::writes)) {
            pageCache.dropAll(request.inodeId);
        }
        if (tryLock.run()) {
            return true;
        }
        if (request.blocking) {
            return false;
        }
        // The lock in the way may belong to a file that has been closed, and whose RELEASE has not arrived.
        handles.awaitReleases(request.inodeId, request.handleId);
        return tryLock.run();
    }

    /** As on NFS, a lock's holder reads what the last holder wrote, on whichever machine. */
    private void dropCachedData(LockRequest request) throws IOException {
        changes.makeDirect(request.inodeId, request.caller);
        pageCache.dropAll(request.inodeId);
    }

    private <T> T asOwner(LockRequest request, OwnerWork<T> work) throws IOException {
        Handle handle = handleOf(request);
        resolver.ensureOpen(handle, request.caller);
        IoSupplier<Fd> opener = () -> resolver.withDescriptor(handle, request.caller, own -> openForOwner(own, handle));
        while (true) {
            LockOwner owner = locks.addOwner(new LockOwner.Key(request.inodeId, request.ownerId), handle);
            T result = owner.use(
                    opener, open -> source.call(Call.LOCK, open, handle.user(), () -> work.apply(owner, open)));
            // There is no result if another thread has just closed the owner. The next round adds a new one.
            if (result != null) {
                return result;
            }
        }
    }

    /**
     * Opens for reading and writing if possible, because the owner may go on to take either type of lock through other
     * handles. The file's mode may have changed since the handle was opened, so the last resort is a duplicate.
     */
    private Fd openForOwner(Fd own, Handle handle) throws IOException {
        for (int accessMode : new int[] {Fd.O_RDWR, handle.writes() ? Fd.O_WRONLY : Fd.O_RDONLY}) {
            try {
                return source.call(Call.OPEN, own, handle.user(), () -> InodeCalls.reopen(own, accessMode));
            } catch (ErrnoException e) {
                // The next attempt asks for less.
            }
        }
        // Two owners that share one open file would not exclude each other.
        if (locks.hasSeveralOwners(handle)) {
            throw new ErrnoException(Errno.ENOLCK);
        }
        return own.duplicate();
    }

    /** A process loses its range locks on a file when it closes any descriptor of that file. */
    @MayRestart
    void releaseLocksOfOwner(long inodeId, long ownerId) throws IOException {
        LockOwner owner = locks.removeOwner(new LockOwner.Key(inodeId, ownerId));
        if (owner != null) {
            owner.unlockAndClose(source);
        }
    }

    /**
     * For a handle that has been closed. RELEASE is all that the kernel says about locks that belong to an open file.
     */
    @MayRestart
    void releaseLocksOf(Handle handle) throws IOException {
        for (LockOwner owner : locks.removeHandle(handle.id())) {
            owner.unlockAndClose(source);
        }
    }

    /** Closes every owner's descriptor, which releases its locks. */
    void close() {
        locks.removeAll().forEach(LockOwner::close);
    }
}
