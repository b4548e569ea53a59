package io.balefs.pack.archive;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.archive.ArchiveFixture.Contents;
import io.balefs.util.UserError;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.zip.CRC32;
import java.util.zip.GZIPOutputStream;
import java.util.zip.ZipOutputStream;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarUtils;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Archives that are put together byte by byte, because no program at hand writes such headers. */
class OddHeadersTest {
    private static final String ABC = "3 891568578";
    private static final byte[] END = new byte[1024];

    @TempDir
    Path scratch;

    /** A member whose header has {@code field} written at {@code offset}. In the field, ~ stands for a NUL. */
    private static byte[] member(String name, String data, int offset, String field) {
        TarArchiveEntry entry = new TarArchiveEntry(name);
        entry.setSize(data.length());
        byte[] header = new byte[512];
        entry.writeEntryHeader(header);
        ByteBuffer fields = ByteBuffer.wrap(header);
        fields.put(offset, field.replace('~', '\0').getBytes(ISO_8859_1)).put(148, "        ".getBytes(ISO_8859_1));
        fields.put(
                148,
                String.format(Locale.ROOT, "%07o", TarUtils.computeCheckSum(header))
                        .getBytes(ISO_8859_1));
        return join(header, Arrays.copyOf(data.getBytes(ISO_8859_1), 512));
    }

    private static byte[] file(String name) {
        return member(name, "abc", 0, "");
    }

