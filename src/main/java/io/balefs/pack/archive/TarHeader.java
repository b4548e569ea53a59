package io.balefs.pack.archive;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.math.BigDecimal;
import java.time.Instant;
import java.util.Arrays;
import java.util.OptionalLong;
import java.util.regex.Pattern;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.jspecify.annotations.Nullable;

/**
 * A member's header block, together with the pax headers and GNU long names before it. Commons Compress 1.28 is not used
 * for these, because even in its lenient mode it differs from GNU tar in nearly every field:
 *
 * <ul>
 *   <li>It takes a number that starts with a NUL for 0, so such a size loses the member's data.
 *   <li>It refuses a size, and drops a mode, an owner or a time, that has other bytes after its closing NUL or blank.
 *   <li>It refuses a pax time or owner that is not a number, even the atime that an import does not use.
 *   <li>It refuses a sparse file of 8 GiB or more in GNU's old format.
 *   <li>It loses the bytes of a pax name that is not UTF-8.
 *   <li>It does not check the checksums of pax headers and long names, and reads those into memory whatever their size.
 * </ul>
 *
 * <pre>
 *   0 name   100 mode   108 uid   116 gid   124 size   136 mtime   148 checksum   156 type   157 link's target
 * 257 magic  329 major  337 minor 345 the name's prefix (ustar), or other times and a sparse map (GNU)
 * </pre>
 */
final class TarHeader {
    private static final int MAX_HEADER_BYTES = 4 << 20;
    private static final int SHORT_NUMBER = 8;
    private static final int LONG_NUMBER = 12;
    private static final Pattern WHOLE_NUMBER = Pattern.compile("-?\\d{1,18}");
    private static final Pattern SECONDS = Pattern.compile("-?\\d{1,15}(\\.\\d{0,40})?");

    private final byte[] block;
    private final PaxRecords pax;
    private final String name;
    private final String link;
    private @Nullable String unreadableField;

    private TarHeader(byte[] block, PaxRecords pax, @Nullable String longName, @Nullable String longLink) {
        this.block = block;
        this.pax = pax;
        boolean ustar = TarBlocks.hasMagic(block) && block[TarConstants.MAGIC_OFFSET + 5] == 0;
        String prefix = ustar ? text(block, 345, TarConstants.PREFIXLEN) : "";
        String own = (prefix.isEmpty() ? "" : prefix + "/") + text(block, 0, TarConstants.NAMELEN);
        name = pax.get(PaxRecords.SPARSE + "name", pax.get("path", longName != null ? longName : own));
        link = pax.get("linkpath", longLink != null ? longLink : text(block, 157, TarConstants.NAMELEN));
    }

    /**
     * Reads the next member's headers, or returns null at the end marker or the end of the stream. Global pax headers are
     * added to {@code global}.
     */
    static @Nullable TarHeader read(PeekableInput in, PaxRecords global) throws IOException {
        PaxRecords pax = global.copy();
        String longName = null;
        String longLink = null;
        boolean awaitsMember = false;
        for (long room = MAX_HEADER_BYTES; !TarBlocks.isZeros(in.peek(TarBlocks.BYTES)); ) {
            byte[] block = in.take(TarBlocks.BYTES);
            if (!TarBlocks.isHeader(block)) {
                throw block.length < TarBlocks.BYTES
                        ? ArchiveException.truncated("it ends inside a header")
                        : ArchiveException.corrupt("a header fails its checksum");
            }
            char type = (char) block[TarConstants.LF_OFFSET];
            if ("xXgLK".indexOf(type) < 0) {
                return new TarHeader(block, pax, longName, longLink);
            }
            long size = requireSize(TarBlocks.number(block, 124, LONG_NUMBER));
            if (size > room - TarBlocks.BYTES) {
                throw ArchiveException.unsupported("a member's headers are beyond the limit of 4 MiB", "tar");
            }
            room -= size + TarBlocks.BYTES;
            byte[] body = in.readNBytes((int) size);
            if (body.length < size || in.take(TarBlocks.padding(size)).length < TarBlocks.padding(size)) {
                throw ArchiveException.truncated("it ends inside a header");
            }
            switch (type) {
                case 'L' -> longName = text(body, 0, body.length);
                case 'K' -> longLink = text(body, 0, body.length);
                default -> pax.add(body);
            }
            if (type == 'g') {
                global.add(body);
            }
            awaitsMember |= type != 'g';
        }
        if (awaitsMember && in.peek(1).length == 0) {
            throw ArchiveException.truncated("it ends between a member's headers");
        }
        return null;
    }

