package io.balefs.sys;

import java.nio.ByteBuffer;

/**
 * An open file description lock (F_OFD_SETLK) on a range of bytes. It belongs to the open file, not to the process, and
 * ends when the file's last descriptor is closed.
 *
 * @param length the number of bytes; 0 covers everything from {@code start} on, however the file grows
 * @param pid the process that holds the lock, where that is known; otherwise 0 or less
 */
public record RangeLock(int type, long start, long length, int pid) {
    public static final int SHARED = 0;
    public static final int EXCLUSIVE = 1;
    public static final int UNLOCKED = 2;

    private static final int F_OFD_GETLK = 36;
    private static final int F_OFD_SETLK = 37;
    private static final int FLOCK_BYTES = 32;

    /** Takes or releases this lock without waiting. Returns false if another lock conflicts with it. */
    public boolean tryOn(Fd file) throws ErrnoException {
        try {
            control(file, F_OFD_SETLK);
            return true;
        } catch (ErrnoException e) {
            if (e.is(Errno.EAGAIN) || e.is(Errno.EACCES)) {
                return false;
            }
            throw e;
        }
    }

    /** A lock that conflicts with this one. Its type is {@link #UNLOCKED} if there is none. */
    public RangeLock conflictOn(Fd file) throws ErrnoException {
        return control(file, F_OFD_GETLK);
    }

    private RangeLock control(Fd file, int command) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        // struct flock: i16 type @0, i16 whence @2, i64 start @8, i64 length @16, i32 pid @24
        int at = scratch.reserve(FLOCK_BYTES);
        ByteBuffer lock = scratch.bytes()
                .putShort(at, (short) type)
                .putLong(at + 8, start)
                .putLong(at + 16, length);
        Syscall.FCNTL.call(file.number(), command, scratch.address(at));
        return new RangeLock(lock.getShort(at), lock.getLong(at + 8), lock.getLong(at + 16), lock.getInt(at + 24));
    }
}
