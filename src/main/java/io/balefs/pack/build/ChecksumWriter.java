package io.balefs.pack.build;

import io.balefs.pack.Checksums;
import io.balefs.pack.ChunkChecksums;
import io.balefs.pack.IndexLayout;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.VerifiedContents;
import io.balefs.sys.IoSupplier;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.IntBuffer;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * Computes the checksums of one shard's files while they are copied, and writes the shard's sums file in the form that
 * {@link VerifiedContents} reads. One thread uses it.
 */
public final class ChecksumWriter {
    private final byte[] piece = new byte[PackEntry.PIECE_BYTES];
    private final IoSupplier<OutputStream> sumsOpener;
    private @Nullable OutputStream sums;
    private long sumCount;
    private long payloadBytes;

    /** The sums file is opened when the first large file is copied. */
    public ChecksumWriter(IoSupplier<OutputStream> sumsOpener) {
        this.sumsOpener = sumsOpener;
    }

    /** What a file takes in a tar: one header block and its padded data. The blocks of a long name are not counted. */
    static long bytesInTar(long size) {
        return 512 + ((size + 511) & -512L);
    }

    /** Copies a file's bytes, and returns the checksums for its entry. */
    public Checksums copy(InputStream in, long size, OutputStream out) throws IOException {
        long first = sumCount;
        boolean small = size <= PackEntry.MAX_SMALL_BYTES;
        IntBuffer pieces = IntBuffer.allocate(small && size > piece.length ? PackEntry.piecesOf(size) : 0);
        CRC32C whole = new CRC32C();
        for (long left = size; left > 0; left -= piece.length) {
            int length = (int) Math.min(left, piece.length);
            if (in.readNBytes(piece, 0, length) < length) {
                throw new EOFException("a file ended before its size");
            }
            out.write(piece, 0, length);
            if (!small) {
                addToSumsFile(checksumOfPiece(length));
                continue;
            }
            whole.update(piece, 0, length);
            if (pieces.hasRemaining()) {
                pieces.put(checksumOfPiece(length));
            }
        }
        payloadBytes += bytesInTar(size);
        return small ? new Checksums.Whole((int) whole.getValue(), pieces.flip()) : new Checksums.Pieces(first);
    }

    private int checksumOfPiece(int length) {
        CRC32C crc = new CRC32C();
        crc.update(piece, 0, length);
        return (int) crc.getValue();
    }

    private void addToSumsFile(int checksum) throws IOException {
        sums = sums != null ? sums : sumsOpener.run();
        sums.write(IndexLayout.buffer(VerifiedContents.SUM_BYTES)
                .putInt(checksum)
                .putInt(~checksum)
                .array());
        sumCount++;
    }

    /** Closes the sums file, and describes the shard. The parameters are those of {@link Manifest.Shard}. */
    public Manifest.Shard finish(String name, long sizeBytes, String external, long mtimeNanos) throws IOException {
        if (sums != null) {
            sums.close();
        }
        return new Manifest.Shard(
                name,
                sizeBytes,
                payloadBytes,
                sumCount * VerifiedContents.SUM_BYTES,
                external,
                mtimeNanos,
                ChunkChecksums.NONE);
    }
}
