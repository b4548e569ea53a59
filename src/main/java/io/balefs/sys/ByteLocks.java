package io.balefs.sys;

import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/**
 * Locks on single bytes of one file, as named locks between processes. They belong to the open file, so they end with
 * the process, and they do not exclude its own threads from each other.
 */
public final class ByteLocks {
    private static final int F_OFD_GETLK = 36;
    private static final int F_OFD_SETLK = 37;
    private static final short SHARED = 0;
    private static final short EXCLUSIVE = 1;
    private static final short UNLOCKED = 2;
    private static final int FLOCK_BYTES = 32;
    private static final long POLL_NANOS = 500_000;

    private final Fd file;

    public ByteLocks(Fd file) {
        this.file = file;
    }

    /** Waits no longer than the timeout, since the holder may have been suspended. */
    public boolean lock(long position, Duration timeout) throws ErrnoException {
        long deadline = System.nanoTime() + timeout.toNanos();
        while (true) {
            try {
                control(F_OFD_SETLK, EXCLUSIVE, position);
                return true;
            } catch (ErrnoException e) {
                if (!e.is(Errno.EAGAIN) && !e.is(Errno.EACCES)) {
                    throw e;
                }
            }
            if (System.nanoTime() - deadline >= 0) {
                return false;
            }
            LockSupport.parkNanos(POLL_NANOS);
        }
    }

    public void share(long position) throws ErrnoException {
        control(F_OFD_SETLK, SHARED, position);
    }

    public void unlock(long position) throws ErrnoException {
        control(F_OFD_SETLK, UNLOCKED, position);
    }

    public boolean isHeldElsewhere(long position) throws ErrnoException {
        return control(F_OFD_GETLK, EXCLUSIVE, position) != UNLOCKED;
    }

    private short control(int command, short type, long position) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        // struct flock: i16 type @0, i16 whence @2, i64 start @8, i64 length @16
        int lock = scratch.reserve(FLOCK_BYTES);
        scratch.bytes().putShort(lock, type).putLong(lock + 8, position).putLong(lock + 16, 1);
        Syscall.FCNTL.call(file.number(), command, scratch.address(lock));
        return scratch.bytes().getShort(lock);
    }
}
