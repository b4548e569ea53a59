package io.balefs.pack.archive;

import io.balefs.pack.archive.ArchiveNotes.Kind;
import io.balefs.sys.Attributes;
import io.balefs.sys.BlockInput;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.function.LongConsumer;
import java.util.zip.CRC32;
import org.apache.commons.compress.MemoryLimitException;
import org.apache.commons.compress.PasswordRequiredException;
import org.apache.commons.compress.archivers.sevenz.SevenZArchiveEntry;
import org.apache.commons.compress.archivers.sevenz.SevenZFile;

/**
 * Reads a 7z archive with Commons Compress. Its directory is at its end, and is held in memory. The archive starts with
 * this header:
 *
 * <pre>
 * 0 signature   8 CRC-32 of the rest   12 directory's offset after this header   20 its size   28 its CRC-32
 * </pre>
 */
final class SevenZipFormat implements ArchiveFormat {
    private static final int HEADER_BYTES = 32;

    /** How long the program at the start of a self-extracting archive may be. */
    private static final int MAX_STUB_BYTES = 1 << 20;

    /** The bit of an entry's Windows attributes which says that their upper half is a Unix mode. */
    private static final int HAS_UNIX_MODE = 0x8000;

    private final JoinedFile file;
    private final ArchiveContext context;
    private final LongConsumer progress;
    private long offset;

    SevenZipFormat(JoinedFile file, ArchiveContext context, LongConsumer progress) {
        this.file = file;
        this.context = context;
        this.progress = progress;
    }

    /** Where the header of a 7z archive is in a file, or -1. */
    static long findStart(JoinedFile file) throws ArchiveException {
        ByteBuffer start = ZipEnd.fields(file, 0, (int) Math.min(file.size(), MAX_STUB_BYTES));
        byte[] signature = new byte[6];
        for (int at = 0; at + HEADER_BYTES <= start.limit(); at++) {
            start.get(at, signature);
            if (SevenZFile.matches(signature, signature.length)) {
                CRC32 crc = new CRC32();
                crc.update(start.slice(at + 12, HEADER_BYTES - 12));
                if ((int) crc.getValue() == start.getInt(at + 8)) {
                    return at;
                }
            }
        }
        return -1;
    }

    @Override
    public long offset() {
        return offset;
    }

    @Override
    public void read(MemberVisitor visitor) throws IOException {
        FileChannelView channel = new FileChannelView(file, checkExtent());
        try (SevenZFile archive = explained(() -> SevenZFile.builder()
                .setSeekableByteChannel(channel)
                .setMaxMemoryLimitKiB(
                        (int) Math.min(Integer.MAX_VALUE, Runtime.getRuntime().maxMemory() / 2 / 1024))
                .get())) {
            InputStream contents = new BlockInput() {
                @Override
                public int read(byte[] into, int at, int length) throws ArchiveException {
                    int count = explained(() -> archive.read(into, at, length));
                    offset = channel.position();
                    progress.accept(offset);
                    return count;
                }
            };
            for (SevenZArchiveEntry entry : archive.getEntries()) {
                explained(archive::getNextEntry);
                if (!entry.isAntiItem()) { // such an entry records a deletion in an incremental backup
                    readMember(entry, contents, visitor);
                }
            }
        }
    }

    /** Checks that the file holds the whole archive, and returns where the archive starts. */
    private long checkExtent() throws ArchiveException {
        long start = findStart(file);
        if (start < 0 || (start > 0 && ArchiveKind.of(file.bytesAt(0, TarBlocks.BYTES)) == ArchiveKind.SEVEN_ZIP)) {
            throw file.size() < HEADER_BYTES
                    ? ArchiveException.truncated("it ends inside a header")
                    : ArchiveException.corrupt("its first header fails its checksum");
        }
        ByteBuffer header = ZipEnd.fields(file, start, HEADER_BYTES);
        long end = start + HEADER_BYTES + header.getLong(12) + header.getLong(20);
        if (end > file.size()) {
            offset = file.size();
            throw ArchiveException.truncated("it lacks the directory that a 7z ends with");
        }
        if (start > 0) {
            context.noteIgnored(Kind.BYTES_BEFORE, start, "before the start of the 7z");
        }
        if (new PeekableInput(file.stream(end, file.size() - end)).skipZeros()) {
            context.noteIgnored(Kind.BYTES_AFTER, file.size() - end, "after the end of the 7z");
        }
        return start;
    }

    private void readMember(SevenZArchiveEntry entry, InputStream contents, MemberVisitor visitor) throws IOException {
        // Data that 7z read from a pipe has no name, and is extracted under the archive's own.
        String name = entry.getName() == null || entry.getName().isEmpty() ? context.contentName() : entry.getName();
        int attributes = entry.getHasWindowsAttributes() ? entry.getWindowsAttributes() : 0;
        int unixMode = (attributes & HAS_UNIX_MODE) != 0 ? attributes >>> 16 : 0;
        int type = entry.isDirectory()
                ? Attributes.DIRECTORY
                : (unixMode & Attributes.TYPE_MASK) == Attributes.SYMLINK ? Attributes.SYMLINK : Attributes.REGULAR;
        int permissions = unixMode != 0 ? unixMode & 0777 : entry.isDirectory() ? 0755 : 0644;
        Instant mtime =
                entry.getHasLastModifiedDate() ? entry.getLastModifiedTime().toInstant() : Instant.now();
        context.limit().charge(TarBlocks.BYTES);
        context.limit().charge(entry.getSize());
        MemberStream data =
                new MemberStream(contents, entry.getSize(), () -> ArchiveException.corrupt(name + " ends too soon"));
        String link =
                type == Attributes.SYMLINK ? ByteStrings.decode(data.readNBytes(ArchiveMember.MAX_TARGET_BYTES)) : "";
        data.passTo(visitor, ArchiveMember.unowned(name, type | permissions, entry.getSize(), mtime, link));
    }

    /** Runs one of the library's reads, and tells what it cannot do from what is wrong with the archive. */
    private static <T> T explained(IoSupplier<T> reading) throws ArchiveException {
        try {
            return reading.run();
        } catch (PasswordRequiredException e) {
            throw ArchiveException.unsupported("it is encrypted", "its password");
        } catch (MemoryLimitException e) {
            throw ArchiveException.unsupported("reading it needs more than a quarter of this machine's memory", "7z");
        } catch (IOException | RuntimeException e) {
            // The library has no types for these failures.
            if (String.valueOf(e.getMessage()).matches("(?is).*(unsupported|not yet supported|not implemented).*")) {
                throw ArchiveException.unsupported(
                        "it uses a method or filter that balefs cannot read, such as PPMd, BCJ2 or ARM64", "7z");
            }
            throw ArchiveException.of(e);
        }
    }
}
