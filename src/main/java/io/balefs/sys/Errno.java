package io.balefs.sys;

import com.kenai.jffi.LastError;

/** Linux error numbers. */
public final class Errno {
    public static final int EPERM = 1;
    public static final int ENOENT = 2;
    public static final int EINTR = 4;
    public static final int EIO = 5;
    public static final int EBADF = 9;
    public static final int EAGAIN = 11;
    public static final int ENOMEM = 12;
    public static final int EACCES = 13;

    public static final int EEXIST = 17;
    public static final int ENODEV = 19;
    public static final int ENOTDIR = 20;
    public static final int EISDIR = 21;
    public static final int EINVAL = 22;

    public static final int ENOSPC = 28;
    public static final int ESPIPE = 29;
    public static final int EROFS = 30;
    public static final int ERANGE = 34;
    public static final int ENAMETOOLONG = 36;
    public static final int ENOLCK = 37;
    public static final int ENOSYS = 38;
    public static final int ENOTEMPTY = 39;
    public static final int ELOOP = 40;
    public static final int ENODATA = 61;
    public static final int EPROTO = 71;
    public static final int EOPNOTSUPP = 95;
    public static final int ECONNABORTED = 103;
    public static final int ENOTCONN = 107;
    public static final int ESTALE = 116;
    public static final int EDQUOT = 122;

    private Errno() {}

    /** The error of this thread's last native call. */
    static int last() {
        return LastError.getInstance().get();
    }

    /**
     * Whether the call that returned {@code result} failed with EINTR and should be made again. Throws if the call
     * failed for another reason.
     */
    static boolean interrupted(long result) throws ErrnoException {
        if (result >= 0) {
            return false;
        }
        int errno = last();
        if (errno != EINTR) {
            throw new ErrnoException(errno);
        }
        return true;
    }
}
