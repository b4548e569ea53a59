package io.balefs.pack.archive;

import java.io.InputStream;
import java.util.Arrays;
import org.apache.commons.compress.archivers.tar.TarUtils;

/** The 512-byte blocks that a tar is made of, and the fields of a header block that this package reads itself. */
final class TarBlocks {
    static final int BYTES = 512;
    static final int SIZE_FIELD = 124;
    static final int TYPE_FIELD = 156;

    private TarBlocks() {}

    /** The next block of a stream that supports marks, padded with zeros where the stream ends. It is not consumed. */
    static byte[] peek(InputStream in) throws ArchiveException {
        in.mark(BYTES);
        return ArchiveException.translateFailures(() -> {
            byte[] start = in.readNBytes(BYTES);
            in.reset();
            return Arrays.copyOf(start, BYTES);
        });
    }

    /**
     * Whether a block is a header with a valid checksum, or the zeros of an end marker, with which an empty tar starts.
     */
    static boolean isHeaderOrEnd(byte[] block) {
        try {
            return Arrays.equals(block, new byte[BYTES]) || TarUtils.verifyCheckSum(block);
        } catch (IllegalArgumentException e) {
            return false;
        }
    }
}
