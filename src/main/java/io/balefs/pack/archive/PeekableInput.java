package io.balefs.pack.archive;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;

/**
 * A buffered stream that can look ahead, knows its position, and fails only with an {@link ArchiveException}. Closing it
 * does nothing, so a decoder may be closed while the stream under it goes on.
 */
final class PeekableInput extends InputStream {
    private static final int BUFFER_BYTES = 64 << 10;

    private final InputStream in;
    private final byte[] buffer = new byte[BUFFER_BYTES];
    private int next;
    private int end;

    /** The position in the stream of the buffer's first byte. */
    private long bufferStart;

    private boolean overrun;

    PeekableInput(InputStream in) {
        this.in = in;
    }

    /** How many bytes have been consumed. */
    long position() {
        return bufferStart + next;
    }

    /** Whether a read has asked for more after the last byte. A decoder that fails after doing so was cut short. */
    boolean wasOverrun() {
        return overrun;
    }

    /** The next bytes, which are not consumed. There are fewer than {@code count} where the stream ends. */
    byte[] peek(int count) throws ArchiveException {
        while (end - next < count && readMore()) {
            // A pipe gives what it has, which may be little.
        }
        return Arrays.copyOfRange(buffer, next, Math.min(end, next + count));
    }

    /** As {@link #peek}, but consumes the bytes. */
    byte[] take(int count) throws ArchiveException {
        byte[] bytes = peek(count);
        next += bytes.length;
        return bytes;
    }

    /** Consumes an unsigned number of up to seven bytes. */
    long readLittleEndian(int length) throws IOException {
        long value = 0;
        for (int i = 0; i < length; i++) {
            long one = read();
            if (one < 0) {
                throw new EOFException();
            }
            value |= one << (Byte.SIZE * i);
        }
        return value;
    }

    /** Gives back the last bytes of the latest read, which must have been the latest call. */
    void unread(int count) {
        next -= count;
    }

    /** Consumes zeros, and returns whether anything else follows them. */
    boolean skipZeros() throws ArchiveException {
        do {
            while (next < end && buffer[next] == 0) {
                next++;
            }
        } while (next == end && readMore());
        return next < end;
    }

    /** Consumes the rest of the stream, and returns how many bytes that was. */
    long skipToEnd() throws ArchiveException {
        long start = position();
        do {
            next = end;
        } while (readMore());
        return position() - start;
    }

    private boolean readMore() throws ArchiveException {
        System.arraycopy(buffer, next, buffer, 0, end - next);
        bufferStart += next;
        end -= next;
        next = 0;
        try {
            int count = in.read(buffer, end, buffer.length - end);
            end += Math.max(0, count);
            return count >= 0;
        } catch (IOException e) {
            throw ArchiveException.of(e);
        }
    }

    private boolean hasNext() throws ArchiveException {
        while (next == end) {
            if (!readMore()) {
                overrun = true;
                return false;
            }
        }
        return true;
    }

    @Override
    public int read() throws ArchiveException {
        return hasNext() ? buffer[next++] & 0xFF : -1;
    }

    @Override
    public int read(byte[] into, int at, int length) throws ArchiveException {
        if (length == 0 || !hasNext()) {
            return length == 0 ? 0 : -1;
        }
        int count = Math.min(length, end - next);
        System.arraycopy(buffer, next, into, at, count);
        next += count;
        return count;
    }
}
