package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.StandardCopyOption;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Updating a pack: under readers, by several tasks, after damage, and when the packer is killed. */
final class RepackTest {
    private static final String LIST_SHARDS = "ls src.balefs/*.tar";

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> names;

    @BeforeEach
    void makeSource() throws IOException {
        names = rig.buildOnce("src", () -> rig.images("src", 1000, 12_000));
    }

    private void assertThePackIsTheSource() throws IOException {
        assertThat(rig.ok("balefs-in-process verify src --deep")).contains("matches its source", "can stand alone");
    }

    @Test
    void aRepackWritesLittleWhileReadersSeeOnlyWholeFiles() throws IOException {
        long whole = rig.json("balefs-in-process pack src --json")
                .required("pack_bytes_written")
                .asLong();
        rig.ok("cp -r src old; balefs mount src mnt --ttl 500ms");
        String generation = rig.status().requiredAt("/pack/generation").asText();
        List<String> changed = names.subList(0, 10);
        byte[] fresh = new byte[9000];
        AtomicBoolean done = new AtomicBoolean();
        FutureTask<Boolean> reader = new FutureTask<>(() -> {
            while (!done.get()) {
                for (String name : names.subList(1, 50)) {
                    try (Fd file = Fd.open(rig.path("mnt/" + name).toString(), Fd.O_RDONLY)) {
                        file.dropPages();
                        assertThat(FdStreams.input(file).readAllBytes())
                                .satisfiesAnyOf(
                                        read -> assertThat(read).isEqualTo(fresh),
                                        read -> assertThat(rig.path("old/" + name))
                                                .hasBinaryContent(read));
                    }
                }
            }
            return true;
        });
        try (InputStream held = Files.newInputStream(rig.path("mnt/" + changed.get(0)))) {
            Threads.start("reader", reader);
            for (String name : changed) {
                Files.move(
                        Files.write(rig.path("tmp/new"), fresh),
                        rig.path("src/" + name),
                        StandardCopyOption.ATOMIC_MOVE);
            }

            JsonNode repack = rig.json("balefs-in-process pack src --json");
            rig.eventually("! balefs-in-process status mnt --json | grep " + generation);
            done.set(true);

            assertThat(Threads.await(reader)).isTrue();
            assertThat(repack.required("written_files").asInt()).isEqualTo(10);
            assertThat(repack.required("pack_bytes_written").asLong()).isLessThan(whole / 20);
            rig.ok("kill -9 " + rig.figure("/pid"));
            assertThat(held).hasBinaryContent(Files.readAllBytes(rig.path("old/" + changed.get(0))));
        }
        rig.epoch("mnt", "src", names);
        assertThat(rig.figure("/source_load/calls/open")).isLessThan(100);
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    void aMountFindsAPackThatAppearsLater() throws IOException {
        rig.ok("balefs mount src mnt --ttl 500ms; balefs-in-process pack src");

        rig.eventually("balefs-in-process status mnt | grep '1 shard'");
        assertThat(rig.warnings()).isEmpty();
    }

    @Test
    void aDryRunWritesNothingAndNorDoesARunWithNoChange() throws IOException {
        assertThat(rig.ok("balefs-in-process pack src --dry-run; ls"))
                .startsWith("Would write 1,000 files")
                .doesNotContain("\nsrc.balefs");
        String before = rig.ok("balefs-in-process pack src >/dev/null; cksum src.balefs/*");

        assertThat(rig.json("balefs-in-process pack src --json")
                        .required("state")
                        .asText())
                .isEqualTo("unchanged");
        assertThat(rig.ok("echo x >src/new; balefs-in-process pack src --dry-run --compact --prune"))
                .startsWith("Would write 1 file");
        assertThat(rig.ok("cksum src.balefs/*")).isEqualTo(before);
    }

    @Test
    void compactingAndPruningGiveSpaceBackAfterTheGracePeriod() throws IOException {
        long before = Long.parseLong(
                rig.ok("balefs-in-process pack src --shard-size 2M >/dev/null; du -sb src.balefs | cut -f1"));
        String old = rig.ok(LIST_SHARDS);

        assertThat(rig.ok("rm src/*/*[0-6].jpg; balefs-in-process pack src --compact --prune"))
                .contains("mostly dead, and rewritten", "within the grace period");
        assertThat(rig.ok(LIST_SHARDS).lines()).containsAll(old.lines().toList());

        assertThat(Long.parseLong(
                        rig.ok("balefs-in-process pack src --prune --grace 0 >/dev/null; du -sb src.balefs | cut -f1")))
                .isLessThan(before * 4 / 10);
        assertThePackIsTheSource();
    }

    @Test
    void theRecipeIsKeptAndVerifySaysWhatCannotStandAlone() throws IOException {
        rig.ok(
                "head -c 5M /dev/urandom >src/large; balefs-in-process pack src --exclude class001 --exclude '*7.jpg'; touch src/class000/new7.jpg");

        assertThat(rig.json("balefs-in-process pack src --json")
                        .required("packed_files")
                        .asInt())
                .isEqualTo(450);
        assertThat(rig.json("balefs-in-process verify src --json")
                        .required("not_packed")
                        .asInt())
                .isEqualTo(53);
        assertThat(rig.sh("balefs-in-process verify src.balefs").status()).isEqualTo(1);
        rig.ok(
                "balefs mount src mnt; diff -r src mnt; balefs-in-process pack src --all --exclude ''; balefs-in-process pack src --exclude '*.jpg'; balefs-in-process pack src --exclude ''");
        assertThePackIsTheSource();
    }

    @Test
    void aBadPatternInTheManifestStopsOnlyThePacker() throws IOException {
        rig.ok(
                "balefs-in-process pack src --exclude pattern; sed -i 's/pattern/[a/' src.balefs/manifest.json; balefs mount src mnt");

        assertThat(rig.warnings()).isEmpty();
        assertThat(rig.sh("balefs pack src").err()).contains("--exclude must replace");
    }

    @Test
    void verifyNamesEachKindOfDriftAndDamage() throws IOException {
        rig.ok(
                "balefs-in-process pack src; cd src/class000; echo x >added; rm image0000001.jpg; echo x >>image0000002.jpg");

        Rig.Run drift = rig.sh("balefs verify src --json");
        assertThat(drift.status()).isEqualTo(1);
        assertThat(Json.MAPPER.readTree(drift.out()).required("examples").toString())
                .isEqualTo(
                        "{\"added\":[\"class000/added\"],\"removed\":[\"class000/image0000001.jpg\"],\"changed\":[\"class000/image0000002.jpg\"]}");

        rig.ok("balefs-in-process pack src --full --prune --grace 0; dd if=/dev/urandom of=$(" + LIST_SHARDS
                + ") bs=4k seek=100 count=1 conv=notrunc; balefs-in-process verify src");
        assertThat(rig.sh("balefs-in-process verify src --deep").out())
                .contains("Damaged in the pack", "fails its checksum");
    }

    /** Every step of publishing a pack is a rename. strace kills the packer as it enters the first, the second, and so on. */
    @Test
    void aKillAtEachStepLeavesAValidPackAndTheNextRunResumes() throws IOException {
        rig.ok(
                "rm -r src/class001 src/class000/*[1-9]?.jpg; balefs-in-process pack src; cp -a src.balefs before; cp -r src old; head -c 9000 /dev/urandom >src/new");
        Set<Integer> rewritten = new HashSet<>();
        for (int step = 1; ; step++) {
            rig.ok("rm -r src.balefs; cp -a before src.balefs");
            if (rig.sh("strace -fqq -o /dev/null -e trace=renameat -e inject=renameat:signal=KILL:when=" + step
                                    + " balefs pack src")
                            .status()
                    == 0) {
                assertThat(step).isGreaterThan(5);
                break;
            }
            rig.ok("rm -rf copy; balefs-in-process unpack src.balefs copy; diff -r old copy || diff -r src copy");
            rewritten.add(rig.json("balefs-in-process pack src --json")
                    .required("written_files")
                    .asInt());
            rig.ok("rm -rf copy; balefs-in-process unpack src.balefs copy; diff -r src copy");
        }
        assertThat(rewritten).containsExactlyInAnyOrder(0, 1);
    }

    @Test
    void aFullDiskKeepsThePreviousPackAndTheFinishedShards() throws IOException {
        Rig.requireRoot();
        rig.ok(
                "mv src/class001 .; mkdir src.balefs; mount -t tmpfs -o size=11M tmpfs src.balefs; balefs-in-process pack src --shard-size 1M; mv class001 src");

        assertThat(rig.sh("balefs pack src").err()).contains("No space left");
        rig.ok("balefs-in-process verify src.balefs --deep; mount -o remount,size=30M src.balefs");

        assertThat(rig.json("balefs-in-process pack src --json")
                        .required("written_files")
                        .asInt())
                .isBetween(1, 450);
        assertThePackIsTheSource();
    }

    @Test
    void unrelatedPackersDoNotDamageEachOther() throws IOException {
        rig.ok(
                "balefs-in-process pack src; for i in 1 2 3; do balefs pack src --full --shard-size ${i}M --prune --grace 0 & pids+=\" $!\"; done; "
                        + Rig.AWAIT_PIDS);

        assertThePackIsTheSource();
    }

    @Test
    void tasksPublishOnlyWhenAllAreDoneAndOneCanBeRerunAlone() throws IOException {
        rig.ok(
                "ln -s class000 src/link; mkdir src/empty; for rank in 0 1 3; do SLURM_JOB_ID=1 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=$rank balefs pack src & pids+=\" $!\"; done; "
                        + Rig.AWAIT_PIDS);
        assertThat(rig.path("src.balefs/manifest.json")).doesNotExist();

        JsonNode last = rig.json("balefs-in-process pack src --task 2/4 --json");

        assertThat(last.required("state").asText()).isEqualTo("published");
        assertThat(last.required("written_files").asInt()).isBetween(150, 350);
        assertThat(rig.ok("ls src.balefs").lines()).hasSize(6);
        assertThePackIsTheSource();
    }

    @Test
    void theLastTaskOfAJobAsksTheSourceOnlyAboutItsOwnShare() throws IOException {
        rig.simulate();
        String task =
                "SLURM_ARRAY_JOB_ID=9 SLURM_ARRAY_TASK_COUNT=4 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_ID=%s balefs pack shared/src";
        rig.ok("mv src server; for id in 1 2 3; do " + task.replace("%s", "$id")
                + "; done; cd server/src/class000; echo replaced >new; mv new image0000003.jpg");

        // The last task examines the directory that changed again, but not the other directory.
        assertThat(rig.load(() -> rig.ok(task.replace("%s", "4"))).opens()).isLessThan(400);
        rig.ok("balefs-in-process verify shared/src --deep");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "rm src.balefs/index-*",
                "rm src.balefs/index-* src.balefs/manifest.json",
                "cp -a src copy; rm -r src; mv copy src"
            })
    void aLostIndexOrACopyNeedsNoShardRewritten(String change) throws IOException {
        String shards = rig.ok(
                "head -c 5M /dev/urandom >src/large; balefs-in-process pack src --all >/dev/null; cksum src.balefs/*.tar");
        rig.ok(change);

        JsonNode report = rig.json("balefs-in-process pack src --all --json");

        assertThat(report.required("written_files").asInt()).isZero();
        assertThat(rig.ok("cksum src.balefs/*.tar")).contains(shards);
        assertThePackIsTheSource();
    }

