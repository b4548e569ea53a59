package io.balefs.pack.build;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackDrift;
import io.balefs.pack.PackFixture;
import io.balefs.pack.PackIndex;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import io.balefs.vfs.FakeClock;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Packing a source again after it has changed, been copied, or been confused with another. */
class PackerTest {
    private static final String PACK_STATE = "stat -c '%n %a' data/set.balefs; cksum data/set.balefs/*";

    @TempDir
    Path scratch;

    private Path source;
    private Path pack;

    /** {@code train} and {@code val} have the same names and sizes, and differ only in their bytes. */
    @BeforeEach
    void packASource() throws IOException {
        source = scratch.resolve("data/set");
        pack = scratch.resolve("data/set.balefs");
        sh("""
                for split in train val; do for class in a b c; do
                    mkdir -p data/set/$split/$class
                    for i in {10..19}; do printf '%5s %s' $split $class$i >data/set/$split/$class/$i; done
                done; done
                ln -s train data/set/link""");
        assertThat(pack(source, pack, false).writtenFiles()).isEqualTo(60);
    }

    private String sh(String script) throws IOException {
        Process process = new ProcessBuilder("bash", "-ec", "umask 022\n" + script)
                .directory(scratch.toFile())
                .redirectErrorStream(true)
                .start();
        String output = new String(process.getInputStream().readAllBytes(), UTF_8).strip();
        assertThat(process.onExit().join().exitValue()).as(output).isZero();
        return output;
    }

    private static PackProgress pack(Path from, Path to, boolean rebind) throws IOException {
        return pack(from, to, rebind, false);
    }

    private static PackProgress pack(Path from, Path to, boolean rebind, boolean full) throws IOException {
        Manifest.Recipe all = new Manifest.Recipe(1 << 20, Long.MAX_VALUE, List.of());
        return PackFixture.pack(
                from,
                to,
                new PackOptions(before -> all, full, false, rebind, false, null, TaskRank.SINGLE_TASK),
                new FakeClock());
    }

