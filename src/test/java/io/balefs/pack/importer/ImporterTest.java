package io.balefs.pack.importer;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackFixture;
import io.balefs.pack.build.PackProgress;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarConstants;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Imports tars that are put together block by block, so that they can hold what no library would write. */
class ImporterTest {
    private static final int BLOCK = 512;
    private static final String LONG_TEXT = "a".repeat(600);

    @TempDir
    Path scratch;

    private static byte[] member(String name, byte type, String link, long size, String body) {
        TarArchiveEntry entry = new TarArchiveEntry(name, type);
        entry.setMode(0755);
        entry.setLinkName(link);
        entry.setSize(size);
        byte[] header = new byte[BLOCK];
        entry.writeEntryHeader(header);
        byte[] blocks = Arrays.copyOf(header, BLOCK + (body.length() + BLOCK - 1) / BLOCK * BLOCK);
        System.arraycopy(body.getBytes(ISO_8859_1), 0, blocks, BLOCK, body.length());
        return blocks;
    }

    private static byte[] file(String name, String text) {
        return member(name, TarConstants.LF_NORMAL, "", text.length(), text);
    }

    private static byte[] hardLink(String name, String target) {
        return member(name, TarConstants.LF_LINK, target, 0, "");
    }

    private static byte[] directory(String name) {
        return member(name, TarConstants.LF_DIR, "", 0, "");
    }

    private static byte[] paxSize600() {
        return member("pax", TarConstants.LF_PAX_EXTENDED_HEADER_LC, "", 12, "12 size=600\n");
    }

