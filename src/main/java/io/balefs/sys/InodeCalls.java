package io.balefs.sys;

/** Calls on the very file that a descriptor holds, whatever has become of its name. O_PATH will do, even for a symlink. */
public final class InodeCalls {
    /** In place of a time's nanoseconds. */
    public static final long NOW = (1L << 30) - 1;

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

    /** -1 leaves an id as it is. */
    public static void chown(Fd file, int uid, int gid) throws ErrnoException {
        Syscall.FCHOWNAT.call(file.number(), CallBuffer.begin().string(""), uid, gid, Fd.AT_EMPTY_PATH);
    }

    public static void setTimes(Fd file, long atime, long atimeNanos, long mtime, long mtimeNanos)
            throws ErrnoException {
        EntryCalls.setTimes(Fd.CWD, Name.of(file.procPath()), Fd.FOLLOW, atime, atimeNanos, mtime, mtimeNanos);
    }
}
