package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Locale;
import java.util.Map;
import org.apache.commons.compress.archivers.sevenz.SevenZFile;

/** What a file is, going by its first block. */
enum ArchiveKind {
    TAR,
    ZIP,
    SEVEN_ZIP,
    COMPRESSED,

    /** A block of zeros: a tar without members, or padding before something else. */
    ZEROS,

    /** Anything else. A zip or a 7z may still start further on. */
    OTHER;

    /** Archives that balefs does not read, by their first bytes, with the program that does. */
    private static final Map<String, Foreign> FOREIGN = Map.of(
            "Rar!", new Foreign("a RAR archive", "unrar"),
            "07070", new Foreign("a cpio archive", "cpio"),
            "\u00C7q", new Foreign("a cpio archive", "cpio"),
            "hsqs", new Foreign("a SquashFS image", "unsquashfs"),
            "!<arch>", new Foreign("an ar archive", "ar"),
            "MSCF", new Foreign("a cabinet file", "7z"),
            "\u0089LZO", new Foreign("compressed with lzop", "tar"),
            "\u0002!L\u0018", new Foreign("compressed with lz4's legacy format", "tar -I lz4"));

    private record Foreign(String description, String tool) {}

    /** {@code start} is the first 512 bytes, or all of a shorter file. */
    static ArchiveKind of(byte[] start) {
        String text = new String(start, ISO_8859_1);
        if (TarBlocks.isHeader(start)) {
            return TAR;
        }
        // A local header, the end record of an empty zip, or one of the two markers that a split zip starts with.
        if (text.startsWith("PK\3\4")
                || text.startsWith("PK\5\6")
                || text.startsWith("PK\7\10")
                || text.startsWith("PK00PK")) {
            return ZIP;
        }
        if (SevenZFile.matches(start, start.length)) {
            return SEVEN_ZIP;
        }
        if (Compression.of(start) != null) {
            return COMPRESSED;
        }
        return start.length == TarBlocks.BYTES && TarBlocks.isZeros(start) ? ZEROS : OTHER;
    }

    boolean isArchive() {
        return this != ZEROS && this != OTHER;
    }

    /** Refuses a file of the kind {@link #OTHER} if its first block shows what it is. */
    static void refuseIfRecognised(byte[] start) throws ArchiveException {
        String text = new String(start, ISO_8859_1);
        if (text.isEmpty()) {
            throw ArchiveException.truncated("it is empty, without tar's end marker or any member");
        }
        if (TarBlocks.hasMagic(start)) {
            throw start.length < TarBlocks.BYTES
                    ? ArchiveException.truncated("it ends inside a header")
                    : ArchiveException.corrupt("a header fails its checksum");
        }
        if (text.startsWith("version https://git-lfs")) {
            throw new ArchiveException("it is a Git LFS pointer, and not the archive itself", "Run git lfs pull");
        }
        if (text.toLowerCase(Locale.ROOT).matches("(?s)\\W*<(!doctype html|html|\\?xml).*")) {
            throw new ArchiveException(
                    "it is a web page, which a server may have sent in place of the archive",
                    "Read the page, and download the archive again");
        }
        for (Map.Entry<String, Foreign> format : FOREIGN.entrySet()) {
            if (text.startsWith(format.getKey())) {
                throw ArchiveException.unsupported(
                        "it is " + format.getValue().description + ", which balefs does not read",
                        format.getValue().tool);
            }
        }
    }
}
