package io.balefs.pack.archive;

import io.balefs.sys.BlockInput;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A member's bytes. It gives exactly as many as the member's header says, or throws an {@link ArchiveException}. */
final class MemberStream extends BlockInput {
    private final InputStream in;
    private final Supplier<ArchiveException> whenShort;
    private long left;
    private @Nullable ArchiveException failure;

    /** {@code whenShort} says what is wrong if {@code in} ends too soon. */
    MemberStream(InputStream in, long size, Supplier<ArchiveException> whenShort) {
        this.in = in;
        this.left = size;
        this.whenShort = whenShort;
    }

    @Override
    public int read(byte[] into, int at, int length) throws ArchiveException {
        if (left == 0 || length == 0) {
            return length == 0 ? 0 : -1;
        }
        try {
            int count = in.read(into, at, (int) Math.min(length, left));
            if (count < 0) {
                throw whenShort.get();
            }
            left -= count;
            return count;
        } catch (IOException | RuntimeException e) {
            failure = ArchiveException.of(e);
            throw failure;
        }
    }

    /**
     * Hands these bytes to the visitor, and reads what it left. If the member is an archive that failed because the one
     * around it did, the outer archive is blamed.
     */
    void passTo(MemberVisitor visitor, ArchiveMember member) throws IOException {
        try {
            visitor.visit(member, this);
        } catch (ArchiveException e) {
            throw failure != null ? failure : e;
        }
        drain();
    }

    /** Reads the rest, so that a truncation is never skipped over. */
    void drain() throws IOException {
        if (left > 0) {
            transferTo(OutputStream.nullOutputStream());
        }
    }
}
