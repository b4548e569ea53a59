package io.balefs.pack.archive;

import java.nio.ByteBuffer;
import java.nio.channels.NonWritableChannelException;
import java.nio.channels.SeekableByteChannel;
import java.util.Arrays;

/**
 * A range of a {@link JoinedFile}, and any bytes that should seem to follow it, as the read-only channel that Commons
 * Compress wants. Any of the range that lies outside the file reads as zeros. The channel owns nothing.
 */
final class FileChannelView implements SeekableByteChannel {
    private final JoinedFile file;
    private final long start;
    private final long rangeBytes;
    private final byte[] trailer;
    private long position;

    /** The file from an offset to its end. */
    FileChannelView(JoinedFile file, long start) {
        this(file, start, file.size(), new byte[0]);
    }

    FileChannelView(JoinedFile file, long start, long end, byte[] trailer) {
        this.file = file;
        this.start = start;
        this.rangeBytes = end - start;
        this.trailer = trailer;
    }

    @Override
    public int read(ByteBuffer into) throws ArchiveException {
        if (position >= size()) {
            return into.hasRemaining() ? -1 : 0;
        }
        int count = (int) Math.min(into.remaining(), (position < rangeBytes ? rangeBytes : size()) - position);
        if (position < rangeBytes) {
            into.put(Arrays.copyOf(file.bytesAt(start + position, count), count));
        } else {
            into.put(trailer, (int) (position - rangeBytes), count);
        }
        position += count;
        return count;
    }

    @Override
    public long position() {
        return position;
    }

    @Override
    public SeekableByteChannel position(long newPosition) {
        position = newPosition;
        return this;
    }

    @Override
    public long size() {
        return rangeBytes + trailer.length;
    }

    @Override
    public int write(ByteBuffer from) {
        throw new NonWritableChannelException();
    }

    @Override
    public SeekableByteChannel truncate(long size) {
        throw new NonWritableChannelException();
    }

    @Override
    public boolean isOpen() {
        return true;
    }

    @Override
    public void close() {}
}
