package io.balefs.sys;

/** Calls that make or change one name in a directory. None follows a symlink at that name, except {@link #chmod}. */
public final class Entries {
    private Entries() {}

    public static void symlink(Fd directory, Name name, byte[] target) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        Syscall.SYMLINKAT.call(scratch.string(target), directory.number(), scratch.string(name.bytes()));
    }

    public static void link(Fd from, Name existing, Fd directory, Name name) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        Syscall.LINKAT.call(
                from.number(), scratch.string(existing.bytes()), directory.number(), scratch.string(name.bytes()), 0);
    }

    public static void mknod(Fd directory, Name name, int mode, int device) throws ErrnoException {
        Syscall.MKNODAT.call(
                directory.number(), Scratch.begin().string(name.bytes()), mode, Integer.toUnsignedLong(device));
    }

    public static void chown(Fd directory, Name name, int uid, int gid) throws ErrnoException {
        Syscall.FCHOWNAT.call(directory.number(), Scratch.begin().string(name.bytes()), uid, gid, Fd.NOFOLLOW);
    }

    public static void chmod(Fd directory, Name name, int mode) throws ErrnoException {
        Syscall.FCHMODAT.call(directory.number(), Scratch.begin().string(name.bytes()), mode);
    }

    /** Sets atime and mtime to those given. */
    public static void setTimes(Fd directory, Name name, Attributes times) throws ErrnoException {
        Scratch scratch = Scratch.begin();
        int at = scratch.reserve(32);
        scratch.bytes()
                .putLong(at, times.atime())
                .putLong(at + 8, times.atimeFraction())
                .putLong(at + 16, times.mtime())
                .putLong(at + 24, times.mtimeFraction());
        Syscall.UTIMENSAT.call(directory.number(), scratch.string(name.bytes()), scratch.address(at), Fd.NOFOLLOW);
    }
}
