package io.balefs.pack.archive;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.time.Instant;
import java.util.regex.Pattern;
import java.util.zip.CRC32;
import org.apache.commons.compress.archivers.zip.UnicodePathExtraField;
import org.apache.commons.compress.archivers.zip.ZipArchiveEntry;
import org.apache.commons.compress.archivers.zip.ZipShort;

/** What an import needs of one entry of a zip's directory. The name is the one that unzip would give the member. */
final class ZipEntry {
    private static final Pattern PARENT_STEP = Pattern.compile("(?<=^|/)\\.\\./");
    private static final ZipShort ZIP64_FIELD = new ZipShort(0x0001);
    private static final ZipShort OLD_UNIX_FIELD = new ZipShort(0x5855);

    final String name;
    final boolean hadBackslashes;

    /** Whether "../" was dropped from the name. {@code zip -r set.zip ../set} writes such names. */
    final boolean hadParentSteps;

    final boolean encrypted;
    final int method;
    final long checksum;
    final int segment;
    final boolean usesZip64;

    /** Whether the entry has the extra field that macOS's Archive Utility writes. That program lets sizes overflow. */
    final boolean hasOldUnixField;

    private final int mode;
    private final Instant mtime;

    // These are corrected later for bytes before the zip, and for overflow. The library's entry does not allow that.
    long offset;
    long compressedSize;
    long size;

    ZipEntry(ZipArchiveEntry entry) {
        String stated = nameOf(entry);
        hadBackslashes =
                entry.getPlatform() == ZipArchiveEntry.PLATFORM_FAT && !stated.contains("/") && stated.contains("\\");
        String slashed = hadBackslashes ? stated.replace('\\', '/') : stated;
        name = PARENT_STEP.matcher(slashed).replaceAll("");
        hadParentSteps = !name.equals(slashed);
        encrypted = entry.getGeneralPurposeBit().usesEncryption();
        method = entry.getMethod();
        checksum = entry.getCrc();
        segment = (int) entry.getDiskNumberStart();
        usesZip64 = entry.getExtraField(ZIP64_FIELD) != null;
        hasOldUnixField = entry.getExtraField(OLD_UNIX_FIELD) != null;
        mode = modeOf(entry, slashed.endsWith("/"));
        mtime = Instant.ofEpochMilli(entry.getTime());
        offset = entry.getLocalHeaderOffset();
        compressedSize = entry.getCompressedSize();
        size = entry.getSize();
    }

    /** The Unicode field counts only while its checksum matches the plain name, which a later program may have changed. */
    private static String nameOf(ZipArchiveEntry entry) {
        if (entry.getExtraField(UnicodePathExtraField.UPATH_ID) instanceof UnicodePathExtraField unicode) {
            CRC32 crc = new CRC32();
            crc.update(entry.getRawName());
            if (unicode.getNameCRC32() == crc.getValue() && unicode.getUnicodeName().length > 0) {
                return ByteStrings.decode(unicode.getUnicodeName());
            }
        }
        return ByteStrings.decode(entry.getRawName());
    }

    private static int modeOf(ZipArchiveEntry entry, boolean directory) {
        int type = directory ? Attributes.DIRECTORY : entry.isUnixSymlink() ? Attributes.SYMLINK : Attributes.REGULAR;
        return type | (entry.getUnixMode() != 0 ? entry.getUnixMode() & 0777 : directory ? 0755 : 0644);
    }

    boolean isSymlink() {
        return (mode & Attributes.TYPE_MASK) == Attributes.SYMLINK;
    }

    ArchiveMember describe(String link) {
        return ArchiveMember.unowned(name, mode, size, mtime, link);
    }
}
