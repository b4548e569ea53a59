package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.archive.ArchiveFixture;
import io.balefs.pack.archive.ArchiveFixture.Contents;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.file.Files;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.CRC32;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Archives in the forms that the real programs give them: padded, joined, cut into parts, nested and piped. */
final class ShippedArchivesTest {
    @RegisterExtension
    final Rig rig = new Rig();

    /** Makes the files one and two, and their tars: one.tar, two.tar and both.tar. Archives to be read go into in/. */
    @BeforeEach
    void makeFiles() throws IOException {
        rig.ok("""
                head -c 150000 /dev/urandom >one; seq 2000 >two; mkdir in
                tar -cf one.tar one; tar -cf two.tar two; tar -cf both.tar one two""");
    }

    /** Runs the script, and reads every file in in/ unless the script prints the names to read. */
    private Contents read(String script) throws IOException {
        String names = rig.ok(script);
        return ArchiveFixture.read((names.isEmpty() ? rig.ok("ls -d in/*") : names)
                .lines()
                .map(rig::path)
                .toList());
    }

    private Map<String, String> bothFiles() throws IOException {
        Map<String, String> files = new TreeMap<>();
        for (String name : new String[] {"one", "two"}) {
            byte[] bytes = Files.readAllBytes(rig.path(name));
            CRC32 crc = new CRC32();
            crc.update(bytes);
            files.put(name, bytes.length + " " + crc.getValue());
        }
        return files;
    }

    @ParameterizedTest
    @ValueSource(strings = {"gzip", "bzip2", "xz", "zstd", "lz4", "lzip", "lzma"})
    void compressedStreamsMayBePaddedJoinedAndFollowedByStrayBytes(String program) throws IOException {
        Contents contents =
                read("(" + program + " <one.tar; head -c 777 /dev/zero; " + program + " <two.tar; echo stray) >in/a");

        assertThat(contents.files()).isEqualTo(bothFiles());
        assertThat(contents.notes()).contains("2 tars were joined", "6 bytes after the end of the compressed data");
        assertThatThrownBy(() -> read(program + " <both.tar | head -c -2 >in/a"))
                .hasMessageContaining("it is truncated: it ends inside its " + program + " data");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '#',
            value = {
                "cat both.tar <(echo stray) >in/a # 6 bytes after the end of the tar",
                "tar -b1 -c one two | head -c -512 >in/a # ''",
                "tar -b1 -c one two | head -c -1024 | gzip >in/a # the tar has no end marker",
                "compress -f <both.tar >in/a # ''",
                "gzip <both.tar | gzip >in/a # ''",
                "gzip <both.tar | split -b 60k - in/a.tar.gz.; ls -r in/* # these 3 files were read as one archive",
                "gzip <both.tar | split -b 60k - in/a.tgz.part-; echo in/a.tgz.part-aa # these 3 files",
                "gzip <both.tar | split -d -b 1500 - in/x # files were read as one archive",
                "gzip <both.tar | split -b 15k; i=1; for f in x??; do mv $f in/a.$((i++)); done # these 11 files",
                "split -b 150528 both.tar in/x # these 2 files",
                "split -b 100k --filter 'gzip >$FILE' both.tar in/x # these 2 files",
                "cp one.tar in/shard0; cp two.tar in/shard1 # ''",
                "gzip <one.tar >in/a.tgz.0; gzip <two.tar >in/a.tgz.1 # ''",
                "zip -qfz a.zip one two; cat two a.zip >in/a # 8,893 bytes before the start of the zip",
                "zip -q a.zip one two; cat two a.zip >in/a.zip; zip -qA in/a.zip # 8,893 bytes before",
                "zip -q a.zip one two; head -c 100000 /dev/zero | cat a.zip - >in/a # ''",
                "zip -q a.zip one; zip -q b.zip two; cat a.zip b.zip >in/a # 2 zips were joined",
                "zip -q - one two | gzip >in/a # ''",
                "cd in; zip -q a.zip ../one ../two # ../ was dropped from the name of one (and 1 more like it)",
                "mkdir -p d/e; cp one two d; cd d/e; zip -q ../../in/a.zip ../ ../one ../two # ../ was dropped",
                "zip -q a.zip one two; cat two a.zip >b.zip; zip -qA b.zip; tail -c +8894 b.zip >in/a # ''",
                "zip -qs 64k in/a.zip one two # these 3 files",
                "zip -qfzs 64k in/a.zip one two; echo in/a.zip # these 3 files",
                "zip -q a.zip one two; split -db 60k a.zip in/a.zip. # these 3 files",
                "7z a -mm=LZMA in/a.zip one two >log # ''",
                "7z a -mm=Deflate64 in/a.zip one two >log # ''",
                "7z a -v60k in/a.7z one two >log; echo in/a.7z.001 # these 3 files",
                "7z a a.7z one two >log; cat two a.7z >in/a # 8,893 bytes before the start of the 7z"
            })
    void whatTheToolsExtractIsRead(String script, String note) throws IOException {
        Contents contents = read(script);

        assertThat(contents.files()).isEqualTo(bothFiles());
        assertThat(contents.notes()).contains(note).matches(note.isEmpty() ? "" : ".+");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '#',
            value = {
                "gzip <both.tar | split -b 60k - in/a.tgz.; rm in/*.ab # a.tgz.ab is missing",
                "gzip <both.tar | split -b 60k - in/a.tgz.; rm in/*.ac # give a.tgz.ac and the rest too",
                "gzip <both.tar | split -b 60k - in/a.tgz.; rm in/*.aa # give the first part too",
                "head -c 150528 both.tar >in/shard-0.tar; cp two.tar in/shard-1.tar # without tar's end marker",
                "cp both.tar in/a; tar -c two | dd of=in/a conv=notrunc status=none; cat two.tar >>in/a # over a longer one",
                "head -c 150528 both.tar >in/shard0 # If you know that no member is missing",
                "head -c 150528 both.tar | split -b 100k --filter gzip >in/a # without tar's end marker",
                "(head -c 150528 both.tar | gzip; echo stray) >in/a # without tar's end marker",
                "(xz <one.tar; xz <two.tar | head -c 3) >in/a # it ends inside its xz data",
                "cp one.tar in/shard0; echo Not Found >in/shard1 # shard1 is neither an archive nor a part",
                "gzip <one.tar >in/a.tgz.0; : >in/a.tgz.1 # a.tgz.1 is neither an archive nor a part",
                "zip -q a.zip two; zip -q0 b.zip a.zip one; cat two b.zip | head -c -1000 >in/a # it is truncated",
                "zip -q a.zip two; tar -c one a.zip | tail -c +1000 >in/a # a later part of a tar",
                "zip -qs 64k in/a.zip one two; rm in/a.z02 # a.z02 is missing",
                "zip -qs 64k a.zip one two; cat a.z* >in/a.zip # split into 3 files",
                "zip -q a.zip two; zip -q0 b.zip a.zip one; head -c -1000 b.zip >in/a # it is truncated",
                "zip -q a.zip one; tail -c +100 a.zip >in/a # first 99 bytes are missing",
                "7z a a.7z one >log; head -c -1 a.7z >in/a # it is truncated",
                "7z a -psecret in/a.7z two >log # it is encrypted",
                "7z a -m0=PPMd in/a.7z two >log # balefs cannot read",
                "7z a -mm=PPMd in/a.zip two >log # balefs cannot read",
                "gzip <two >in/a # some other compressed file",
                "echo '<!DOCTYPE html>' >in/a # it is a web page",
                "echo version https://git-lfs.github.com/spec/v1 >in/a # git lfs pull"
            })
    void aRefusalNamesItsTrueCause(String script, String message) {
        assertThatThrownBy(() -> read(script))
                .isInstanceOf(UserError.class)
                .hasMessageContaining(message)
                .hasMessageNotContaining("corrupt");
    }

