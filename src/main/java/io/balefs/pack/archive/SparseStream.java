package io.balefs.pack.archive;

import io.balefs.sys.BlockInput;
import io.balefs.sys.ByteStrings;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * A sparse member of a tar with its holes filled in. A map lists the pieces of data that are stored. GNU's old format has
 * the map in the header and in extra blocks after it, its pax formats 0.0 and 0.1 have it in pax records, and format 1.0
 * has it in whole blocks before the data.
 */
final class SparseStream extends BlockInput {
    private static final int MAX_NUMBERS = 1 << 20;

    private static final int NUMBER_BYTES = 12;
    private static final int HEADER_MAP_FIELD = 386;
    private static final int HEADER_PIECES = 4;
    private static final int EXTRA_BLOCK_PIECES = 21;
    private static final int REAL_SIZE_FIELD = 483;

    private final InputStream stored;
    private final long size;

    /** The offset and the length of each piece of data that is still to come, in turn. */
    private final Deque<Long> map = new ArrayDeque<>();

    private long position;
    private long dataStart;
    private long dataEnd;

    private SparseStream(InputStream stored, OptionalLong size) throws ArchiveException {
        this.stored = stored;
        this.size = TarHeader.requireSize(size);
    }

    /**
     * Reads a member's map, or returns null if the member is not sparse. {@code stored} is the bytes that the header's
     * size field counts, and has not been read from yet.
     */
    static @Nullable SparseStream open(TarHeader header, PeekableInput tar, InputStream stored) throws IOException {
        if (header.typeFlag() == 'S') {
            SparseStream sparse =
                    new SparseStream(stored, TarBlocks.number(header.block(), REAL_SIZE_FIELD, NUMBER_BYTES));
            for (boolean more = sparse.addPieces(header.block(), HEADER_MAP_FIELD, HEADER_PIECES); more; ) {
                more = sparse.addPieces(tar.take(TarBlocks.BYTES), 0, EXTRA_BLOCK_PIECES);
            }
            return sparse;
        }
        PaxRecords pax = header.pax();
        String size = pax.get(PaxRecords.SPARSE + "realsize", pax.get(PaxRecords.SPARSE + "size", ""));
        if (size.isEmpty()) {
            return null;
        }
        SparseStream sparse = new SparseStream(stored, TarHeader.decimal(size));
        String listed = pax.get(PaxRecords.SPARSE + "map");
        if (listed == null) {
            sparse.readMapBeforeData();
            return sparse;
        }
        for (String number : ByteStrings.split(listed, ',')) {
            sparse.add(TarHeader.decimal(number));
        }
        return sparse;
    }

    /** The size with the holes. */
    long size() {
        return size;
    }

    /** Adds the pieces in a block of GNU's old format, and returns whether another such block follows. */
    private boolean addPieces(byte[] block, int start, int count) throws ArchiveException {
        if (block.length < TarBlocks.BYTES) {
            throw ArchiveException.truncated("it ends inside a header");
        }
        int end = start + 2 * count * NUMBER_BYTES;
        for (int at = start; at < end && block[at + NUMBER_BYTES] != 0; at += 2 * NUMBER_BYTES) {
            add(TarBlocks.number(block, at, NUMBER_BYTES));
            add(TarBlocks.number(block, at + NUMBER_BYTES, NUMBER_BYTES));
        }
        return block[end] != 0;
    }

    private void readMapBeforeData() throws IOException {
        for (long left = 2 * TarHeader.requireSize(readLine()); left > 0; left--) {
            add(readLine());
        }
        stored.readNBytes(TarBlocks.padding(position));
        position = 0;
    }

    private OptionalLong readLine() throws IOException {
        StringBuilder digits = new StringBuilder();
        for (int next; digits.length() < 20 && (next = stored.read()) != '\n'; ) {
            digits.append((char) next);
        }
        position += digits.length() + 1;
        return TarHeader.decimal(digits.toString());
    }

    private void add(OptionalLong number) throws ArchiveException {
        if (map.size() == MAX_NUMBERS) {
            throw ArchiveException.unsupported(
                    "a sparse member is beyond the limit of " + HumanFormat.count(MAX_NUMBERS / 2) + " pieces", "tar");
        }
        map.add(TarHeader.requireSize(number));
    }

    /** After the last piece there are zeros without end; the caller knows the size. */
    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        while (position == dataEnd) {
            dataStart = map.size() < 2 ? Long.MAX_VALUE : map.remove();
            dataEnd = dataStart == Long.MAX_VALUE ? dataStart : dataStart + map.remove();
            if (dataStart < position || dataEnd < dataStart) {
                throw ArchiveException.corrupt("the pieces of a sparse member overlap");
            }
        }
        boolean hole = position < dataStart;
        int count = (int) Math.min(length, (hole ? dataStart : dataEnd) - position);
        if (hole) {
            Arrays.fill(into, at, at + count, (byte) 0);
        } else {
            count = stored.read(into, at, count);
        }
        position += Math.max(0, count);
        return count;
    }
}
