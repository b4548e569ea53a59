package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Instant;
import java.util.Collections;
import java.util.List;
import java.util.function.LongConsumer;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipFile;

/** Reads zip and zip64 by the central directory, as unzip does. The central directory is held in memory. */
final class ZipFormat implements ArchiveFormat {
    private static final int MAX_TARGET_BYTES = 4096;

    private final Fd file;
    private final LongConsumer progress;
    private long offset;

    ZipFormat(Fd file, LongConsumer progress) {
        this.file = file;
        this.progress = progress;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(MemberVisitor visitor) throws IOException {
        offset = file.stat().size(); // the directory is at the end
        try (ZipFile zip = ArchiveException.translateFailures(
                () -> ZipFile.builder().setPath(Path.of(file.procPath())).get())) {
            List<ZipArchiveEntry> entries = Collections.list(zip.getEntriesInPhysicalOrder());
            checkDirectoryIsWhole(entries.size());
            for (ZipArchiveEntry entry : entries) {
                offset = entry.getLocalHeaderOffset();
                progress.accept(offset);
                if (entry.getGeneralPurposeBit().usesEncryption()) {
                    throw new ArchiveException(
                            nameOf(entry) + " is encrypted. Extract the zip with its password, and pack the result.");
                }
                if (!zip.canReadEntryData(entry)) {
                    throw new ArchiveException(nameOf(entry) + " uses compression method " + entry.getMethod()
                            + ", which balefs cannot read");
                }
                try (CheckedInputStream in = new CheckedInputStream(
                        ArchiveException.translateFailures(() -> zip.getInputStream(entry)), new CRC32())) {
                    MemberStream data = new MemberStream(in, entry.getSize());
                    visitor.visit(
                            describe(
                                    entry,
                                    entry.isUnixSymlink() ? ByteStrings.decode(data.readNBytes(MAX_TARGET_BYTES)) : ""),
                            data);
                    data.drain();
                    if (ArchiveException.translateFailures(in::read) >= 0
                            || in.getChecksum().getValue() != entry.getCrc()) {
                        throw new ArchiveException("it is corrupt: " + nameOf(entry) + " fails its checksum");
                    }
                }
            }
        }
    }

    /**
     * Commons Compress takes a damaged entry of the central directory for its end, so its count is compared with the
     * JDK's.
     */
    private void checkDirectoryIsWhole(int found) throws ArchiveException {
        try (java.util.zip.ZipFile counted = new java.util.zip.ZipFile(new File(file.procPath()), ISO_8859_1)) {
            if (counted.size() != found) {
                throw new ArchiveException("it is corrupt: its directory is damaged");
            }
        } catch (IOException e) {
            // The JDK also refuses members that it cannot decrypt or decompress. Those are reported when they are read.
            if (!String.valueOf(e.getMessage()).matches(".*(encrypted|compression method|entry name).*")) {
                throw ArchiveException.of(e);
            }
        }
    }

    private static String nameOf(ZipArchiveEntry entry) {
        String name = entry.getNameSource() == ZipArchiveEntry.NameSource.UNICODE_EXTRA_FIELD
                ? entry.getName()
                : ByteStrings.decode(entry.getRawName());
        return entry.getPlatform() == ZipArchiveEntry.PLATFORM_FAT && !name.contains("/")
                ? name.replace('\\', '/')
                : name;
    }

    private static ArchiveMember describe(ZipArchiveEntry entry, String link) {
        String name = nameOf(entry);
        int type = name.endsWith("/")
                ? Attributes.DIRECTORY
                : entry.isUnixSymlink() ? Attributes.SYMLINK : Attributes.REGULAR;
        int permissions =
                entry.getUnixMode() != 0 ? entry.getUnixMode() & 0777 : type == Attributes.DIRECTORY ? 0755 : 0644;
        return new ArchiveMember(
                name,
                type | permissions,
                ArchiveMember.NO_OWNER,
                ArchiveMember.NO_OWNER,
                0,
                type == Attributes.REGULAR ? entry.getSize() : 0,
                Instant.ofEpochMilli(entry.getTime()),
                link,
                false,
                ArchiveMember.NOT_CONTIGUOUS);
    }
}
