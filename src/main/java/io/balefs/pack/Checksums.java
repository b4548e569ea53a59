package io.balefs.pack;

/** How the bytes of one packed file are checked. The file's size decides which of the two forms it has. */
public sealed interface Checksums {
    /** The CRC-32C of a whole file of at most {@link PackEntry#MAX_SMALL_BYTES}. */
    record Whole(int crc) implements Checksums {}

    /**
     * A larger file has one checksum for each piece, in its shard's sums file.
     *
     * @param first the position of the first piece's checksum in that file, counted in checksums
     */
    record Pieces(long first) implements Checksums {}
}
