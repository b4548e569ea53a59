package io.balefs.fuse;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Warnings;
import java.io.IOException;

/**
 * Turns whatever a request threw into an errno, for both transports. A failure without an errno is logged and becomes
 * EIO.
 */
public final class ErrorBoundary {
    /** The kernel refuses a reply with a larger errno (fuse_dev_do_write). */
    private static final int MAX_ERRNO = 511;

    private ErrorBoundary() {}

    public static int errnoOf(Throwable failure, Warnings warnings) {
        if (failure instanceof ErrnoException e) {
            // ENOSYS would make the kernel stop sending that kind of request.
            return e.is(Errno.ENOSYS) || e.errno() <= 0 || e.errno() > MAX_ERRNO ? Errno.EIO : e.errno();
        }
        if (failure instanceof IOException) {
            warnings.warn("request_failed", "a request failed: " + failure.getMessage());
        } else {
            warnings.warn("internal_error", "a request failed unexpectedly: " + failure, failure);
        }
        return Errno.EIO;
    }
}
