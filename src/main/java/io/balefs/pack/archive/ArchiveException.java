package io.balefs.pack.archive;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import java.io.IOException;

/** What is wrong with an archive or one of its members. {@code Archive.read} adds the archive's name and the offset. */
public final class ArchiveException extends IOException {
    public ArchiveException(String reason) {
        super(reason);
    }

    /** Translates whatever a library threw while it was reading. */
    static ArchiveException of(Exception cause) {
        if (cause instanceof ArchiveException known) {
            return known;
        }
        String detail = cause.getMessage() == null ? "" : " (" + cause.getMessage() + ")";
        return new ArchiveException(
                cause instanceof ErrnoException ? "it cannot be read" + detail : "it is truncated or corrupt" + detail);
    }

    /**
     * Runs a library's read. Libraries report corrupt input with unchecked exceptions too, so those are translated as
     * well.
     */
    static <T> T translateFailures(IoSupplier<T> reading) throws ArchiveException {
        try {
            return reading.run();
        } catch (IOException | RuntimeException e) {
            throw of(e);
        }
    }
}