    @Test
    void rebindPacksAgainAFileWhoseBytesDifferAndRefusesAnotherTree() throws IOException {
        rig.ok("balefs-in-process pack src; cp -a src copy; rm -r src; mv copy src; printf 12345678 | dd of=src/"
                + names.get(0) + " conv=notrunc");

        assertThat(rig.json("balefs-in-process pack src --rebind --json")
                        .required("written_files")
                        .asInt())
                .isEqualTo(1);
        Rig.Run mistake = rig.sh("balefs pack --rebind --packs src.balefs src/class000");
        assertThat(mistake.status()).isEqualTo(1);
        assertThat(mistake.err()).contains("class000 is not the tree that");
        assertThePackIsTheSource();
    }

    @Test
    void makingTheSourcePublicDoesNotExposeDeletedFiles() throws IOException {
        rig.ok(
                "chmod 700 src; echo top-secret >src/secret; balefs-in-process pack src; rm src/secret; chmod 755 src; balefs-in-process pack src");

        assertThat(rig.ok("find src.balefs -type f -perm -o+r | xargs grep -l top-secret || true"))
                .isEmpty();
        assertThePackIsTheSource();
    }

    @Test
    void aFileMadePrivateLeavesEveryShardAtTheNextRun() throws IOException {
        rig.ok(
                "echo top-secret >src/secret; balefs-in-process pack src; chmod 600 src/secret; balefs-in-process pack src");

        assertThat(rig.ok("grep -rl top-secret src.balefs || true")).isEmpty();
        rig.ok("balefs-in-process verify src --deep");
    }
}
