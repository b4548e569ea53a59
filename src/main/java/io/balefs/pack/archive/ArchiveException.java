package io.balefs.pack.archive;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import java.io.IOException;

/** What is wrong with an archive or one of its members. {@link Archive} adds its name and the offset. */
public final class ArchiveException extends IOException {
    public ArchiveException(String reason) {
        super(reason);
    }

    /** For whatever a library threw while reading. */
    static ArchiveException of(Exception cause) {
        if (cause instanceof ArchiveException refusal) {
            return refusal;
        }
        String detail = cause.getMessage() == null ? "" : " (" + cause.getMessage() + ")";
        return new ArchiveException(
                cause instanceof ErrnoException ? "it cannot be read" + detail : "it is truncated or corrupt" + detail);
    }

    static <T> T guard(IoSupplier<T> reading) throws ArchiveException {
        try {
            return reading.run();
        } catch (IOException | RuntimeException e) {
            throw of(e);
        }
    }
}