    private static byte[] join(byte[]... pieces) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        Arrays.stream(pieces).forEach(out::writeBytes);
        return out.toByteArray();
    }

    private static byte[] gzip(byte[] data) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        try (GZIPOutputStream compressor = new GZIPOutputStream(out)) {
            compressor.write(data);
        }
        return out.toByteArray();
    }

    private static byte[] zip(int members) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        try (ZipOutputStream zip = new ZipOutputStream(out)) {
            for (int i = 0; i < members; i++) {
                zip.putNextEntry(new java.util.zip.ZipEntry("f" + i));
                zip.write("abc".getBytes(ISO_8859_1));
            }
        }
        return out.toByteArray();
    }

    private Contents read(byte[]... pieces) throws IOException {
        return ArchiveFixture.read(List.of(Files.write(scratch.resolve("a"), join(pieces))));
    }

    @ParameterizedTest
    @CsvSource({
        "100, 644~xyz, ''",
        "100, '   644 ~', ''",
        "108, '        ', ''",
        "108, nobody, the owner of f is not a valid number",
        "124, ~0000000003~, ''",
        "124, 000000000003, ''",
        "136, yesterday, the time of f is not a valid number",
        "156, 7, ''",
        "156, Q, f has the unknown type 'Q'",
        "257, ~~~~~~~~, ''",
        "329, garbage!, ''"
    })
    void aHarmlessTarFieldIsAccepted(int offset, String field, String note) throws IOException {
        Contents contents = read(member("f", "abc", offset, field), file("next"), END);

        assertThat(contents.files()).containsOnlyKeys("f", "next").containsEntry("f", ABC);
        assertThat(contents.notes()).contains(note).matches(note.isEmpty() ? "" : ".+");
    }

    @ParameterizedTest
    @CsvSource({"x, 14 atime=junk, f", "x, 7 uid=, f", "X, 12 path=new, new", "g, 13 comment=x, f"})
    void aHarmlessPaxRecordIsAccepted(String type, String record, String name) throws IOException {
        assertThat(read(member("pax", record + "\n\0\0", 156, type), file("f"), END)
                        .files())
                .containsOnlyKeys(name);
    }

    @Test
    void blankLinesInAPaxHeaderAreSkipped() throws IOException {
        assertThat(read(member("pax", "\n12 path=new\n\n", 156, "x"), file("f"), END)
                        .files())
                .containsOnlyKeys("new");
    }

    /** Each value is a gzip header from its flags on. */
    @ParameterizedTest
    @ValueSource(
            strings = {"00ffffffff4d63", "040000000000030300616263", "1f0000000000030000" + "6eff00" + "6300" + "0000"})
    void aHarmlessGzipFieldIsAccepted(String header) throws IOException {
        byte[] plain = gzip(join(file("f"), END));

        assertThat(read(HexFormat.of().parseHex("1f8b08" + header), Arrays.copyOfRange(plain, 10, plain.length))
                        .files())
                .containsEntry("f", ABC);
    }

    @Test
    void noCutGoesUnnoticedOrIsCalledCorrupt() throws IOException {
        byte[] tar = join(file("f"), member("pax", "12 path=new\n", 156, "x"), file("g"));
        for (byte[] whole : List.of(join(tar, new byte[1]), gzip(join(tar, END)), zip(2))) {
            // A tar is known by a word at byte 257, and has long stretches in which every cut is alike.
            boolean plain = whole.length > tar.length;
            for (int length = plain ? 288 : 4; length < whole.length; length += plain ? 32 : 1) {
                byte[] cut = Arrays.copyOf(whole, length);
                assertThatThrownBy(() -> read(cut), "cut at %d", length)
                        .isInstanceOf(UserError.class)
                        .hasMessageContaining("it is truncated");
            }
        }
    }

    @Test
    void aDamagedEntryIsNotTakenForTheEndOfAZipsDirectory() throws IOException {
        byte[] zip = zip(3);
        zip[new String(zip, ISO_8859_1).lastIndexOf("PK\1\2")] = 'X';

        assertThatThrownBy(() -> read(zip)).hasMessageContaining("its directory is damaged");
    }

    @Test
    void aWholeZipWithCarelessSegmentNumbersIsRead() throws IOException {
        byte[] zip = zip(2);
        zip[zip.length - 18] = 1;
        zip[zip.length - 16] = 1;

        assertThat(read(zip).files()).containsOnlyKeys("f0", "f1");
    }

    /** The first member is stored, and is a hole in the file. Its size and the later offsets have only their low bits. */
    @Test
    void aZipAboveFourGibibytesWithoutZip64IsRestored() throws IOException {
        long size = (4L << 30) + (1 << 20);
        CRC32 zeros = new CRC32();
        byte[] mebibyte = new byte[1 << 20];
        for (long done = 0; done < size; done += mebibyte.length) {
            zeros.update(mebibyte);
        }
        Path path = scratch.resolve("large.zip");
        try (RandomAccessFile out = new RandomAccessFile(path.toFile(), "rw")) {
            ByteBuffer directory = littleEndian(2 * 47 + 22);
            for (byte name : new byte[] {'a', 'b'}) {
                long length = name == 'a' ? size : 0;
                directory.putInt(0x02014B50).put(new byte[12]).putInt(name == 'a' ? (int) zeros.getValue() : 0);
                directory
                        .putInt((int) length)
                        .putInt((int) length)
                        .putShort((short) 1)
                        .put(new byte[12]);
                directory.putInt((int) out.getFilePointer()).put(name);
                out.write(littleEndian(31)
                        .putInt(0x04034B50)
                        .put(26, (byte) 1)
                        .put(30, name)
                        .array());
                out.seek(out.getFilePointer() + length);
            }
            directory
                    .putInt(0x06054B50)
                    .putInt(0)
                    .putShort((short) 2)
                    .putShort((short) 2)
                    .putInt(2 * 47);
            out.write(directory.putInt((int) out.getFilePointer()).array());
        }

        Contents contents = ArchiveFixture.read(List.of(path));

        assertThat(contents.files())
                .containsEntry("a", size + " " + zeros.getValue())
                .containsEntry("b", "0 0");
        assertThat(contents.notes()).contains("larger than 4 GiB without zip64");
    }

    private static ByteBuffer littleEndian(int length) {
        return ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
    }
}
