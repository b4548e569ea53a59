package io.balefs.cache.disk;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.NativeBuffer;

/**
 * Checksums for chunks whose readers have none of their own. They follow the data, one for each 64 KiB piece. Each
 * includes part of the chunk's key, so a catalog entry that points at another chunk's sound bytes is detected too.
 *
 * <pre>
 * 0 u64 the key's low half plus the piece's number   8 u32 CRC-32C of the piece
 * </pre>
 */
final class PieceChecksums {
    static final int PIECE_BYTES = 64 << 10;
    static final int ENTRY_BYTES = 12;

    private PieceChecksums() {}

    /** The size of a chunk's record on disk. */
    static int recordBytes(Chunk chunk) {
        return chunk.length() + (chunk.blob().kind().isPacked() ? 0 : bytesFor(chunk.length()));
    }

    /** The size of the checksums for this much data. */
    static int bytesFor(int length) {
        return (length + PIECE_BYTES - 1) / PIECE_BYTES * ENTRY_BYTES;
    }

    /** Writes the checksums of the data at the start of a buffer directly after that data. */
    static void append(CacheKey key, NativeBuffer record, int length) {
        for (int piece = 0; piece * PIECE_BYTES < length; piece++) {
            int start = piece * PIECE_BYTES;
            record.bytes()
                    .putLong(length + piece * ENTRY_BYTES, key.low() + piece)
                    .putInt(
                            length + piece * ENTRY_BYTES + 8,
                            record.crc32c(start, Math.min(PIECE_BYTES, length - start)));
        }
    }

    /** Checks whole pieces, from {@code firstPiece} on, against their checksums in the same buffer. */
    static boolean match(CacheKey key, int firstPiece, NativeBuffer buffer, int at, int length, int checksumsAt) {
        for (int i = 0; i * PIECE_BYTES < length; i++) {
            int start = i * PIECE_BYTES;
            if (buffer.bytes().getLong(checksumsAt + i * ENTRY_BYTES) != key.low() + firstPiece + i
                    || buffer.bytes().getInt(checksumsAt + i * ENTRY_BYTES + 8)
                            != buffer.crc32c(at + start, Math.min(PIECE_BYTES, length - start))) {
                return false;
            }
        }
        return true;
    }
}
