package io.balefs.writable;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.RangeLock;
import io.balefs.util.MayRestart;
import io.balefs.writable.inode.Handle;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * One owner's range locks on one file. An owner is usually a process, and its locks span all its handles on the file.
 * The source sees only the daemon, so each owner gets a descriptor of its own, on which its locks are taken. This
 * object's monitor orders the calls on that descriptor, and is held while they wait for the source.
 */
final class LockOwner {
    private static final RangeLock UNLOCK_ALL = new RangeLock(RangeLock.UNLOCKED, 0, 0, 0);

    private final Key key;
    private volatile boolean mayHoldLocks;

    @GuardedBy("this")
    private @Nullable Fd descriptor;

    @GuardedBy("this")
    private boolean closed;

    /** A file, and the kernel's id for an owner. */
    record Key(long inodeId, long ownerId) {}

    LockOwner(Key key) {
        this.key = key;
    }

    Key key() {
        return key;
    }

    /** Ranges are not tracked, so this stays true from the first lock until the whole file is unlocked. */
    boolean mayHoldLocks() {
        return mayHoldLocks;
    }

    /** Runs work on the owner's descriptor, which {@code opener} opens at the first call. Returns null once closed. */
    synchronized <T> @Nullable T use(IoSupplier<Fd> opener, Handle.Use<T> work) throws IOException {
        if (closed) {
            return null;
        }
        if (descriptor == null) {
            descriptor = opener.run();
        }
        return work.apply(descriptor);
    }

    /** Takes or releases a lock, within {@link #use}. Returns false if another lock is in the way. */
    boolean tryLock(Fd open, RangeLock wanted) throws ErrnoException {
        if (!wanted.tryOn(open)) {
            return false;
        }
        if (wanted.type() != RangeLock.UNLOCKED) {
            mayHoldLocks = true;
        } else if (wanted.start() == 0 && wanted.length() == 0) {
            mayHoldLocks = false;
        }
        return true;
    }

    /** Releases the owner's locks and closes its descriptor. */
    @MayRestart
    synchronized void unlockAndClose(PosixSource source) throws IOException {
        Fd open = descriptor;
        try {
            if (open != null && mayHoldLocks) {
                source.call(Call.LOCK, open, Credentials.OWN, () -> UNLOCK_ALL.tryOn(open));
            }
        } catch (ErrnoException e) {
            // Closing releases the locks too. If the descriptor duplicates a handle's, closing that handle does.
        } finally {
            close();
        }
    }

    synchronized void close() {
        closed = true;
        if (descriptor != null) {
            descriptor.close();
            descriptor = null;
        }
    }
}
