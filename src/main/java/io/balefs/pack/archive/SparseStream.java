package io.balefs.pack.archive;

import io.balefs.sys.BlockInput;
import io.balefs.sys.ByteStrings;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.Map;

/** A sparse member of a pax tar with its holes filled in. Commons Compress cannot read one of 2 GiB or more. */
final class SparseStream extends BlockInput {
    /**
     * The prefix of GNU's sparse pax records after {@code TarHeaderFilter} has renamed them to hide them from the
     * library.
     */
    static final String KEY = "GNU_sparse.";

    private static final int MAX_NUMBERS = 1 << 20;

    private final InputStream stored;

    /** The offset and the length of each piece of data that is still to come, in turn. */
    private final Deque<Long> map = new ArrayDeque<>();

    private long position;
    private long dataStart;
    private long dataEnd;

    /**
     * GNU's sparse formats 0.0 and 0.1 have the map in the pax records. Format 1.0 has it in whole blocks before the
     * data.
     */
    SparseStream(InputStream stored, Map<String, String> records) throws IOException {
        this.stored = stored;
        String listed = records.get(KEY + "map");
        if (listed != null) {
            ByteStrings.split(listed, ',').forEach(number -> map.add(Long.valueOf(number)));
            return;
        }
        long count = 2 * readNumber();
        if (count < 0 || count > MAX_NUMBERS) {
            throw new ArchiveException(
                    "a sparse member is beyond the limit of " + HumanFormat.count(MAX_NUMBERS / 2) + " pieces");
        }
        while (map.size() < count) {
            map.add(readNumber());
        }
        stored.skipNBytes(-position & (TarBlocks.BYTES - 1));
        position = 0;
    }

    private long readNumber() throws IOException {
        StringBuilder digits = new StringBuilder();
        for (int next; digits.length() < 20 && (next = stored.read()) != '\n'; ) {
            digits.append((char) next);
        }
        position += digits.length() + 1;
        return Long.parseLong(digits.toString());
    }

    /** After the last piece there are zeros without end; the caller knows the size. */
    @Override
    public int read(byte[] into, int at, int length) throws IOException {
        while (position == dataEnd) {
            dataStart = map.isEmpty() ? Long.MAX_VALUE : map.remove();
            dataEnd = dataStart == Long.MAX_VALUE ? dataStart : dataStart + map.remove();
            if (dataStart < position || dataEnd < dataStart) {
                throw new ArchiveException("it is corrupt: the pieces of a sparse member overlap");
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
