package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.pack.PackFixture;
import io.balefs.util.UserError;
import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code balefs pack --from} gives the same tree as tar or unzip extracts, and refuses bad archives. */
final class ImportTest {
    /** Defines {@code tar_of FORMAT CODE}, which writes a.tar. CODE is Python that calls {@code add} for each member. */
    private static final String DEFINE_TAR_OF = """
            tar_of() { python3 -c '
            import io, sys, tarfile
            with tarfile.open("a.tar", "w", format=getattr(tarfile, sys.argv[1] + "_FORMAT")) as tar:
                def add(name, data=b"", **fields):
                    member = tarfile.TarInfo(name)
                    member.size, member.mtime = len(data), 1500000000
                    for key, value in fields.items():
                        setattr(member, key, value)
                    tar.addfile(member, io.BytesIO(data))
                exec(sys.argv[2])' "$@"; }
            """;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeTree() throws IOException {
        rig.buildOnce("src", () -> rig.ok("""
                cd src; long=$(printf 'n%.0s' {1..150}); mkdir -p d/$long empty
                echo long >d/$long/$long; echo latin >$'caf\\xe9'; echo both >d/$'\\xff'$long; echo utf >é.txt; : >nothing
                head -c 5000000 /dev/urandom >large; echo run >tool; chmod 750 tool; ln tool d/again; ln -s $long/$long d/link
                truncate -s 3M sparse; echo middle >>sparse; truncate -s 7M sparse"""));
        rig.ok("mkdir expected");
    }

