package io.balefs.sys;

import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/**
 * Locks on single bytes of one file, which processes use as numbered mutexes. A lock belongs to the open file, so it
 * ends with its process, and threads that share the descriptor do not exclude each other.
 */
public final class ByteLocks {
    private static final long POLL_NANOS = 500_000;

    private final Fd file;

    public ByteLocks(Fd file) {
        this.file = file;
    }

    /**
     * Takes an exclusive lock, or returns false after the timeout. The wait is bounded because the holder may have been
     * suspended.
     */
    public boolean lock(long position, Duration timeout) throws ErrnoException {
        long deadline = System.nanoTime() + timeout.toNanos();
        while (!at(position, RangeLock.EXCLUSIVE).tryOn(file)) {
            if (System.nanoTime() - deadline >= 0) {
                return false;
            }
            LockSupport.parkNanos(POLL_NANOS);
        }
        return true;
    }

    /** Takes a shared lock, or fails at once with EAGAIN. */
    public void share(long position) throws ErrnoException {
        if (!at(position, RangeLock.SHARED).tryOn(file)) {
            throw new ErrnoException(Errno.EAGAIN);
        }
    }

    public void unlock(long position) throws ErrnoException {
        at(position, RangeLock.UNLOCKED).tryOn(file);
    }

    public boolean isHeldElsewhere(long position) throws ErrnoException {
        return at(position, RangeLock.EXCLUSIVE).conflictOn(file).type() != RangeLock.UNLOCKED;
    }

    private static RangeLock at(long position, int type) {
        return new RangeLock(type, position, 1, 0);
    }
}
