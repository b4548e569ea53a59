package io.balefs.pack;

import java.nio.IntBuffer;

/** How the bytes of one packed file are checked. The file's size decides which of the two forms it has. */
public sealed interface Checksums {
    /**
     * The CRC-32C of a whole file of at most 4 MiB.
     *
     * @param pieces the CRC-32C of each piece of 128 KiB, to be read by absolute index. There are none
     *     for a file of one piece, or for a file that the first releases packed
     */
    record Whole(int crc, IntBuffer pieces) implements Checksums {
        static final IntBuffer NO_PIECES = IntBuffer.allocate(0);

        public Whole(int crc) {
            this(crc, NO_PIECES);
        }
    }

    /**
     * A larger file has one checksum for each piece, in its shard's sums file.
     *
     * @param first the position of the first piece's checksum in that file, counted in checksums
     */
    record Pieces(long first) implements Checksums {}
}
