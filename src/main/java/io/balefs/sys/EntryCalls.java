package io.balefs.sys;

/** Calls that make or change one name in a directory. None follows a symlink at that name, except {@link #chmod}. */
public final class EntryCalls {
    private EntryCalls() {}

    public static void symlink(Fd directory, Name name, byte[] target) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        Syscall.SYMLINKAT.call(scratch.string(target), directory.number(), scratch.string(name.bytes()));
    }

    public static void link(Fd from, Name existing, Fd directory, Name name) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        Syscall.LINKAT.call(
                from.number(), scratch.string(existing.bytes()), directory.number(), scratch.string(name.bytes()), 0);
    }

    public static void mknod(Fd directory, Name name, int mode, int device) throws ErrnoException {
        Syscall.MKNODAT.call(
                directory.number(), CallBuffer.begin().string(name.bytes()), mode, Integer.toUnsignedLong(device));
    }

    public static void chown(Fd directory, Name name, int uid, int gid) throws ErrnoException {
        Syscall.FCHOWNAT.call(directory.number(), CallBuffer.begin().string(name.bytes()), uid, gid, Fd.NOFOLLOW);
    }

    public static void chmod(Fd directory, Name name, int mode) throws ErrnoException {
        Syscall.FCHMODAT.call(directory.number(), CallBuffer.begin().string(name.bytes()), mode);
    }

    /** Sets atime and mtime to those given. */
    public static void setTimes(Fd directory, Name name, Attributes times) throws ErrnoException {
        setTimes(directory, name, Fd.NOFOLLOW, times.atime(), times.atimeNsec(), times.mtime(), times.mtimeNsec());
    }

    /** {@code times} holds the seconds and nanoseconds of atime, and then those of mtime. */
    static void setTimes(Fd directory, Name name, int flags, long... times) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int at = scratch.reserve(times.length * Long.BYTES);
        for (int i = 0; i < times.length; i++) {
            scratch.bytes().putLong(at + i * Long.BYTES, times[i]);
        }
        Syscall.UTIMENSAT.call(directory.number(), scratch.string(name.bytes()), scratch.address(at), flags);
    }

    public static void mkdir(Fd directory, Name name, int mode) throws ErrnoException {
        Syscall.MKDIRAT.call(directory.number(), CallBuffer.begin().string(name.bytes()), mode);
    }

    /** The flags are those of {@code renameat2}. */
    public static void rename(Fd from, Name name, Fd to, Name newName, int flags) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        (flags == 0 ? Syscall.RENAMEAT : Syscall.RENAMEAT2)
                .call(from.number(), scratch.string(name.bytes()), to.number(), scratch.string(newName.bytes()), flags);
    }
}
