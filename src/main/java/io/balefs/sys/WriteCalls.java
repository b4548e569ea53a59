package io.balefs.sys;

/** Calls on a file that is open for writing, with results and errors as the filesystem gives them. */
public final class WriteCalls {
    private WriteCalls() {}

    /** Writes as much as the filesystem takes. An error after some progress is left for the next call. */
    public static int write(Fd file, long offset, NativeBuffer from, int at, int length) throws ErrnoException {
        long count;
        do {
            count = Libc.C.pwrite(file.number(), from.address(at, length), length, offset);
        } while (Errno.interrupted(count));
        return (int) count;
    }

    public static void allocate(Fd file, int mode, long offset, long length) throws ErrnoException {
        Syscall.FALLOCATE.call(file.number(), mode, offset, length);
    }

    public static void sync(Fd file, boolean dataOnly) throws ErrnoException {
        (dataOnly ? Syscall.FDATASYNC : Syscall.FSYNC).call(file.number());
    }

    /**
     * Closes a duplicate of the descriptor. A network filesystem then writes the file back and reports errors, as at
     * any close, while the file stays open.
     */
    public static void flush(Fd file) throws ErrnoException {
        Errno.interrupted(Libc.C.close(file.duplicate().number()));
    }

    /**
     * Makes a written file durable, and throws any error that the filesystem has held back. A filesystem that writes
     * behind may report a full disk or quota only at fsync or only at close, whose result {@link Fd#close} drops.
     */
    public static void commit(Fd file) throws ErrnoException {
        file.sync();
        flush(file);
    }

    /** Makes the names in a directory durable, unless this user cannot read it or its filesystem has no such call. */
    public static void syncDirectory(String path) throws ErrnoException {
        try (Fd directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            directory.sync();
        } catch (ErrnoException e) {
            if (!e.isDenied() && !e.is(Errno.EINVAL)) {
                throw e;
            }
        }
    }
}
