package io.balefs.pack.archive;

import static io.balefs.pack.archive.ZipEnd.WRAP;

import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.commons.compress.archivers.zip.ZipFile;

/**
 * Lists a zip's entries, with the places where they really are. {@link ZipEnd} finds the directory, and Commons Compress
 * parses it. This class then corrects the offsets for bytes before the zip, for segments and for overflow.
 */
final class ZipDirectory {
    private static final int LOCAL_SIGNATURE = 0x04034B50;
    private static final int LOCAL_FIXED_BYTES = 30;

    /** A local header with the longest name and the longest extra fields. */
    private static final int MAX_LOCAL_BYTES = LOCAL_FIXED_BYTES + 2 * 0xFFFF;

    /** The first segment of a split zip has a marker of this length before its first member. */
    private static final int SPLIT_MARKER_BYTES = 4;

    private final JoinedFile file;
    private final ArchiveContext context;
    private final List<ZipEntry> entries = new ArrayList<>();
    private boolean overflowed;

    private ZipDirectory(JoinedFile file, ArchiveContext context) {
        this.file = file;
        this.context = context;
    }

    /** Reads the directory of the zip in a file, and those of any zips that were joined before it. */
    static ZipDirectory read(JoinedFile file, ArchiveContext context) throws ArchiveException {
        ZipDirectory directory = new ZipDirectory(file, context);
        directory.readAll();
        directory.entries.sort(Comparator.comparingLong(entry -> entry.offset));
        return directory;
    }

    /** The entries in the order of their data. */
    List<ZipEntry> entries() {
        return entries;
    }

    /** Whether the zip is larger than its 32-bit offsets can say. */
    boolean hasOverflowed() {
        return overflowed;
    }

    private void readAll() throws ArchiveException {
        ZipEnd end = ZipEnd.find(file, file.size());
        if (end == null) {
            throw ZipEnd.countSegments(file) > 0 ? damaged() : lacksDirectory();
        }
        long after = file.size() - end.end();
        boolean startsAsZip = ArchiveKind.of(file.bytesAt(0, TarBlocks.BYTES)) == ArchiveKind.ZIP;
        long start = add(end);
        int zips = 1;
        // In a file that starts as a zip, what comes before this zip must be whole zips too. Otherwise the end that was
        // found belongs to a zip that is stored inside a truncated one.
        for (; startsAsZip && start > SPLIT_MARKER_BYTES && end.shift() % WRAP > 0; zips++) {
            end = ZipEnd.find(file, start);
            if (end == null || !isPadding(end.end(), start)) {
                throw lacksDirectory();
            }
            start = add(end);
        }
        if (zips > 1) {
            context.note(Kind.JOINED, HumanFormat.count(zips) + " zips were joined in it, and all were imported");
        }
        if (!startsAsZip && start > 0) {
            requireNotAMember(start);
            context.noteIgnored(Kind.BYTES_BEFORE, start, "before the start of the zip");
        }
        if (after > 0 && !isPadding(file.size() - after, file.size())) {
            if (ZipEnd.fields(file, file.size() - after, Integer.BYTES).getInt() == LOCAL_SIGNATURE) {
                throw lacksDirectory();
            }
            context.noteIgnored(Kind.BYTES_AFTER, after, "after the end of the zip");
        }
    }

    /** Refuses a zip that directly follows a member's header, because it is only one file of a damaged archive. */
    private void requireNotAMember(long start) throws ArchiveException {
        if (TarBlocks.isHeader(file.bytesAt(start - TarBlocks.BYTES, TarBlocks.BYTES))) {
            throw new ArchiveException(
                    "it is a later part of a tar, or a tar whose start is damaged",
                    "If the tar was cut into parts, give them all; otherwise fetch it again");
        }
        int reach = (int) Math.min(start, MAX_LOCAL_BYTES);
        ByteBuffer before = ZipEnd.fields(file, start - reach, reach);
        for (int at = 0; at + LOCAL_FIXED_BYTES <= reach; at++) {
            if (before.getInt(at) == LOCAL_SIGNATURE && at + localHeaderBytes(before, at) == reach) {
                throw lacksDirectory();
            }
        }
    }

    private static int localHeaderBytes(ByteBuffer bytes, int at) {
        return LOCAL_FIXED_BYTES + bytes.getChar(at + 26) + bytes.getChar(at + 28);
    }

    private boolean isPadding(long from, long to) throws ArchiveException {
        return from <= to && !new PeekableInput(file.stream(from, to - from)).skipZeros();
    }

    private static ArchiveException lacksDirectory() {
        return ArchiveException.truncated("it lacks the directory that a zip ends with");
    }

    private static ArchiveException damaged() {
        return ArchiveException.corrupt("its directory is damaged");
    }

