package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Arrays;
import java.util.OptionalLong;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.apache.commons.compress.archivers.tar.TarUtils;

/** The 512-byte blocks that a tar is made of. */
final class TarBlocks {
    static final int BYTES = 512;

    private static final byte[] ZEROS = new byte[BYTES];
    private static final byte[] MAGIC = "ustar".getBytes(ISO_8859_1);

    private TarBlocks() {}

    /** How many bytes fill the last block of data that has this size. */
    static int padding(long size) {
        return (int) (-size & (BYTES - 1));
    }

    /** Whether a block, or the start of one, has only zeros, as the end marker does. */
    static boolean isZeros(byte[] block) {
        return Arrays.equals(block, 0, block.length, ZEROS, 0, block.length);
    }

    /** Whether a block has the word that marks the headers of every format since 1988. */
    static boolean hasMagic(byte[] block) {
        return hasMagic(block, 0);
    }

    /** As {@link #hasMagic(byte[])}, for a block that starts at an index of a longer array. */
    static boolean hasMagic(byte[] bytes, int start) {
        int at = start + TarConstants.MAGIC_OFFSET;
        return at + MAGIC.length <= bytes.length && Arrays.equals(bytes, at, at + MAGIC.length, MAGIC, 0, MAGIC.length);
    }

    /** Whether a block is a header with a valid checksum. Some old writers summed the bytes as signed numbers. */
    static boolean isHeader(byte[] block) {
        if (block.length != BYTES) {
            return false;
        }
        long unsigned = 0;
        long signed = 0;
        for (int i = 0; i < BYTES; i++) {
            boolean inChecksum =
                    i >= TarConstants.CHKSUM_OFFSET && i < TarConstants.CHKSUM_OFFSET + TarConstants.CHKSUMLEN;
            byte value = inChecksum ? (byte) ' ' : block[i];
            unsigned += value & 0xFF;
            signed += value;
        }
        long stored = number(block, TarConstants.CHKSUM_OFFSET, TarConstants.CHKSUMLEN)
                .orElse(0);
        return stored != 0 && (stored == unsigned || stored == signed);
    }

    /**
     * A numeric field, or empty if it holds no number. The rules are GNU tar's: one NUL and any blanks may come before the
     * octal digits, and whatever follows the blank or NUL after them is ignored. Large numbers are binary.
     */
    static OptionalLong number(byte[] block, int offset, int length) {
        if (block[offset] == (byte) 0x80 || block[offset] == (byte) 0xFF) {
            try {
                return OptionalLong.of(TarUtils.parseOctalOrBinary(block, offset, length));
            } catch (IllegalArgumentException e) {
                return OptionalLong.empty();
            }
        }
        int end = offset + length;
        int at = block[offset] == 0 ? offset + 1 : offset;
        while (at < end && Character.isWhitespace(block[at])) {
            at++;
        }
        long value = 0;
        for (; at < end && block[at] >= '0' && block[at] <= '7'; at++) {
            value = value * 8 + block[at] - '0';
        }
        return at == end || block[at] == 0 || Character.isWhitespace(block[at])
                ? OptionalLong.of(value)
                : OptionalLong.empty();
    }
}
