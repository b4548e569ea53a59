package io.balefs.util;

import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;

/** Writes a new file through a buffer, and leaves a hole wherever the whole buffer is zeros. It does not own the file. */
public final class SparseOutput extends OutputStream {
    private static final int BUFFER_BYTES = 1 << 20;
    private static final ByteBuffer ZEROS = ByteBuffer.allocate(BUFFER_BYTES);

    private final Fd file;
    private final NativeBuffer buffer = NativeBuffer.allocate(BUFFER_BYTES);
    private long offset;
    private int filled;
    private boolean endsInHole;
    private boolean closed;

    public SparseOutput(Fd file) {
        this.file = file;
    }

    @Override
    public void write(int one) throws IOException {
        write(new byte[] {(byte) one}, 0, 1);
    }

    @Override
    public void write(byte[] from, int at, int length) throws IOException {
        for (int done = 0; done < length; ) {
            int count = Math.min(length - done, BUFFER_BYTES - filled);
            buffer.bytes().put(filled, from, at + done, count);
            filled += count;
            done += count;
            if (filled == BUFFER_BYTES) {
                drain();
            }
        }
    }

    /** Whether the first {@code length} bytes of a buffer are all zeros, and enough of them to be worth a hole. */
    public static boolean isHole(NativeBuffer bytes, int length) {
        for (int at = 0; at < length; at += BUFFER_BYTES) {
            int count = Math.min(BUFFER_BYTES, length - at);
            if (!bytes.bytes().slice(at, count).equals(ZEROS.slice(0, count))) {
                return false;
            }
        }
        return length >= BUFFER_BYTES;
    }

    private void drain() throws IOException {
        endsInHole = isHole(buffer, filled);
        if (!endsInHole) {
            file.writeAt(offset, buffer, 0, filled);
        }
        offset += filled;
        filled = 0;
    }

    @Override
    public void close() throws IOException {
        if (!closed) {
            closed = true;
            try (buffer) {
                if (filled > 0) {
                    drain();
                } else if (endsInHole) {
                    file.truncate(offset);
                }
            }
        }
    }
}
