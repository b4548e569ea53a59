package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.BlockInput;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import java.util.regex.Pattern;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.apache.commons.compress.archivers.tar.TarUtils;
import org.jspecify.annotations.Nullable;

/**
 * The stream under Commons Compress's tar reader. It counts the bytes that pass, keeps a bounded copy of a member's
 * headers, and rewrites the two kinds of sparse header that the library misreads in large files.
 */
final class TarHeaderFilter extends BlockInput {
    private static final int BLOCK = TarBlocks.BYTES;
    private static final int MAX_HEADER_BYTES = 4 << 20;
    private static final int REAL_SIZE_FIELD = 483;
    private static final Pattern SPARSE_RECORD = Pattern.compile("(?md)^(\\d+ )GNU\\.sparse\\.");

    private long position;
    private @Nullable ByteArrayOutputStream copy;

    private final InputStream in;
    private ByteArrayInputStream rewritten = new ByteArrayInputStream(new byte[0]);

    TarHeaderFilter(InputStream in) {
        this.in = in;
    }

    /** How many bytes have been read through this stream. */
    long position() {
        return position;
    }

    /** Treats what is read from here on as headers, and copies it, until {@link #stopCopying}. */
    void copyHeadersTo(ByteArrayOutputStream headers) {
        copy = headers;
    }

    void stopCopying() {
        copy = null;
    }

    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        if (rewritten.available() == 0 && copy != null && length == BLOCK) {
            rewritten = new ByteArrayInputStream(rewrite(in.readNBytes(BLOCK)));
        }
        int count = (rewritten.available() > 0 ? rewritten : in).read(into, at, length);
        position += Math.max(0, count);
        if (copy != null && count > 0) {
            copy.write(into, at, count);
            requireRoom(copy.size());
        }
        return count;
    }

    /** Whether the next block is a member's header or the end marker. The block is not consumed. */
    boolean isAtHeader() throws ArchiveException {
        return TarBlocks.isHeaderOrEnd(TarBlocks.peek(in));
    }

    private static void requireRoom(long headerBytes) throws ArchiveException {
        if (headerBytes > MAX_HEADER_BYTES) {
            throw new ArchiveException("a member's headers are beyond the limit of 4 MiB");
        }
    }

    /** A block as the library should see it, with its records if it is a pax header. */
    private byte[] rewrite(byte[] block) throws IOException {
        byte type = block.length == BLOCK ? block[TarBlocks.TYPE_FIELD] : 0;
        if (type == TarConstants.LF_PAX_EXTENDED_HEADER_LC && TarBlocks.isHeaderOrEnd(block)) {
            long size = TarUtils.parseOctalOrBinary(block, TarBlocks.SIZE_FIELD, TarConstants.SIZELEN);
            requireRoom(size);
            String records = SPARSE_RECORD
                    .matcher(new String(in.readNBytes((int) size), ISO_8859_1))
                    .replaceAll("$1" + SparseStream.KEY);
            return (new String(block, ISO_8859_1) + records).getBytes(ISO_8859_1);
        }
        if (type == TarConstants.LF_GNUTYPE_SPARSE && block[REAL_SIZE_FIELD] < 0 && TarBlocks.isHeaderOrEnd(block)) {
            writeRealSizeInOctal(block);
        }
        return block;
    }

    /**
     * GNU tar writes a sparse file's real size in binary from 8 GiB on, but the library reads that field only as octal.
     */
    private static void writeRealSizeInOctal(byte[] header) throws ArchiveException {
        long size = TarUtils.parseOctalOrBinary(header, REAL_SIZE_FIELD, TarConstants.SIZELEN);
        if (size >>> (3 * TarConstants.SIZELEN) != 0) {
            throw new ArchiveException(
                    "a sparse member is beyond the limit of 64 GiB for GNU's old format; make the tar with --format=pax");
        }
        TarUtils.formatUnsignedOctalString(size, header, REAL_SIZE_FIELD, TarConstants.SIZELEN);
        Arrays.fill(
                header, TarConstants.CHKSUM_OFFSET, TarConstants.CHKSUM_OFFSET + TarConstants.CHKSUMLEN, (byte) ' ');
        TarUtils.formatCheckSumOctalBytes(
                TarUtils.computeCheckSum(header), header, TarConstants.CHKSUM_OFFSET, TarConstants.CHKSUMLEN);
    }
}
