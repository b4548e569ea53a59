package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.BlockInput;
import java.io.IOException;
import java.util.zip.CRC32;
import org.tukaani.xz.LZMAInputStream;
import org.tukaani.xz.MemoryLimitException;

/**
 * One lzip stream: the signature, a byte for the dictionary's size, LZMA data with fixed properties, and a trailer that
 * has a CRC-32 and two sizes of eight bytes each.
 */
final class LzipStream extends BlockInput {
    private static final String SIGNATURE = "LZIP\1";

    /** LZMA's lc=3, lp=0 and pb=2, in one byte. */
    private static final byte PROPERTIES = 0x5D;

    private final PeekableInput source;
    private final LZMAInputStream data;
    private final CRC32 checksum = new CRC32();

    LzipStream(PeekableInput source, int maxMemoryKib) throws IOException {
        this.source = source;
        source.skipNBytes(SIGNATURE.length());
        // The low five bits are a power of two. The others take a fraction off, which a decoder need not do.
        int dictionaryBytes = 1 << (source.readLittleEndian(1) & 0x1F);
        int memoryKib = LZMAInputStream.getMemoryUsage(dictionaryBytes, PROPERTIES);
        if (memoryKib > maxMemoryKib) {
            throw new MemoryLimitException(memoryKib, maxMemoryKib);
        }
        data = new LZMAInputStream(source, -1, PROPERTIES, dictionaryBytes);
    }

    static boolean matches(byte[] start) {
        return new String(start, ISO_8859_1).startsWith(SIGNATURE);
    }

    /** Must not be called again once it has returned -1. */
    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        int count = data.read(into, at, length);
        if (count >= 0) {
            checksum.update(into, at, count);
        } else if (source.readLittleEndian(4) == checksum.getValue()) {
            source.skipNBytes(2 * Long.BYTES);
        } else {
            throw ArchiveException.corrupt("its lzip data fails its checksum");
        }
        return count;
    }
}
