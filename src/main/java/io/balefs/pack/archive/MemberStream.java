package io.balefs.pack.archive;

import io.balefs.sys.BlockInput;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;

/** A member's bytes. It gives exactly as many as the member's header says, or throws an {@link ArchiveException}. */
final class MemberStream extends BlockInput {
    private final InputStream in;
    private long left;

    MemberStream(InputStream in, long size) {
        this.in = in;
        this.left = size;
    }

    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        if (left == 0 || length == 0) {
            return length == 0 ? 0 : -1;
        }
        int count = ArchiveException.translateFailures(() -> in.read(into, at, (int) Math.min(length, left)));
        if (count < 0) {
            throw new ArchiveException("it is truncated inside a member");
        }
        left -= count;
        return count;
    }

    /** Reads what the visitor left, so that a truncation is never skipped over. */
    void drain() throws IOException {
        if (left > 0) {
            transferTo(OutputStream.nullOutputStream());
        }
    }
}
