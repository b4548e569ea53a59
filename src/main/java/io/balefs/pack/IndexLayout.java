package io.balefs.pack;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.zip.CRC32C;

/**
 * The layout of the index file: a header, blocks of entries, then pages of fences. A <em>fence</em> holds the first key
 * of one block and says where the block is, so that a lookup can find its block by bisection. The header, each block
 * and each page is a <em>section</em>. A section ends in a CRC-32C of the pack's generation, its own offset and its
 * bytes, so a section from another pack or another place in the file does not pass. Numbers are little-endian.
 *
 * <pre>
 * Header  0 "BALEIDX\n"   8 u32 format   12 u32 entries   16 u64 offset of the first page   24 u32 CRC
 * Block   32 entries (fewer in the last), their names, u32 CRC
 * Page    128 fences (fewer in the last), u32 CRC
 * Fence   0 u64 hash and 8 u32 directory of the block's first entry   12 u32 block length   16 u64 block offset
 * </pre>
 */
public final class IndexLayout {
    public static final long MAGIC = 0x0A58_4449_454C_4142L;
    public static final int FORMAT = 1;
    public static final int CRC_BYTES = 4;
    public static final int HEADER_BYTES = 24 + CRC_BYTES;
    public static final int BLOCK_ENTRIES = 32;
    static final int MAX_BLOCK_BYTES =
            BLOCK_ENTRIES * (PackEntry.BYTES + Name.MAX_BYTES + PackEntry.MAX_TARGET_BYTES) + CRC_BYTES;
    public static final int FENCE_BYTES = 24;
    static final int PAGE_FENCES = 128;
    public static final int PAGE_BYTES = PAGE_FENCES * FENCE_BYTES + CRC_BYTES;
    public static final int MAX_ENTRIES = 2_000_000_000;

    private IndexLayout() {}

    public static ByteBuffer buffer(int length) {
        return ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
    }

    /** The checksum of a section, leaving out its last four bytes. */
    public static int checksum(String generation, long offset, byte[] section) {
        CRC32C crc = new CRC32C();
        crc.update(generation.getBytes(US_ASCII));
        crc.update(buffer(Long.BYTES).putLong(offset).array());
        crc.update(section, 0, section.length - CRC_BYTES);
        return (int) crc.getValue();
    }
}
