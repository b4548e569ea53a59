package io.balefs.pack.build;

import io.balefs.pack.IndexLayout;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.VerifiedContents;
import io.balefs.sys.IoSupplier;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/** Makes the checksums of one shard's files, in the form that {@link VerifiedContents} reads. */
public final class ChecksumWriter {
    private final byte[] piece = new byte[VerifiedContents.PIECE_BYTES];
    private final IoSupplier<OutputStream> opener;
    private @Nullable OutputStream sums;
    private long count;
    private long payloadBytes;

    /** The file of sums is opened at the first large member. */
    public ChecksumWriter(IoSupplier<OutputStream> opener) {
        this.opener = opener;
    }

    /** What a file takes in a tar, without any long name. */
    static long footprint(long size) {
        return 512 + ((size + 511) & -512L);
    }

    /** Copies a file's bytes, and returns what goes into its entry as the checksum. */
    public int copy(InputStream in, long size, OutputStream out) throws IOException {
        int first = (int) count;
        CRC32C crc = new CRC32C();
        for (long left = size; left > 0; left -= piece.length) {
            int length = (int) Math.min(left, piece.length);
            if (in.readNBytes(piece, 0, length) < length) {
                throw new EOFException("a file ended before its size");
            }
            out.write(piece, 0, length);
            crc.update(piece, 0, length);
            if (size > PackEntry.MAX_SMALL_BYTES) {
                sums = sums != null ? sums : opener.run();
                sums.write(IndexLayout.buffer(VerifiedContents.SUM_BYTES)
                        .putInt((int) crc.getValue())
                        .putInt(~(int) crc.getValue())
                        .array());
                count++;
                crc.reset();
            }
        }
        payloadBytes += footprint(size);
        return size > PackEntry.MAX_SMALL_BYTES ? first : (int) crc.getValue();
    }

    /** Closes the sums, and describes the shard. */
    public Manifest.Shard finish(String name, long sizeBytes, String external, long mtimeNanos) throws IOException {
        if (sums != null) {
            sums.close();
        }
        return new Manifest.Shard(
                name, sizeBytes, payloadBytes, count * VerifiedContents.SUM_BYTES, external, mtimeNanos);
    }
}
