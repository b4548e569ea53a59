package io.balefs.pack.archive;

import java.nio.ByteBuffer;
import java.nio.channels.NonWritableChannelException;
import java.nio.channels.SeekableByteChannel;

/** A {@link JoinedFile} from some offset on, as the read-only channel that Commons Compress wants. It owns nothing. */
final class FileChannelView implements SeekableByteChannel {
    private final JoinedFile file;
    private final long start;
    private long position;

    FileChannelView(JoinedFile file, long start) {
        this.file = file;
        this.start = start;
    }

    @Override
    public int read(ByteBuffer into) throws ArchiveException {
        byte[] bytes = file.bytesAt(start + position, into.remaining());
        into.put(bytes);
        position += bytes.length;
        return bytes.length == 0 && into.hasRemaining() ? -1 : bytes.length;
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
        return file.size() - start;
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
