package io.balefs.source;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.util.Set;

/** Tells the errors that mean trouble with the source from those that are ordinary answers, such as a missing name. */
public final class SourceErrors {
    private static final int ENXIO = 6;
    private static final int EXDEV = 18;
    private static final int ESHUTDOWN = 108;

    private static final Set<Integer> ORDINARY_ERRORS = Set.of(
            Errno.EPERM,
            Errno.ENOENT,
            Errno.EINTR,
            ENXIO,
            Errno.EAGAIN,
            Errno.EACCES,
            Errno.EEXIST,
            EXDEV,
            Errno.ENOTDIR,
            Errno.EISDIR,
            Errno.EINVAL,
            Errno.ESPIPE,
            Errno.ERANGE,
            Errno.ENAMETOOLONG,
            Errno.ENOSYS,
            Errno.ENOTEMPTY,
            Errno.ELOOP,
            Errno.ENODATA,
            Errno.EOPNOTSUPP);

    /** What the clients of FUSE, NFS and Lustre answer through a descriptor whose mount or directory has gone. */
    private static final Set<Integer> DEAD_ROOT_ERRORS =
            Set.of(Errno.ENOTCONN, Errno.ECONNABORTED, Errno.ENODEV, Errno.ESTALE, Errno.EIO, ESHUTDOWN);

    /** The subject of a call on a name in an open directory. Its path is worked out only if the call fails. */
    public record Child(Fd directory, Name name) {
        @Override
        public String toString() {
            return describe(directory) + (name.equals(Fd.SELF) ? "" : "/" + name);
        }
    }

    private SourceErrors() {}

    /** Whether an error is a <em>fault</em>: a sign of trouble with the source, and not an answer about a file. */
    public static boolean isFault(ErrnoException error) {
        return !ORDINARY_ERRORS.contains(error.errno());
    }

    /**
     * As {@link #isFault}, but false for ESTALE, which a network client gives whenever another node replaces a file.
     */
    public static boolean isFaultOtherThanStale(ErrnoException error) {
        return isFault(error) && !error.is(Errno.ESTALE);
    }

    static boolean mayMeanDeadRoot(ErrnoException error) {
        return DEAD_ROOT_ERRORS.contains(error.errno());
    }

    /** The subject of a call, as text for a message. */
    static String describe(Object path) {
        try {
            return path instanceof Fd file
                    ? ByteStrings.decode(Fd.CWD.readlink(Name.of(file.procPath())))
                    : path.toString();
        } catch (ErrnoException e) {
            return "of an open file";
        }
    }
}
