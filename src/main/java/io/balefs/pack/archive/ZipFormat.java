package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.sys.ByteStrings;
import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.function.LongConsumer;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.Inflater;
import java.util.zip.InflaterInputStream;
import org.apache.commons.compress.archivers.zip.ZipArchiveInputStream;
import org.apache.commons.compress.archivers.zip.ZipMethod;
import org.apache.commons.compress.compressors.deflate64.Deflate64CompressorInputStream;
import org.tukaani.xz.LZMAInputStream;

/**
 * Reads a zip by its directory, as unzip does. The directory is held in memory. Each member's decoder is opened here,
 * because Commons Compress's ZipFile reads a member only at the offset that the directory states, and has no LZMA.
 */
final class ZipFormat implements ArchiveFormat {
    private static final int INFLATER_BUFFER_BYTES = 8 << 10;

    /** Deflate shrinks data by 1,032 times at most, so a member that is smaller than this cannot expand to 4 GiB. */
    private static final long MIN_OVERFLOWING_BYTES = ZipEnd.WRAP / 1032;

    private final JoinedFile file;
    private final ArchiveContext context;
    private final LongConsumer progress;
    private long offset;

    ZipFormat(JoinedFile file, ArchiveContext context, LongConsumer progress) {
        this.file = file;
        this.context = context;
        this.progress = progress;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(MemberVisitor visitor) throws IOException {
        offset = file.size(); // the directory is at the end
        ZipDirectory directory = ZipDirectory.read(file, context);
        for (ZipEntry entry : directory.entries()) {
            offset = entry.offset;
            progress.accept(offset);
            if (entry.encrypted) {
                throw ArchiveException.unsupported(entry.name + " is encrypted", "its password");
            }
            if (entry.hadBackslashes) {
                context.note(Kind.BACKSLASHES, "the backslashes in the name of " + entry.name + " became slashes");
            }
            if (entry.hadParentSteps) {
                context.note(Kind.PARENT_STEPS, "../ was dropped from the name of " + entry.name);
            }
            long dataStart = directory.dataStart(entry);
            if (mayHaveOverflowedSize(entry, directory)) {
                restoreSize(entry, dataStart);
            }
            // Entries may share their data, and then even empty ones could be made without limit.
            context.limit().charge(TarBlocks.BYTES);
            context.limit().charge(entry.size);
            readMember(entry, dataStart, visitor);
        }
    }

    private void readMember(ZipEntry entry, long dataStart, MemberVisitor visitor) throws IOException {
        try (CheckedInputStream in = new CheckedInputStream(open(entry, dataStart), new CRC32())) {
            MemberStream data = new MemberStream(in, entry.size, () -> failsChecksum(entry));
            String link = entry.isSymlink() ? ByteStrings.decode(data.readNBytes(ArchiveMember.MAX_TARGET_BYTES)) : "";
            data.passTo(visitor, entry.describe(link));
            if (ArchiveException.translateFailures(in::read) >= 0) {
                throw entry.usesZip64 || entry.compressedSize < MIN_OVERFLOWING_BYTES
                        ? failsChecksum(entry)
                        : ArchiveException.unsupported(
                                entry.name + " is longer than the directory says, as a member above 4 GiB is in a zip"
                                        + " without zip64",
                                "unzip");
            }
            if (in.getChecksum().getValue() != entry.checksum) {
                throw failsChecksum(entry);
            }
        }
    }

    private static ArchiveException failsChecksum(ZipEntry entry) {
        return ArchiveException.corrupt(entry.name + " fails its checksum");
    }

    /** Finding a member's true size means decompressing it twice, so that is done only on a sign of overflow. */
    private static boolean mayHaveOverflowedSize(ZipEntry entry, ZipDirectory directory) {
        return !entry.usesZip64
                && entry.compressedSize >= MIN_OVERFLOWING_BYTES
                && (directory.hasOverflowed()
                        || entry.hasOldUnixField
                        || entry.compressedSize > entry.size * 101 / 100);
    }

    private void restoreSize(ZipEntry entry, long dataStart) throws IOException {
        long size = entry.compressedSize;
        if (entry.method == ZipMethod.DEFLATED.getCode()) {
            try (InputStream in = open(entry, dataStart)) {
                size = ArchiveException.translateFailures(() -> in.transferTo(OutputStream.nullOutputStream()));
            }
        }
        if (size % ZipEnd.WRAP == entry.size) {
            entry.size = size;
        }
    }

    private InputStream open(ZipEntry entry, long dataStart) throws ArchiveException {
        InputStream stored = file.stream(dataStart, entry.compressedSize);
        ZipMethod method = entry.compressedSize == 0 ? ZipMethod.STORED : ZipMethod.getMethodByCode(entry.method);
        if (method == null) {
            throw unknownMethod(entry, "compression method " + entry.method);
        }
        return ArchiveException.translateFailures(() -> switch (method) {
            case STORED -> stored;
            case DEFLATED -> inflate(stored);
            case ENHANCED_DEFLATED -> new Deflate64CompressorInputStream(new BufferedInputStream(stored));
            case BZIP2, XZ, ZSTD, ZSTD_DEPRECATED -> new Decompressor(new PeekableInput(stored), ExpansionLimit.none());
            case LZMA -> decodeLzma(new PeekableInput(stored), entry);
            case UNSHRINKING, IMPLODING -> {
                // The library offers these two methods of the 1980s only through its own readers.
                ZipArchiveInputStream old = new ZipArchiveInputStream(file.stream(entry.offset, file.size()));
                old.getNextEntry();
                yield old;
            }
            default -> throw unknownMethod(entry, "the compression method " + method);
        });
    }

    private static ArchiveException unknownMethod(ZipEntry entry, String method) {
        return ArchiveException.unsupported(entry.name + " uses " + method + ", which balefs cannot read", "7z");
    }

    private static InputStream inflate(InputStream stored) {
        return new InflaterInputStream(stored, new Inflater(true), INFLATER_BUFFER_BYTES) {
            @Override
            public void close() {
                inf.end();
            }
        };
    }

    /** Before the LZMA data are a version and a length of two bytes each, the properties, and the dictionary's size. */
    private static InputStream decodeLzma(PeekableInput stored, ZipEntry entry) throws IOException {
        stored.skipNBytes(4);
        byte properties = (byte) stored.readLittleEndian(1);
        long dictionaryBytes = Math.min(stored.readLittleEndian(4), entry.size);
        if (dictionaryBytes > Math.min(LZMAInputStream.DICT_SIZE_MAX, Compression.MAX_MEMORY_KIB * 1024L)) {
            throw ArchiveException.unsupported(entry.name + " has a dictionary that is beyond balefs's limit", "7z");
        }
        LZMAInputStream data = new LZMAInputStream(stored, entry.size, properties, (int) dictionaryBytes);
        data.enableRelaxedEndCondition(); // writers may add an end marker although the size is known
        return data;
    }
}
