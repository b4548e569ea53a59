package io.balefs.pack.archive;

import java.io.EOFException;
import java.io.IOException;
import java.util.zip.CRC32;
import java.util.zip.Inflater;
import java.util.zip.InflaterInputStream;

/**
 * One gzip stream (RFC 1952). The optional fields of its header are skipped unread, as gzip skips them. Commons Compress
 * refuses an operating system that it does not know and an extra field that it cannot parse, and the JDK's reader
 * consumes what follows the stream.
 */
final class GzipStream extends InflaterInputStream {
    private static final int DEFLATE = 8;
    private static final int HAS_HEADER_CHECKSUM = 0x02;
    private static final int HAS_EXTRA = 0x04;
    private static final int HAS_NAME = 0x08;
    private static final int HAS_COMMENT = 0x10;
    private static final int RESERVED = 0xE0;
    private static final int BUFFER_BYTES = 32 << 10;

    private final PeekableInput source;
    private final CRC32 checksum = new CRC32();
    private boolean ended;

    GzipStream(PeekableInput source) throws IOException {
        super(afterHeader(source), new Inflater(true), BUFFER_BYTES);
        this.source = source;
    }

    private static PeekableInput afterHeader(PeekableInput in) throws IOException {
        in.skipNBytes(2); // the signature
        long method = in.readLittleEndian(1);
        long flags = in.readLittleEndian(1);
        if (method != DEFLATE || (flags & RESERVED) != 0) {
            throw ArchiveException.corrupt("a gzip header has a method or flags that gzip does not define");
        }
        in.skipNBytes(6); // the time, the level and the operating system
        if ((flags & HAS_EXTRA) != 0) {
            in.skipNBytes(in.readLittleEndian(2));
        }
        for (int texts = Long.bitCount(flags & (HAS_NAME | HAS_COMMENT)); texts > 0; ) {
            int next = in.read();
            if (next < 0) {
                throw new EOFException();
            }
            texts -= next == 0 ? 1 : 0;
        }
        in.skipNBytes((flags & HAS_HEADER_CHECKSUM) != 0 ? 2 : 0);
        return in;
    }

    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        int count = ended ? -1 : super.read(into, at, length);
        if (count >= 0) {
            checksum.update(into, at, count);
        } else if (!ended) {
            ended = true;
            source.unread(inf.getRemaining());
            if (source.readLittleEndian(4) != checksum.getValue()
                    || source.readLittleEndian(4) != (inf.getBytesWritten() & 0xFFFFFFFFL)) {
                throw ArchiveException.corrupt("its gzip data fails its checksum");
            }
        }
        return count;
    }

    @Override
    public void close() {
        inf.end();
    }
}
