package io.balefs.sys;

/**
 * Calls on the file that a descriptor refers to, even if that file has been renamed or removed. The descriptor may have
 * been opened with O_PATH, even on a symlink.
 */
public final class InodeCalls {
    /** UTIME_NOW. In place of a time's nanoseconds, it sets that time to the present. */
    public static final long NOW = (1L << 30) - 1;

    /** UTIME_OMIT. In place of a time's nanoseconds, it leaves that time unchanged. */
    public static final long KEEP = (1L << 30) - 2;

    private static final int AT_SYMLINK_FOLLOW = 0x400;

    private InodeCalls() {}

    /** A new open file, with its own position, flags and locks. */
    public static Fd reopen(Fd file, int flags) throws ErrnoException {
        return Fd.open(file.procPath(), flags);
    }

    public static void link(Fd file, Fd directory, Name name) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        Syscall.LINKAT.call(
                Fd.CWD.number(),
                scratch.string(file.procPath()),
                directory.number(),
                scratch.string(name.bytes()),
                AT_SYMLINK_FOLLOW);
    }

    public static void chmod(Fd file, int mode) throws ErrnoException {
        EntryCalls.chmod(Fd.CWD, Name.of(file.procPath()), mode);
    }

    /** An id of -1 leaves that id unchanged. */
    public static void chown(Fd file, int uid, int gid) throws ErrnoException {
        Syscall.FCHOWNAT.call(file.number(), CallBuffer.begin().string(""), uid, gid, Fd.AT_EMPTY_PATH);
    }

    public static void setTimes(Fd file, long atime, long atimeNanos, long mtime, long mtimeNanos)
            throws ErrnoException {
        EntryCalls.setTimes(Fd.CWD, Name.of(file.procPath()), Fd.FOLLOW, atime, atimeNanos, mtime, mtimeNanos);
    }
}