    private PackDrift drift() throws IOException {
        try (PosixSource original = PackFixture.open(source);
                PosixSource directory = PackFixture.open(pack)) {
            return PackDrift.sample(original, directory, Manifest.read(directory));
        }
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "chmod -R g+w data/set",
                "chmod -R o-rx data/set",
                "cp -al data/set linked",
                "find data/set -exec touch -h -d 2020-01-01 {} +",
                "cp -r data/set copy; rm -r data/set; mv copy data/set"
            })
    void newAttributesArePublishedWithoutWritingAnyFile(String change) throws IOException {
        sh(change);
        assertThat(drift().isStale()).isTrue();

        assertThat(pack(source, pack, false).writtenFiles()).isZero();

        assertThat(PackFixture.verify(source, pack)).isEmpty();
        assertThat(drift().changedFiles() + drift().changedDirectories()).isZero();
    }

    @Test
    void aFileWithOtherBytesIsWrittenAgainEvenWithItsOldSizeAndMtime() throws IOException {
        sh("cd data/set; head -c 5M /dev/urandom >large; truncate -s 6M sparse; cp sparse untouched");
        assertThat(pack(source, pack, false).writtenFiles()).isEqualTo(3);
        sh("""
                cd data/set; chmod -R g+w .
                edit() { touch -r $1 ../stamp; printf EDIT | dd of=$1 bs=1 seek=$2 conv=notrunc; touch -r ../stamp $1; }
                edit train/a/10 0; edit large 5000000; edit sparse 6291452""");

        assertThat(pack(source, pack, false).writtenFiles()).isEqualTo(3);

        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void aDamagedCopyIsNotKeptWhenItsAttributesChange() throws IOException {
        sh("sed -i 's/train a10/TRAIN a10/' data/set.balefs/*.tar; chmod -R g+w data/set");

        assertThat(pack(source, pack, false).writtenFiles()).isEqualTo(1);

        assertThat(PackFixture.verify(source, pack)).isEmpty();
    }

    @Test
    void verifyCallsWrongBytesUnderAValidChecksumDamage() throws IOException {
        // The pack gets the old bytes of one file under its current attributes, as a faulty read would leave it.
        sh("printf 'TRAIN a10' >data/set/train/a/10");
        SourcePath path = SourcePath.of("train/a/10");
        try (PosixSource original = PackFixture.open(source);
                WorkDirectory workDirectory = WorkDirectory.open(
                        pack.toString(), 0, PackPermissions.of(original, pack.toString()), new SourceMetrics());
                OpenFileCache open = new OpenFileCache();
                ScratchDb database = ScratchDb.open("balefs-test-")) {
            Manifest base = workDirectory.directory().current();
            ShardTable shards = new ShardTable();
            base.shards().forEach(shards::add);
            EntryTable entries = new EntryTable(database);
            PackIndex.open(workDirectory.directory().reader(base, open))
                    .scan((at, entry) -> entries.add(
                            at.equals(path)
                                    ? entry.withName(entry.directory(), entry.name(), original.stat(path, true))
                                    : entry));
            workDirectory.publish(
                    IndexBuilder.scan(entries, shards)
                            .write(workDirectory, database, shard -> true, base.recipe(), base.audience()),
                    base);
        }

        assertThat(PackFixture.verify(source, pack)).singleElement().satisfies(found -> {
            assertThat(found.kind()).isEqualTo(Inspection.Problem.DAMAGED);
            assertThat(found.examples()).singleElement().asString().startsWith("train/a/10: its packed bytes differ");
        });
    }

    @Test
    void aFileThatBecomesRestrictedLeavesTheShardsAlthoughItsBytesAreTheSame() throws IOException {
        sh("chmod -R g+w data/set; chmod 600 data/set/train/a/10");

        assertThat(pack(source, pack, false).leftOut().count(PackProgress.Reason.RESTRICTED))
                .isEqualTo(1);

        assertThat(sh("cat data/set.balefs/* | grep -ao 'train a1[01]'")).isEqualTo("train a11");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            data/set/train | true
            data           | true
            empty          | mkdir -m 700 empty
            unrelated      | mkdir unrelated; for i in {1..70}; do echo $i >unrelated/$i; done
            twin           | cp -a data/set twin; cd twin; mv train swap; mv val train; mv swap val
            """)
    void anotherTreeIsRefusedAndThePackIsLeftAlone(String other, String making) throws IOException {
        sh(making);
        String before = sh(PACK_STATE);

        for (boolean rebind : List.of(true, false)) {
            assertThatThrownBy(() -> pack(scratch.resolve(other), pack, rebind))
                    .isInstanceOf(UserError.class)
                    .hasMessageContainingAll(other + " is not the tree that " + pack + " was made from", "--full");
        }

        assertThat(sh(PACK_STATE)).isEqualTo(before);
        pack(scratch.resolve("data/set/val"), pack, true, true);
        assertThat(PackFixture.verify(scratch.resolve("data/set/val"), pack)).isEmpty();
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            mv data/set new                                                  | 0
            cp -r data/set new                                               | 0
            cp -a data/set new; rm -r new/val/a; echo x >new/train/a/10      | 1
            """)
    void aMovedOrCopiedTreeRebinds(String making, long written) throws IOException {
        sh(making);

        assertThat(pack(scratch.resolve("new"), pack, true).writtenFiles()).isEqualTo(written);

        assertThat(PackFixture.verify(scratch.resolve("new"), pack)).isEmpty();
    }

    @Test
    void aSourceWhoseFilesHaveAllChangedIsPackedAgainWhereverItsPackIs() throws IOException {
        Path elsewhere = scratch.resolve("elsewhere.balefs");
        pack(source, elsewhere, false);
        sh("for file in data/set/*/*/*; do echo more >>$file; done");

        assertThat(pack(source, pack, false).writtenFiles()).isEqualTo(60);
        assertThat(pack(source, elsewhere, false).writtenFiles()).isEqualTo(60);
    }

    @Test
    void driftTellsChangedDirectoriesFromChangedFilesInAFewStats() throws IOException {
        assertThat(drift().isStale()).isFalse();
        sh("touch data/set/train/a/new data/set/train/a/10");
        assertThat(drift().isStale()).isFalse();

        sh("for directory in data/set data/set/*/*/; do touch $directory/new; done");
        PackDrift added = drift();
        assertThat(added.isStale()).isTrue();
        assertThat(added.changedDirectories()).isEqualTo(added.directories());
        assertThat(added.changedFiles()).isLessThanOrEqualTo(1);

        sh("rm -r data/set/*");
        PackDrift removed = drift();
        assertThat(removed.changedFiles()).isEqualTo(removed.files()).isBetween(15, 20);
    }

    @Test
    void hardLinksAreUnpackedAsLinks() throws IOException {
        sh("cp -al data/set/train data/set/again; mkdir out");
        pack(source, pack, false);

        assertThat(PackFixture.unpack(pack, scratch.resolve("out"))).isEmpty();

        assertThat(sh("diff -r data/set out; find out -type f -links 2 | wc -l"))
                .isEqualTo("60");
        assertThat(Files.isSameFile(scratch.resolve("out/train/b/15"), scratch.resolve("out/again/b/15")))
                .isTrue();
    }
}
