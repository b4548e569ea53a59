package io.balefs.pack.archive;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.SeekableByteChannel;
import org.jspecify.annotations.Nullable;

/**
 * The records at the end of a zip, which say where its directory is. A split zip is several files, its
 * <em>segments</em>, and each of its offsets counts from the start of one of them.
 *
 * <p>Commons Compress is not left to find these records. It looks only in the last 64 KiB, takes any signature there for
 * the record, and misses the directory when bytes come before a zip64 or when the directory's offset has overflowed.
 *
 * <pre>
 * end record:    0 signature   4 this segment   6 directory's segment  10 entries  12 directory's size  16 its offset
 *               20 comment's length
 * zip64 record:  0 signature  16 this segment  20 directory's segment  32 entries  40 directory's size  48 its offset
 * zip64 locator: 0 signature   8 the zip64 record's offset  16 segments. It lies between the zip64 record and the end record
 * </pre>
 *
 * @param directoryStart where the directory really is in the file
 * @param shift how much later that is than the zip says, because of bytes before the zip or offsets that overflowed
 * @param entries the number of entries; without zip64, only its low 16 bits
 * @param end where the zip ends, after its comment
 */
record ZipEnd(
        long directoryStart, long directoryBytes, long shift, long entries, boolean zip64, int segments, long end) {
    /** Where the numbers of a zip without zip64 overflow. */
    static final long WRAP = 1L << 32;

    private static final int DIRECTORY_SIGNATURE = 0x02014B50;
    private static final int DIRECTORY_ENTRY_BYTES = 46;
    private static final int SIGNATURE = 0x06054B50;
    private static final int ZIP64_SIGNATURE = 0x06064B50;
    private static final int LOCATOR_SIGNATURE = 0x07064B50;
    private static final int RECORD_BYTES = 22;
    private static final int ZIP64_RECORD_BYTES = 56;
    private static final int LOCATOR_BYTES = 20;

    /** How far back the end record is looked for: past the longest comment, and past padding to a whole MiB. */
    private static final int SEARCH_BYTES = (1 << 20) + (65 << 10);

    /** Decides whether the bytes at an offset, which have the signature, are an end record. */
    private interface Parser<T> {
        @Nullable
        T parse(long offset, ByteBuffer record) throws ArchiveException;
    }

    /** The little-endian fields at an offset of a file. They are zeros where the file has ended. */
    static ByteBuffer fields(JoinedFile file, long offset, int length) throws ArchiveException {
        return ByteBuffer.allocate(length)
                .order(ByteOrder.LITTLE_ENDIAN)
                .put(file.bytesAt(offset, length))
                .clear();
    }

    /** The zip as Commons Compress should see it: in one file, and ending with records that lead to its real directory. */
    SeekableByteChannel repaired(JoinedFile file) {
        // The library refuses a member that is said to lie after the directory, so missing first bytes are made up for.
        long start = Math.min(0, shift);
        long directoryEnd = directoryStart + directoryBytes;
        ByteBuffer records = ByteBuffer.allocate(ZIP64_RECORD_BYTES + LOCATOR_BYTES + RECORD_BYTES)
                .order(ByteOrder.LITTLE_ENDIAN)
                .putInt(0, ZIP64_SIGNATURE)
                .putLong(48, directoryStart - start)
                .putInt(ZIP64_RECORD_BYTES, LOCATOR_SIGNATURE)
                .putLong(ZIP64_RECORD_BYTES + 8, directoryEnd - start)
                .putInt(ZIP64_RECORD_BYTES + LOCATOR_BYTES, SIGNATURE);
        return new FileChannelView(file, start, directoryEnd, records.array());
    }

    /** The end of the last zip in the first {@code limit} bytes of a file, or null. */
    static @Nullable ZipEnd find(JoinedFile file, long limit) throws ArchiveException {
        return search(file, limit, (offset, record) -> parse(file, offset, record));
    }

    /** Whether a zip ends exactly at an offset. */
    static boolean endsAt(JoinedFile file, long offset) throws ArchiveException {
        ZipEnd found = find(file, offset);
        return found != null && found.end == offset;
    }

    /** How many segments the zip has that this file is the last segment of; 0 if the file does not end as a zip does. */
    static int countSegments(JoinedFile file) throws ArchiveException {
        Integer count = search(file, file.size(), (offset, record) -> {
            ByteBuffer locator = fields(file, offset - LOCATOR_BYTES, LOCATOR_BYTES);
            if (offset + RECORD_BYTES + record.getChar(20) != file.size()) {
                return null;
            }
            return locator.getInt(0) == LOCATOR_SIGNATURE ? locator.getInt(16) : record.getChar(4) + 1;
        });
        return count == null ? 0 : count;
    }

    private static <T> @Nullable T search(JoinedFile file, long limit, Parser<T> parser) throws ArchiveException {
        // Nearly every zip ends with its end record, so a short search comes first.
        for (int reach : new int[] {RECORD_BYTES, SEARCH_BYTES}) {
            long start = Math.max(0, limit - reach);
            ByteBuffer tail = fields(file, start, (int) (limit - start));
            for (int at = tail.limit() - RECORD_BYTES; at >= 0; at--) {
                T found = tail.getInt(at) == SIGNATURE
                        ? parser.parse(start + at, tail.slice(at, RECORD_BYTES).order(ByteOrder.LITTLE_ENDIAN))
                        : null;
                if (found != null) {
                    return found;
                }
            }
        }
        return null;
    }

    /** Returns null if no directory is where the record says, as when a comment only happens to hold the signature. */
    private static @Nullable ZipEnd parse(JoinedFile file, long offset, ByteBuffer record) throws ArchiveException {
        long zip64Start = findZip64Record(file, offset);
        boolean zip64 = zip64Start >= 0;
        ByteBuffer wide = fields(file, zip64Start, ZIP64_RECORD_BYTES);
        int segments = 1 + (zip64 ? wide.getInt(16) : record.getChar(4));
        int segment = zip64 ? wide.getInt(20) : record.getChar(6);
        long entries = zip64 ? wide.getLong(32) : record.getChar(10);
        long bytes = zip64 ? wide.getLong(40) : Integer.toUnsignedLong(record.getInt(12));
        long stated = zip64 ? wide.getLong(48) : Integer.toUnsignedLong(record.getInt(16));
        long end = offset + RECORD_BYTES + record.getChar(20);
        if (segments != file.partCount() && startsWithFirstMember(file, stated)) {
            segments = 1; // the zip is whole, and its writer was careless with the numbers
        }
        if (segments > 1 && segments != file.partCount()) {
            // The directory may be in a segment that is not there. The reader refuses this zip with that reason.
            return end == file.size() ? new ZipEnd(0, 0, 0, entries, zip64, segments, end) : null;
        }
        if (segments > 1 && segment >= 0 && segment < segments) {
            stated += file.startOfPart(segment);
        }
        // The directory ends where these records start, unless the writer put something between them.
        for (long start : new long[] {(zip64 ? zip64Start : offset) - bytes, stated}) {
            boolean found = bytes == 0
                    ? entries == 0 && start == 0
                    : fields(file, start, Integer.BYTES).getInt() == DIRECTORY_SIGNATURE;
            if (found && bytes >= 0) {
                // A writer without zip64 may stop the offset at its largest value, instead of letting it overflow.
                long shift = !zip64 && stated == WRAP - 1 && start > stated ? WRAP : start - stated;
                return new ZipEnd(start, bytes, shift, entries, zip64, segments, end);
            }
        }
        return null;
    }

    /** Where the zip64 record of an end record is, or -1. Its locator's offset is wrong if bytes come before the zip. */
    private static long findZip64Record(JoinedFile file, long endRecord) throws ArchiveException {
        ByteBuffer locator = fields(file, endRecord - LOCATOR_BYTES, LOCATOR_BYTES);
        if (locator.getInt(0) == LOCATOR_SIGNATURE) {
            for (long start : new long[] {endRecord - LOCATOR_BYTES - ZIP64_RECORD_BYTES, locator.getLong(8)}) {
                if (fields(file, start, Integer.BYTES).getInt() == ZIP64_SIGNATURE) {
                    return start;
                }
            }
        }
        return -1;
    }

    /** Whether a directory is at this offset, and has its first member at byte 0. A split zip has a marker there. */
    private static boolean startsWithFirstMember(JoinedFile file, long directory) throws ArchiveException {
        ByteBuffer entry = fields(file, directory, DIRECTORY_ENTRY_BYTES);
        return entry.getInt(0) == DIRECTORY_SIGNATURE && entry.getInt(42) == 0;
    }
}
