package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveSource.Part;
import io.balefs.sys.BlockInput;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Tuning;
import java.io.InputStream;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The parts of an archive as one file that can be read at any offset. One part is open at a time, and a window of it is
 * buffered, so that small reads cost no request. One thread uses it.
 */
final class JoinedFile implements AutoCloseable {
    private static final int FIRST_WINDOW_BYTES = 16 << 10;

    private final List<Part> parts;

    /** The offset of each part, and then the size of the whole. */
    private final long[] starts;

    private final NativeBuffer window = NativeBuffer.allocate(Tuning.CURRENT.streamBufferBytes());
    private long windowStart;
    private int windowBytes;
    private int partIndex;
    private @Nullable Fd openPart;

    JoinedFile(List<Part> parts) {
        this.parts = parts;
        starts = new long[parts.size() + 1];
        for (int i = 0; i < parts.size(); i++) {
            starts[i + 1] = starts[i] + parts.get(i).size();
        }
    }

    long size() {
        return starts[parts.size()];
    }

    int partCount() {
        return parts.size();
    }

    long startOfPart(int index) {
        return starts[index];
    }

    /** Reads at least one byte, or returns -1 if the offset is outside the file. */
    int read(long offset, byte[] into, int at, int length) throws ArchiveException {
        if (offset < 0 || offset >= size()) {
            return -1;
        }
        if (offset < windowStart || offset >= windowStart + windowBytes) {
            moveWindow(offset);
        }
        int count = (int) Math.min(length, windowStart + windowBytes - offset);
        window.bytes().get((int) (offset - windowStart), into, at, count);
        return count;
    }

    private void moveWindow(long offset) throws ArchiveException {
        // A look at a header reads little, and reading straight on reads a whole window.
        boolean sequential = windowBytes > 0 && offset == windowStart + windowBytes;
        int wanted = sequential ? window.capacity() : Math.min(window.capacity(), FIRST_WINDOW_BYTES);
        while (offset < starts[partIndex] || offset >= starts[partIndex + 1]) {
            closePart();
            partIndex += offset < starts[partIndex] ? -1 : 1;
        }
        Part part = parts.get(partIndex);
        try {
            openPart = openPart != null ? openPart : Fd.open(part.path(), Fd.O_RDONLY);
            windowBytes = openPart.readAt(
                    offset - starts[partIndex], window, 0, (int) Math.min(wanted, starts[partIndex + 1] - offset));
            windowStart = offset;
        } catch (ErrnoException e) {
            throw new ArchiveException(part.name() + " cannot be read (" + e.getMessage() + ")", "");
        }
        if (windowBytes == 0) {
            throw new ArchiveException(part.name() + " changed while it was being read", "Run the import again");
        }
    }

    /** The bytes from an offset on. There are fewer than {@code length} where the file ends. */
    byte[] bytesAt(long offset, int length) throws ArchiveException {
        byte[] bytes = new byte[length];
        int done = 0;
        for (int count; done < length && (count = read(offset + done, bytes, done, length - done)) > 0; ) {
            done += count;
        }
        return done == length ? bytes : Arrays.copyOf(bytes, done);
    }

    /** A stream of a range of the file. It need not be closed. */
    InputStream stream(long offset, long length) {
        return new BlockInput() {
            private long done;

            @Override
            public int read(byte[] into, int at, int wanted) throws ArchiveException {
                if (wanted == 0 || done >= length) {
                    return wanted == 0 ? 0 : -1;
                }
                int count = JoinedFile.this.read(offset + done, into, at, (int) Math.min(wanted, length - done));
                done += Math.max(0, count);
                return count;
            }
        };
    }

    private void closePart() {
        if (openPart != null) {
            openPart.close();
            openPart = null;
        }
    }

    @Override
    public void close() {
        closePart();
        window.close();
    }
}
