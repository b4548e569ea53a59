package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The closing lines of {@code balefs run} are true, and a job that follows their advice gets no more of it. */
final class AdviceTest {
    private static final int FILES = 600;

    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeDatasets() throws IOException {
        rig.buildOnce("server", () -> rig.ok("""
                python3 - <<'END'
                import os, pathlib
                def write(path, size=100):
                    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
                    pathlib.Path(path).write_bytes(os.urandom(size))
                os.makedirs("server/hub/snapshots/main")
                for i in range(%d):
                    write(f"server/images/{i %% 3}/{i}.jpg", 30000)
                    write(f"server/folders/{i // 2}/{i}.jpg")
                    write(f"server/hub/blobs/{i}")
                    os.symlink(f"../../blobs/{i}", f"server/hub/snapshots/main/{i}.jpg")
                END""".formatted(FILES)));
        rig.simulate();
    }

    /** Reads every file of a source in a job, and returns the job's standard error. */
    private List<String> read(String source, String options) throws IOException {
        return run(options + " shared/" + source + " -- sh -c 'find {} -name \"*.jpg\" | xargs cat >/dev/null'");
    }

    private List<String> run(String arguments) throws IOException {
        Rig.Run run = rig.sh("rm -rf cache; balefs run --pack-dir store --report report.json " + arguments);
        assertThat(run.status()).as(run.err()).isZero();
        return run.err()
                .replace("store" + rig.path(""), "store")
                .replace(rig.path("") + "/", "")
                .lines()
                .toList();
    }

    private String adviceKind() throws IOException {
        return rig.json("cat report.json").at("/advice/kind").asText("none");
    }

    private void pack(String arguments) throws IOException {
        rig.ok("balefs-in-process pack --pack-dir $PWD/store " + arguments);
    }

    @Test
    void withoutAPackTheAdviceIsToPackAndThenTheFiguresAreTrue() throws IOException {
        assertThat(read("images", "")).last().asString().contains("has no pack", "balefs pack shared/images");
        assertThat(adviceKind()).isEqualTo("no_pack");
        assertThat(read("images", "--no-packs")).hasSize(1);
        assertThat(read("images", "--quiet")).isEmpty();
        assertThat(adviceKind()).isEqualTo("no_pack");

        pack("shared/images");
        long raw = rig.load(() -> rig.ok("find shared/images -name '*.jpg' | xargs cat >/dev/null"))
                .metadataRequests();
        long mounted = rig.load(() -> {
                    assertThat(read("images", ""))
                            .singleElement()
                            .asString()
                            .startsWith("balefs: served 600 files")
                            .containsPattern("with the pack store/.*images.balefs and saved at least \\d+ ");
                    return true;
                })
                .metadataRequests();

        JsonNode status = rig.json("cat report.json").at("/mounts/0");
        assertThat(status.at("/served/requests_saved").asLong()).isBetween(1L, raw - mounted);
    }

    @Test
    void aJobThatReadsNothingIsToldSo() throws IOException {
        assertThat(run("shared/images -- true"))
                .last()
                .asString()
                .startsWith("balefs: nothing was read under shared/images.");
        assertThat(run("shared/images shared/folders --writable-source tmp -- cat {}/0/0.jpg >/dev/null"))
                .last()
                .asString()
                .startsWith("balefs: nothing was read under shared/folders.");
        assertThat(rig.sh("balefs run shared/images -- false").err()).doesNotContain("nothing was read");
    }

    @Test
    void doctorAndPackSayWhatAParentOrAnArchiveNeeds() throws IOException {
        pack("shared/folders");

        assertThat(rig.sh("balefs doctor --pack-dir store shared").out())
                .contains("uses the 1 pack of its subdirectories");
        assertThat(rig.sh("touch set.tar; balefs pack set.tar").err()).contains("balefs pack --from set.tar");
    }

    @Test
    void aStalePackIsToBePackedAgain() throws IOException {
        rig.ok("cp -a server/images copy");
        rig.settle();
        pack("copy");
        rig.ok("touch copy/*/*");

        assertThat(run("copy -- sh -c 'cat copy/*/* >/dev/null'"))
                .last()
                .asString()
                .contains("stale pack", "balefs pack copy");
    }

    @Test
    void linksThatLeadOutsideAreToBeFollowed() throws IOException {
        assertThat(read("hub/snapshots/main", ""))
                .last()
                .asString()
                .contains("600 links", "to shared/hub/blobs", "--follow-links");

        pack("--follow-links shared/hub/snapshots/main");
        Rig.Counts load = rig.load(() -> assertThat(read("hub/snapshots/main", "--follow-links"))
                .singleElement()
                .asString()
                .contains("served 600 files", "2 packs", "blobs.balefs"));

        assertThat(load.opens()).isLessThan(FILES / 10);
        assertThat(rig.sh("balefs run --follow-links --no-namespace shared/hub/snapshots/main -- ls {}")
                        .err())
                .contains("--follow-links needs the mounts at their sources' own paths");
    }

    @Test
    void linksToAMountedDirectoryOrByWayOfAnotherLinkAreNoReason() throws IOException {
        rig.ok("""
                mkdir -p real/train real/val; echo 1 >real/train/file; echo 2 >real/val/file
                ln -s real alias; ln -s ../real/train src/train; ln -s $PWD/alias/val/file src/file""");

        assertThat(run("--follow-links src -- cat src/train/file src/file"))
                .singleElement()
                .asString()
                .contains("served 2 files");
    }

    @Test
    void aFolderForEachSampleCallsForSampledFreshness() throws IOException {
        pack("shared/folders");

        assertThat(read("folders", "")).last().asString().contains("folder for every few files", "--freshness sampled");
        assertThat(read("folders", "--freshness sampled")).hasSize(1);
    }

    @Test
    void aCacheThatIsTooSmallIsNamed() throws IOException {
        pack("shared/images");

        assertThat(read("images", "--cache-size 8M"))
                .last()
                .asString()
                .contains("(8.0 MiB) is too small", "--cache-size");
    }

    @Test
    void aMountLogsItsAdviceAndItsStatusShowsIt() throws IOException {
        rig.ok("balefs mount shared/images mnt; cat mnt/*/* >/dev/null");
        String log = rig.status().get("log_file").asText();

        assertThat(rig.ok("balefs-in-process status mnt")).containsPattern("advice +\\S+images has no pack");
        assertThat(rig.ok("balefs-in-process unmount mnt; cat " + log)).containsOnlyOnce("has no pack");
    }
}