    /** Adds the entries of one zip, and returns where that zip's first member starts. */
    private long add(ZipEnd end) throws ArchiveException {
        if (end.segments() > 1 && end.segments() != file.partCount()) {
            throw new ArchiveException(
                    "it ends a zip that was split into " + HumanFormat.count(end.segments())
                            + " files, and the others are not beside it",
                    "Put NAME.z01 and the rest beside NAME.zip, as separate files, and give NAME.zip");
        }
        List<ZipEntry> added = parse(end);
        boolean wraps = !end.zip64() && end.shift() >= WRAP;
        for (ZipEntry entry : added) {
            entry.offset += wraps ? end.shift() % WRAP : end.shift();
            if (end.segments() > 1) {
                entry.offset += file.startOfPart(entry.segment);
            }
        }
        // Some writers add zip64's end record and still let the entries overflow, so the data seems to end too early.
        long dataEnd = added.stream()
                .mapToLong(entry -> entry.offset + entry.compressedSize)
                .max()
                .orElse(0);
        if (wraps || end.directoryStart() - dataEnd >= WRAP) {
            unwrap(added, end.directoryStart());
        }
        long start = added.stream().mapToLong(entry -> entry.offset).min().orElse(end.directoryStart());
        if (start < 0) {
            throw new ArchiveException(
                    "it is the end of a zip whose first " + HumanFormat.count(-start, "byte is", "bytes are")
                            + " missing",
                    "If the zip was cut into parts, give them all; otherwise fetch it again");
        }
        entries.addAll(added);
        return start;
    }

    private List<ZipEntry> parse(ZipEnd end) throws ArchiveException {
        List<ZipEntry> parsed = new ArrayList<>();
        try (ZipFile zip = ZipFile.builder()
                .setSeekableByteChannel(end.repaired(file))
                .setIgnoreLocalFileHeader(true)
                .setUseUnicodeExtraFields(false)
                .get()) {
            zip.getEntries().asIterator().forEachRemaining(entry -> parsed.add(new ZipEntry(entry)));
        } catch (IOException | RuntimeException e) {
            throw e.getCause() instanceof ArchiveException unreadable ? unreadable : damaged();
        }
        if (end.segments() > 1
                && parsed.stream().anyMatch(entry -> entry.segment < 0 || entry.segment >= end.segments())) {
            throw damaged();
        }
        // The library takes a damaged entry for the end of the directory, so the entries are counted. Without zip64,
        // writers let the count overflow or stop it at its largest value.
        boolean countFits = end.zip64()
                ? parsed.size() == end.entries()
                : parsed.size() % 0x10000 == end.entries() || (end.entries() == 0xFFFF && parsed.size() > 0xFFFF);
        if (!countFits) {
            throw damaged();
        }
        return parsed;
    }

    /**
     * Restores the offsets and compressed sizes of a zip that has only their low 32 bits. Each member is at the first
     * possible place after the one before it, and reaches to the next.
     */
    private void unwrap(List<ZipEntry> added, long directoryStart) throws ArchiveException {
        long earliest = 0;
        for (ZipEntry entry : added) {
            while (entry.offset < directoryStart && (entry.offset < earliest || !hasLocalHeader(entry))) {
                entry.offset += WRAP;
            }
            if (entry.offset >= directoryStart) {
                throw ArchiveException.unsupported(
                        "it is larger than 4 GiB without zip64, and its directory does not lead to " + entry.name,
                        "cat FILE | bsdtar -xf -");
            }
            earliest = entry.offset + LOCAL_FIXED_BYTES + entry.compressedSize;
        }
        for (int i = 0; i < added.size(); i++) {
            ZipEntry entry = added.get(i);
            long next = i + 1 < added.size() ? added.get(i + 1).offset : directoryStart;
            entry.compressedSize += (next - entry.offset - entry.compressedSize) / WRAP * WRAP;
        }
        overflowed = true;
        context.note(
                Kind.WRAPPED_OFFSETS,
                "the zip is larger than 4 GiB without zip64, so its offsets had overflowed. They were restored, and every"
                        + " member passed its checksum");
    }

    private boolean hasLocalHeader(ZipEntry entry) throws ArchiveException {
        return ZipEnd.fields(file, entry.offset, Integer.BYTES).getInt() == LOCAL_SIGNATURE;
    }

    /** Where an entry's data starts, after its local header. */
    long dataStart(ZipEntry entry) throws ArchiveException {
        ByteBuffer header = ZipEnd.fields(file, entry.offset, LOCAL_FIXED_BYTES);
        if (header.getInt(0) != LOCAL_SIGNATURE) {
            throw ArchiveException.corrupt(entry.name + " is not where the directory says");
        }
        return entry.offset + localHeaderBytes(header, 0);
    }
}
