package io.balefs.pack.archive;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import java.util.regex.Pattern;
import java.util.zip.CRC32;
import org.apache.commons.compress.archivers.zip.ZipUtil;

/**
 * One entry of a zip's directory. Its fixed fields are followed by the name, the extra fields and a comment.
 *
 * <pre>
 *  0 signature   5 system   8 flags  10 method  12 DOS time  16 CRC-32  20 compressed size  24 size
 * 28 name's length  30 extra fields' length  32 comment's length  34 segment  38 attributes  42 local header's offset
 * </pre>
 */
final class ZipEntry {
    static final int FIXED_BYTES = 46;

    private static final Pattern PARENT_STEP = Pattern.compile("(?<=^|/)\\.\\./");
    private static final long SEE_ZIP64 = 0xFFFFFFFFL;
    private static final int ZIP64_FIELD = 0x0001;
    private static final int NTFS_FIELD = 0x000A;
    private static final int TIMESTAMP_FIELD = 0x5455;
    private static final int OLD_UNIX_FIELD = 0x5855;
    private static final int UNICODE_PATH_FIELD = 0x7075;
    private static final int DOS = 0;
    private static final int UNIX = 3;
    private static final int MAC_OS_X = 19;
    private static final int DOS_DIRECTORY = 0x10;
    private static final long NTFS_SECONDS_BEFORE_1970 = 11_644_473_600L;

    final String name;
    final boolean hadBackslashes;

    /** Whether the name had "../" in it, as the names have that zip -r set.zip ../set writes. unzip drops those too. */
    final boolean hadParentSteps;

    final boolean encrypted;
    final int method;
    final int checksum;
    final int segment;
    final boolean usesZip64;

    /** Whether the entry has the extra field that macOS's Archive Utility writes. That program lets sizes overflow. */
    final boolean hasOldUnixField;

    private final int mode;
    private final Instant mtime;

    // ZipDirectory corrects these for bytes before the zip, and for overflow.
    long offset;
    long compressedSize;
    long size;

    /** {@code variable} is the name and the extra fields. */
    ZipEntry(ByteBuffer fixed, byte[] variable) {
        int nameLength = fixed.getChar(28);
        ByteBuffer extra = ByteBuffer.wrap(variable).slice(nameLength, variable.length - nameLength);
        int system = fixed.get(5);
        String stated = nameOf(Arrays.copyOf(variable, nameLength), field(extra, UNICODE_PATH_FIELD));
        hadBackslashes = system == DOS && !stated.contains("/") && stated.contains("\\");
        String slashed = hadBackslashes ? stated.replace('\\', '/') : stated;
        name = PARENT_STEP.matcher(slashed).replaceAll("");
        hadParentSteps = !name.equals(slashed);
        encrypted = (fixed.getChar(8) & 1) != 0;
        method = fixed.getChar(10);
        checksum = fixed.getInt(16);
        ByteBuffer zip64 = field(extra, ZIP64_FIELD);
        usesZip64 = zip64.hasRemaining();
        size = widened(fixed.getInt(24), zip64);
        compressedSize = widened(fixed.getInt(20), zip64);
        offset = widened(fixed.getInt(42), zip64);
        segment =
                fixed.getChar(34) == 0xFFFF && zip64.remaining() >= Integer.BYTES ? zip64.getInt() : fixed.getChar(34);
        hasOldUnixField = field(extra, OLD_UNIX_FIELD).hasRemaining();
        mode = modeOf(system == UNIX || system == MAC_OS_X ? fixed.getChar(40) : 0, fixed.get(38));
        mtime = timeOf(fixed.getInt(12), extra);
    }

    /** The data of the extra field with this number. It is empty if there is none, or if the fields are malformed. */
    private static ByteBuffer field(ByteBuffer extra, int number) {
        extra.order(LITTLE_ENDIAN);
        for (int at = 0; at + 4 <= extra.limit(); at += 4 + extra.getChar(at + 2)) {
            if (extra.getChar(at) == number && at + 4 + extra.getChar(at + 2) <= extra.limit()) {
                return extra.slice(at + 4, extra.getChar(at + 2)).order(LITTLE_ENDIAN);
            }
        }
        return extra.slice(0, 0);
    }

    private static long widened(int narrow, ByteBuffer zip64) {
        long value = Integer.toUnsignedLong(narrow);
        return value == SEE_ZIP64 && zip64.remaining() >= Long.BYTES ? zip64.getLong() : value;
    }

    /** The Unicode field has a version, the CRC-32 of the name that it stands for, and then the name in UTF-8. */
    private static String nameOf(byte[] raw, ByteBuffer unicode) {
        if (unicode.remaining() > 5) {
            CRC32 crc = new CRC32();
            crc.update(raw);
            if (unicode.getInt(1) == (int) crc.getValue()) {
                byte[] utf8 = new byte[unicode.remaining() - 5];
                unicode.get(5, utf8);
                return ByteStrings.decode(utf8);
            }
        }
        return ByteStrings.decode(raw);
    }

    private int modeOf(int unixMode, int dosAttributes) {
        int unixType = unixMode & Attributes.TYPE_MASK;
        boolean marked = unixType == Attributes.DIRECTORY || (unixType == 0 && (dosAttributes & DOS_DIRECTORY) != 0);
        if (name.endsWith("/") || (marked && size == 0)) {
            return Attributes.DIRECTORY | (unixMode != 0 ? unixMode & 0777 : 0755);
        }
        return (unixType == Attributes.SYMLINK ? Attributes.SYMLINK : Attributes.REGULAR)
                | (unixMode != 0 ? unixMode & 0777 : 0644);
    }

    /** The time from an extra field if there is one, because a DOS time is local and has only even seconds. */
    private static Instant timeOf(int dosTime, ByteBuffer extra) {
        ByteBuffer timestamp = field(extra, TIMESTAMP_FIELD);
        if (timestamp.remaining() >= 5 && (timestamp.get(0) & 1) != 0) {
            return Instant.ofEpochSecond(Integer.toUnsignedLong(timestamp.getInt(1)));
        }
        ByteBuffer ntfs = field(extra, NTFS_FIELD);
        if (ntfs.remaining() >= 16 && ntfs.getChar(4) == 1 && ntfs.getLong(8) > 0) {
            long ticks = ntfs.getLong(8); // of 100 ns
            return Instant.ofEpochSecond(ticks / 10_000_000 - NTFS_SECONDS_BEFORE_1970, ticks % 10_000_000 * 100);
        }
        ByteBuffer oldUnix = field(extra, OLD_UNIX_FIELD);
        return oldUnix.remaining() >= 8
                ? Instant.ofEpochSecond(Integer.toUnsignedLong(oldUnix.getInt(4)))
                : Instant.ofEpochMilli(ZipUtil.dosToJavaTime(Integer.toUnsignedLong(dosTime)));
    }

    boolean isSymlink() {
        return (mode & Attributes.TYPE_MASK) == Attributes.SYMLINK;
    }

    ArchiveMember describe(String link) {
        return ArchiveMember.unowned(name, mode, size, mtime, link);
    }
}