    private Path tar(String name, byte[]... members) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        Arrays.stream(members).forEach(out::writeBytes);
        out.writeBytes(new byte[2 * BLOCK]);
        Files.createDirectories(scratch.resolve(name).getParent());
        return Files.write(scratch.resolve(name), out.toByteArray());
    }

    private PackProgress importAll(boolean indexOnly, boolean separate, Path... archives) throws IOException {
        return PackFixture.importAll(PackFixture.importing(indexOnly, separate), scratch.resolve("pack"), archives);
    }

    /** The text of each regular file in the pack, by its path. */
    private Map<String, String> unpacked() throws IOException {
        Path out = Files.createTempDirectory(scratch, "out");
        assertThat(PackFixture.unpack(scratch.resolve("pack"), out)).isEmpty();
        Map<String, String> texts = new TreeMap<>();
        try (Stream<Path> paths = Files.walk(out)) {
            for (Path path : paths.filter(Files::isRegularFile).toList()) {
                texts.put(out.relativize(path).toString(), Files.readString(path));
            }
        }
        return texts;
    }

    private void loseTheIndexAndRebuild() throws IOException {
        try (PosixSource pack = PackFixture.open(scratch.resolve("pack"))) {
            Files.delete(
                    scratch.resolve("pack").resolve(Manifest.read(pack).index().name()));
            new IndexRebuilder(PackFixture.importing(false, false)).rebuild(pack);
        }
    }

    @ParameterizedTest
    @ValueSource(bytes = {TarConstants.LF_LINK, TarConstants.LF_SYMLINK, TarConstants.LF_DIR, TarConstants.LF_FIFO})
    void aSizeInTheHeaderOfAMemberWithoutDataSkipsNothing(byte type) throws IOException {
        Path archive = tar(
                "a.tar",
                file("a", LONG_TEXT),
                member("sized", type, "a", 600, ""),
                file("c", "c"),
                file("d", "d"),
                member("last", type, "a", 600, ""));

        assertThat(importAll(true, false, archive).found()).isEqualTo(5);

        assertThat(unpacked()).containsAllEntriesOf(Map.of("a", LONG_TEXT, "c", "c", "d", "d"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aPaxHardLinkMayOrMayNotRepeatTheData(boolean withData) throws IOException {
        importAll(
                false,
                false,
                tar(
                        "a.tar",
                        file("a", LONG_TEXT),
                        paxSize600(),
                        member("link", TarConstants.LF_LINK, "a", 0, withData ? LONG_TEXT : ""),
                        file("c", "c")));

        assertThat(unpacked()).isEqualTo(Map.of("a", LONG_TEXT, "link", LONG_TEXT, "c", "c"));
    }

    @Test
    void aPlainHardLinkMayRepeatTheData() throws IOException {
        byte[] link = member("link", TarConstants.LF_LINK, "a", LONG_TEXT.length(), LONG_TEXT);
        importAll(false, false, tar("a.tar", file("a", LONG_TEXT), link, file("c", "c")));

        assertThat(unpacked()).isEqualTo(Map.of("a", LONG_TEXT, "link", LONG_TEXT, "c", "c"));
    }

    @Test
    void onlyMembersThatAreLostCountAsHidden() throws IOException {
        PackProgress progress = importAll(
                false,
                false,
                tar("a.tar", directory("d/"), file("d/0", "a0"), file("d/1", "a1"), hardLink("d/1", "d/1")),
                tar("b.tar", directory("d/"), file("./d/0", "b0"), file("d/2", "b2"), hardLink("d/2", "d/1")));

        assertThat(progress.hiddenMembers()).isEqualTo(2);
        assertThat(progress.archiveBytesRead())
                .isEqualTo(progress.archiveBytes())
                .isPositive();
        assertThat(unpacked()).isEqualTo(Map.of("d/0", "b0", "d/1", "a1", "d/2", "a1"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void separateDirectoriesKeepEveryMember(boolean indexOnly) throws IOException {
        PackProgress progress = importAll(
                indexOnly,
                true,
                tar("x/s.tar", directory("./"), file("0.jpg", "x0"), hardLink("twin", "./0.jpg")),
                tar("y/s.tar.gz", file("0.jpg", "y0"), file("a", "a"), file("0.jpg", "again"), hardLink("b", "a")),
                tar("s-2.tar", file("/0.jpg", "z0")));

        Map<String, String> expected = Map.of(
                "s/0.jpg", "x0",
                "s/twin", "x0",
                "s-2/0.jpg", "y0",
                "s-2/a", "a",
                "s-3/0.jpg", "again",
                "s-3/b", "a",
                "s-2-2/0.jpg", "z0");
        assertThat(progress.hiddenMembers()).isZero();
        assertThat(unpacked()).isEqualTo(expected);
        if (indexOnly) {
            assertThatThrownBy(this::loseTheIndexAndRebuild).hasMessageContaining("run that import again");
        } else {
            loseTheIndexAndRebuild();
            assertThat(unpacked()).isEqualTo(expected);
        }
    }

    @Test
    void aMemberCannotReachAnotherArchivesDirectory() throws IOException {
        Path first = tar("a.tar", file("f", "a"));

        assertThatThrownBy(() -> importAll(false, true, first, tar("b.tar", file("../a/f", "b"))))
                .hasMessageContaining("climbs out");
        assertThatThrownBy(() -> importAll(false, true, first, tar("b.tar", hardLink("g", "a/f"))))
                .hasMessageContaining("not a file before it");
    }

    private static byte[] symlink(String name, String target) {
        return member(name, TarConstants.LF_SYMLINK, target, 0, "");
    }

    /** A member that is itself a tar. */
    private byte[] inner(String name, byte[]... members) throws IOException {
        return file(name, Files.readString(tar("inner", members), ISO_8859_1));
    }

    private void importNested(boolean indexOnly, boolean separate, byte[]... members) throws IOException {
        ImportOptions options = new ImportOptions(
                indexOnly,
                separate,
                true,
                1 << 20,
                new Globs(List.of("unwanted*", "l/skipped")),
                1 << 20,
                false,
                false,
                null);
        PackFixture.importAll(options, scratch.resolve("pack"), tar("a.tar", members));
    }

    @Test
    void aSymlinkThatLeadsDownwardsIsFollowed() throws IOException {
        importAll(
                false,
                false,
                tar("a.tar", directory("d/"), symlink("l", "d"), file("l/e/f", "x"), hardLink("g", "l/e/f")));

        assertThat(unpacked()).isEqualTo(Map.of("d/e/f", "x", "g", "x"));
        assertThatThrownBy(() -> importAll(false, false, tar("b.tar", symlink("l", "l"), file("l/f", "x"))))
                .hasMessageContaining("a symlink that loops");
    }

    @Test
    void aMemberUnderASymlinkIsExcludedByItsOwnName() throws IOException {
        importNested(false, false, directory("d/"), symlink("l", "d"), file("l/skipped", "x"), file("l/f", "y"));

        assertThat(unpacked()).isEqualTo(Map.of("d/f", "y"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void innerArchivesBecomeFolders(boolean indexOnly) throws IOException {
        importNested(
                indexOnly,
                false,
                inner("d/n1.tar", file("/f", "1"), hardLink("g", "f"), inner("deeper.tar", file("f", "2"))),
                file("n2", "in the way"),
                inner("n2.tar", file("f", "3")),
                inner("unwanted.tar", file("../f", "never read")),
                file("text.tar", "no archive"));

        assertThat(unpacked())
                .isEqualTo(Map.of(
                        "d/n1/f",
                        "1",
                        "d/n1/g",
                        "1",
                        "d/n1/deeper/f",
                        "2",
                        "n2",
                        "in the way",
                        "n2-2/f",
                        "3",
                        "text.tar",
                        "no archive"));
        if (indexOnly) {
            assertThatThrownBy(this::loseTheIndexAndRebuild).hasMessageContaining("run that import again");
        }
    }

    @Test
    void innerArchivesGoIntoTheirOuterArchivesOwnDirectory() throws IOException {
        importNested(false, true, inner("n.tar", file("f", "1"), hardLink("g", "f")));

        assertThat(unpacked()).isEqualTo(Map.of("a/n/f", "1", "a/n/g", "1"));
    }

    @Test
    void anInnerArchiveCannotReachOutOfItsFolder() throws IOException {
        byte[] outside = file("outside", "x");

        assertThatThrownBy(() -> importNested(false, false, inner("n.tar", file("../f", "x"))))
                .hasMessageContainingAll("in n.tar", "climbs out");
        assertThatThrownBy(() -> importNested(false, false, inner("n.tar", symlink("l", ".."), file("l/f", "x"))))
                .hasMessageContaining("leads through n/l");
        assertThatThrownBy(() -> importNested(false, false, inner("n.tar", symlink(".", "/"))))
                .hasMessageContaining("has no name");
        assertThatThrownBy(() -> importNested(false, false, outside, inner("n.tar", hardLink("g", "/outside"))))
                .hasMessageContaining("not a file before it");
    }

    @Test
    void nestingIsLimited() throws IOException {
        byte[] member = file("f", "x");
        for (int depth = 0; depth < 9; depth++) {
            member = inner("n.tar", member);
        }
        byte[] tooDeep = member;

        assertThatThrownBy(() -> importNested(false, false, tooDeep)).hasMessageContaining("limit of 8 levels");
    }

    @Test
    void theArchiveThatWasCutIsTheOneThatIsBlamed() throws IOException {
        String whole = Files.readString(tar("inner", file("f", LONG_TEXT.repeat(9))), ISO_8859_1);

        assertThatThrownBy(() -> importNested(false, false, file("n.tar", whole.substring(0, 1024))))
                .hasMessageContainingAll("in n.tar at byte 0, it is truncated", "--exclude");
        assertThatThrownBy(() -> importNested(false, false, Arrays.copyOf(file("n.tar", whole), 1024)))
                .hasMessageContainingAll("a.tar: at byte 0, it is truncated: it ends inside n.tar", "Fetch it again");
    }
}