    /** The script {@code extraction} makes the archives, and extracts them into {@code expected} with their own tool. */
    private void assertImportGives(String extraction, String archives) throws IOException {
        rig.ok(extraction + "; balefs pack --packs p --from " + archives
                + "; balefs mount p mnt; balefs-in-process unpack p copy");
        String expected = rig.ok(StandaloneTest.DEFINE_LIST + "list expected");
        assertThat(rig.ok(StandaloneTest.DEFINE_LIST + "list mnt")).isEqualTo(expected);
        assertThat(rig.ok(StandaloneTest.DEFINE_LIST + "list copy")).isEqualTo(expected);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "--format=gnu --sparse -z",
                "--incremental",
                "--format=pax --sparse --zstd",
                "--format=pax --sparse --sparse-version=0.0",
                "--format=pax --sparse --sparse-version=0.1 -j --exclude large",
                "--format=ustar -J --exclude 'n*n' --exclude '*nn*' --exclude link --exclude large"
            })
    void gnuTar(String options) throws IOException {
        assertImportGives(
                "tar -C src -cf misnamed.zip " + options + " .; tar -C expected -xpf misnamed.zip", "misnamed.zip");
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "-fz -0"})
    void zip(String options) throws IOException {
        assertImportGives(
                "rm src/caf* src/d/$'\\xff'*; (cd src; zip -qry " + options
                        + " ../a.zip .); LC_ALL=C.UTF-8 unzip -q a.zip -d expected; touch -hr src/d/link -d @$(stat -c %Y src/d/link) expected/d/link",
                "a.zip");
    }

    @ParameterizedTest
    @ValueSource(strings = {"GNU", "PAX"})
    void repeatedNamesMissingDirectoriesAndALeadingSlash(String format) throws IOException {
        assertImportGives(DEFINE_TAR_OF + "tar_of " + format + """
                 'add("a/b/c", b"first"); add("twin", type=tarfile.LNKTYPE, linkname="a/b/c"); add("./a//b/c", b"second")
                add("/abs/f", b"x"); add("was", b"file"); add("was", type=tarfile.DIRTYPE, mode=0o750); add("was/in", b"y"); add("\\udcff" * 120, b"z")'
                tar -C expected -xpf a.tar""", "a.tar | grep 'leading /'");
    }

    @ParameterizedTest
    @ValueSource(strings = {"gnu", "pax"})
    void aMemberAboveEightGibibytes(String format) throws IOException {
        // Without the optimizing compiler, which the launcher omits on a small machine, the checksums take far longer.
        rig.ok(
                "export BALEFS_JAVA_OPTS+=' -XX:TieredStopAtLevel=4'; truncate -s 8200M huge; echo end >>huge; tar --sparse --format="
                        + format + " -cf a.tar huge; balefs pack --from a.tar --packs p; balefs mount p mnt");

        assertThat(rig.ok("stat -c %s mnt/huge; tail -c 4 mnt/huge")).isEqualTo(((8200L << 20) + 4) + "\nend");
    }

    @Test
    void tarsIndexedInPlaceAreNoticedWhenRewritten() throws IOException {
        assertImportGives(
                "tar -C src -cf shard-009.tar d; tar -C src --sparse -cf shard-010.tar large sparse; for t in shard-*; do tar -C expected -xpf $t; done",
                "'shard-{009..010}.tar' --index-only");
        assertThat(Long.parseLong(rig.ok("du -s p | cut -f1"))).isLessThan(4000);

        rig.ok("balefs mount p mnt2 --cache-size 0; echo RUN >src/tool; tar -C src -cf shard-009.tar d");

        assertThat(rig.sh("cat mnt2/d/again").err()).contains("Input/output error");
        assertThat(rig.ok("cmp mnt2/large src/large; balefs-in-process status mnt2"))
                .contains("shard-009.tar has been rewritten");
        assertThat(rig.sh("balefs-in-process verify p").out()).contains("has been rewritten");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            quoteCharacter = '`',
            value = {
                "tar -C src -cf t tool large; head -c 100000 t >a.tar | at byte 1024, it is truncated",
                "tar -C src -cf t tool large; head -c 1024 t >a.tar | at byte 1024, it is truncated",
                "tar -C src -cf a.tar tool large; printf X >x; dd if=x of=a.tar bs=1 seek=1025 conv=notrunc status=none | at byte 1024, it is corrupt",
                "tar -C src -cf a.tar tool large; dd if=/dev/zero of=a.tar bs=512 seek=2 count=1 conv=notrunc status=none | more data follows an end marker",
                "tar -C src -czf t tool; head -c -4 t >a.tar | it is truncated: it ends inside its gzip data",
                "tar -C src --zstd -cf t large; head -c 3000000 t >a.tar | it is truncated: it ends inside its zstd data",
                "zip -qj t.zip src/large; head -c 3000000 t.zip >a.tar | at byte 3000000, it is truncated",
                "zip -qj0 t.zip src/tool; sed s/run/RUN/ t.zip >a.tar | fails its checksum",
                "zip -qj -P secret t.zip src/tool; mv t.zip a.tar | tool is encrypted",
                ": >a.tar | without tar's end marker",
                "seq 1000 >a.tar | it is not a tar",
                "tar_of GNU 'add(\"a/../../x\")' | climbs out",
                "tar_of GNU 'add(\"l\", type=tarfile.SYMTYPE, linkname=\"..\"); add(\"l/x\")' | leads through l, which is a symlink",
                "tar_of GNU 'add(\"l\", type=tarfile.LNKTYPE, linkname=\"/etc/passwd\")' | which is not a file before it",
                "tar_of GNU 'add(\"n\" * 256)' | 255 bytes in a name",
                "tar_of GNU 'add(\"d/\" * 300 + \"f\")' | 256 levels",
                "tar_of PAX 'add(\"f\", pax_headers={\"comment\": \"x\" * 5000000})' | limit of 4 MiB",
                "truncate -s 1T huge; tar --sparse --format=pax -cf a.tar huge; rm huge | --max-expansion",
                "truncate -s 1T huge; tar --sparse -cf a.tar huge; rm huge | --max-expansion"
            })
    void aBadArchiveIsRefusedWithItsNameAndLeavesNothing(String makeArchive, String message) throws IOException {
        rig.ok(DEFINE_TAR_OF + makeArchive);

        assertThatThrownBy(() ->
                        PackFixture.importAll(PackFixture.importing(false, false), rig.path("p"), rig.path("a.tar")))
                .isInstanceOf(UserError.class)
                .hasMessageContainingAll("a.tar: at byte", message);
        assertThat(rig.path("p")).doesNotExist();
    }

    @Test
    void aRefusedImportExitsWithOne() throws IOException {
        Rig.Run run = rig.sh("seq 1000 >a.tar; balefs pack --from a.tar --packs p");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("a.tar: at byte 0, it is not a tar");
    }

    @Test
    void hiddenMembersAreReportedAndCanBeKept() throws IOException {
        rig.ok("tar -C src -cf a.tar tool nothing; cp a.tar blob; ln -s blob b.tar");

        JsonNode merged = rig.json("balefs-in-process pack --from a.tar b.tar --packs p --json");
        JsonNode separate = rig.json("balefs-in-process pack --from a.tar b.tar --packs p --separate --json");

        assertThat(merged.required("hidden_members").asInt()).isEqualTo(2);
        assertThat(merged.required("notes").toString()).contains("2 members are hidden", "such as tool", "--separate");
        assertThat(separate.required("hidden_members").asInt()).isZero();
        assertThat(PackFixture.unpack(rig.path("p"), rig.path("expected"))).isEmpty();
        assertThat(rig.ok("cd expected; echo */*")).isEqualTo("a/nothing a/tool b/nothing b/tool");
    }

    @Test
    void aPrivateArchiveGivesAPrivatePack() throws IOException {
        assertThat(
                        rig.ok(
                                "tar -C src -cf a.tar tool; chmod 600 a.tar; balefs pack --from a.tar --packs p >/dev/null; stat -c %a p p/*.tar"))
                .isEqualTo("700\n600");
    }
}
