package io.balefs.archive;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Io;
import java.io.IOException;

/** What is wrong with an archive or one of its members. {@link Archive} adds its name and the offset. */
public final class Refusal extends IOException {
    public Refusal(String reason) {
        super(reason);
    }

    /** For whatever a library threw while reading. */
    static Refusal of(Exception cause) {
        if (cause instanceof Refusal refusal) {
            return refusal;
        }
        String detail = cause.getMessage() == null ? "" : " (" + cause.getMessage() + ")";
        return new Refusal(
                cause instanceof ErrnoException ? "it cannot be read" + detail : "it is truncated or corrupt" + detail);
    }

    static <T> T guard(Io<T> reading) throws Refusal {
        try {
            return reading.run();
        } catch (IOException | RuntimeException e) {
            throw of(e);
        }
    }
}
