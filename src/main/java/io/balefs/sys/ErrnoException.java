package io.balefs.sys;

import java.io.IOException;

/** A failed system call, or an operation that should fail like one. It is routine, so it has no stack trace. */
public final class ErrnoException extends IOException {
    private final int errno;

    public ErrnoException(int errno) {
        this.errno = errno;
    }

    public int errno() {
        return errno;
    }

    public boolean is(int candidate) {
        return errno == candidate;
    }

    /** Whether the path names nothing. */
    public boolean isAbsent() {
        return errno == Errno.ENOENT || errno == Errno.ENOTDIR;
    }

    public boolean isDenied() {
        return errno == Errno.EACCES || errno == Errno.EPERM;
    }

    @Override
    public String getMessage() {
        return NativeBuffer.stringAt(Libc.C.strerror(errno));
    }

    @Override
    public synchronized Throwable fillInStackTrace() {
        return this;
    }
}
