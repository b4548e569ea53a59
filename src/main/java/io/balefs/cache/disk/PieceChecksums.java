package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.NativeBuffer;

/**
 * Checksums for records whose readers have none of their own. They follow the data, one for each 64 KiB piece.
 *
 * <pre>
 * 0 u64 the key's low half plus the piece's number   8 u32 CRC-32C of the piece
 * </pre>
 */
public final class PieceChecksums {
    static final int PIECE_BYTES = 64 << 10;
    static final int BYTES = 12;

    private PieceChecksums() {}

    public static int bytesFor(int length) {
        return (length + PIECE_BYTES - 1) / PIECE_BYTES * BYTES;
    }

    /** Writes the sums of a record at the start of the buffer right after it. */
    static void append(CacheKey key, NativeBuffer record, int length) {
        for (int piece = 0; piece * PIECE_BYTES < length; piece++) {
            int start = piece * PIECE_BYTES;
            record.bytes()
                    .putLong(length + piece * BYTES, key.low() + piece)
                    .putInt(length + piece * BYTES + 8, record.crc32c(start, Math.min(PIECE_BYTES, length - start)));
        }
    }

    /** Checks whole pieces, from {@code firstPiece} on, against their sums in the same buffer. */
    static boolean match(CacheKey key, int firstPiece, NativeBuffer buffer, int at, int length, int sumsAt) {
        for (int i = 0; i * PIECE_BYTES < length; i++) {
            int start = i * PIECE_BYTES;
            if (buffer.bytes().getLong(sumsAt + i * BYTES) != key.low() + firstPiece + i
                    || buffer.bytes().getInt(sumsAt + i * BYTES + 8)
                            != buffer.crc32c(at + start, Math.min(PIECE_BYTES, length - start))) {
                return false;
            }
        }
        return true;
    }
}