    private static String text(byte[] bytes, int offset, int length) {
        int end = offset;
        while (end < offset + length && bytes[end] != 0) {
            end++;
        }
        return ByteStrings.decode(Arrays.copyOfRange(bytes, offset, end));
    }

    static long requireSize(OptionalLong size) throws ArchiveException {
        if (size.orElse(-1) < 0) {
            throw ArchiveException.corrupt("a header has a size that is not a number");
        }
        return size.getAsLong();
    }

    static OptionalLong decimal(String text) {
        return WHOLE_NUMBER.matcher(text).matches() ? OptionalLong.of(Long.parseLong(text)) : OptionalLong.empty();
    }

    byte[] block() {
        return block;
    }

    PaxRecords pax() {
        return pax;
    }

    String name() {
        return name;
    }

    char typeFlag() {
        return (char) (block[TarConstants.LF_OFFSET] & 0xFF);
    }

    /** The size field. It is the number of bytes that follow the header only if the member is a regular file. */
    long storedSize() throws ArchiveException {
        return requireSize(field("size", 124, LONG_NUMBER));
    }

    /** The name of a field that {@link #describe} had to replace with a default, or null. */
    @Nullable
    String unreadableField() {
        return unreadableField;
    }

    /** The type bits of the member's mode. Like tar, it takes a type that it does not know for a regular file. */
    int fileType() {
        return switch (typeFlag()) {
            case '1' -> Attributes.REGULAR;
            case '2' -> Attributes.SYMLINK;
            case '3' -> Attributes.CHARACTER_DEVICE;
            case '4' -> Attributes.BLOCK_DEVICE;
            case '5', 'D' -> Attributes.DIRECTORY;
            case '6' -> Attributes.FIFO;
            default -> name.endsWith("/") ? Attributes.DIRECTORY : Attributes.REGULAR;
        };
    }

    /** {@code size} and {@code offset} are those of {@link ArchiveMember}. */
    ArchiveMember describe(long size, long offset) {
        int type = fileType();
        long mode = orDefault(
                "mode", TarBlocks.number(block, 100, SHORT_NUMBER), type == Attributes.DIRECTORY ? 0755 : 0644);
        int device = type == Attributes.CHARACTER_DEVICE || type == Attributes.BLOCK_DEVICE
                ? Attributes.encodeDevice(
                        (int) orDefault("device", TarBlocks.number(block, 329, SHORT_NUMBER), 0),
                        (int) orDefault("device", TarBlocks.number(block, 337, SHORT_NUMBER), 0))
                : 0;
        return new ArchiveMember(
                name,
                type | (int) (mode & 07777),
                (int) orDefault("owner", field("uid", 108, SHORT_NUMBER), ArchiveMember.NO_OWNER),
                (int) orDefault("group", field("gid", 116, SHORT_NUMBER), ArchiveMember.NO_OWNER),
                device,
                size,
                mtime(),
                link,
                typeFlag() == '1',
                offset);
    }

    /** A number from its pax record, or from the block if there is no such record. */
    private OptionalLong field(String key, int offset, int length) {
        String record = pax.get(key);
        return record != null ? decimal(record) : TarBlocks.number(block, offset, length);
    }

    private long orDefault(String field, OptionalLong value, long otherwise) {
        if (value.isEmpty()) {
            unreadableField = field;
        }
        return value.orElse(otherwise);
    }

    private Instant mtime() {
        String record = pax.get("mtime");
        if (record != null && SECONDS.matcher(record).matches()) {
            BigDecimal seconds = new BigDecimal(record);
            return Instant.ofEpochSecond(
                    seconds.longValue(),
                    seconds.remainder(BigDecimal.ONE).movePointRight(9).longValue());
        }
        long seconds = TarBlocks.number(block, 136, LONG_NUMBER).orElse(Long.MAX_VALUE);
        boolean valid = seconds > Instant.MIN.getEpochSecond() && seconds < Instant.MAX.getEpochSecond();
        if (!valid || record != null) {
            unreadableField = "time";
        }
        return Instant.ofEpochSecond(valid ? seconds : 0);
    }
}