    @Test
    void aTarOfTarsIsPipedInAndMounted() throws IOException {
        String said = rig.ok("""
                mv one.tar n01.tar; zip -q n02.zip two; tar -cf train.tar n01.tar n02.zip
                balefs-in-process pack --from train.tar --packs p
                gzip <train.tar | balefs pack --from - --nested --packs p
                balefs mount p mnt; cmp mnt/n01/one one; cmp mnt/n02/two two""");

        assertThat(said).contains("2 members are themselves archives", "add --nested", "Only you can read the pack");
        assertThat(rig.ok("ls mnt")).isEqualTo("n01\nn02");
    }

    @Test
    void aSevenZipKeepsModesTimesAndSymlinks() throws IOException {
        rig.ok("""
                mkdir -p src/d src/empty; cp two src/d/é; : >src/nothing; chmod 750 src/d/é; ln -s é src/d/link
                touch -d @1500000000 src/d/é; (cd src; LC_ALL=C.UTF-8 7z a -snl ../a.7z .)
                balefs-in-process pack --from a.7z --packs p; balefs-in-process unpack p copy
                diff -r --no-dereference src copy""");

        assertThat(rig.ok("stat -c '%a %Y' copy/d/é")).isEqualTo("750 1500000000");
    }

    @Test
    void innerArchivesShareTheLimitOnExpansion() throws IOException {
        Rig.Run run = rig.sh("""
                head -c 20M /dev/zero >zeros; tar -czf inner.tgz zeros; tar -czf a.tgz inner.tgz
                balefs-in-process pack --from a.tgz --nested --max-expansion 1M --packs p""");

        assertThat(run.err()).contains("in inner.tgz", "raise --max-expansion");
        assertThat(rig.path("p")).doesNotExist();
    }
}
