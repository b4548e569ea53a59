package io.balefs.pack.archive;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import java.io.EOFException;
import java.io.IOException;

/**
 * Why an archive or one of its members cannot be imported, and what the user can do. {@link ArchiveReader} adds the
 * archive's name and the offset.
 */
public final class ArchiveException extends IOException {
    /** What is known to be wrong with the bytes. The remedy for damage depends on where the archive came from. */
    enum Damage {
        NONE,
        TRUNCATED,
        CORRUPT
    }

    private final Damage damage;
    private final String remedy;

    /** {@code remedy} is a sentence without its full stop, or empty if the reason says enough. */
    public ArchiveException(String reason, String remedy) {
        this(reason, remedy, Damage.NONE);
    }

    ArchiveException(String reason, String remedy, Damage damage) {
        super(reason);
        this.remedy = remedy;
        this.damage = damage;
    }

    static ArchiveException truncated(String detail) {
        return new ArchiveException("it is truncated: " + detail, "", Damage.TRUNCATED);
    }

    static ArchiveException corrupt(String detail) {
        return new ArchiveException("it is corrupt: " + detail, "", Damage.CORRUPT);
    }

    /** Refuses a sound archive that {@code tool} can extract. */
    public static ArchiveException unsupported(String reason, String tool) {
        return new ArchiveException(reason, "Extract it with " + tool + ", and pack the result");
    }

    Damage damage() {
        return damage;
    }

    String remedy() {
        return remedy;
    }

    /** The same problem, with the place where it was found before its reason. */
    ArchiveException at(String place) {
        return new ArchiveException(place + ", " + getMessage(), remedy, damage);
    }

    /** Translates whatever was thrown while an archive was being read. */
    static ArchiveException of(Exception cause) {
        for (Throwable wrapped = cause; wrapped != null; wrapped = wrapped.getCause()) {
            if (wrapped instanceof ArchiveException known) {
                return known;
            }
        }
        if (cause instanceof ErrnoException) {
            return new ArchiveException("it cannot be read (" + cause.getMessage() + ")", "");
        }
        return cause instanceof EOFException || cause.getMessage() == null
                ? corrupt("its data cannot be decoded")
                : corrupt("its data cannot be decoded (" + cause.getMessage() + ")");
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
