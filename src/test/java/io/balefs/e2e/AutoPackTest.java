package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.bench.SimulatedFilesystem;
import io.balefs.util.Await;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** {@code --auto-pack} through real mounts. A mount with a cache directory of its own stands for a node. */
class AutoPackTest {
    private static final int FILES = 1000;

    /** Slow enough for a packer to be caught in the middle of its work. */
    private static final SimulatedFilesystem.Model SLOW = new SimulatedFilesystem.Model(2000, 4, 0, 1000);

    @RegisterExtension
    final Rig rig = new Rig();

    private List<String> dataset() throws IOException {
        return rig.buildOnce("server/data", () -> rig.images("server/data", FILES, 8000));
    }

    private JsonNode autoPack(String mountPoint) throws IOException {
        return rig.status(mountPoint).required("auto_pack");
    }

    private JsonNode await(String mountPoint, String state) throws IOException {
        Await.until(mountPoint + " is " + state, () -> {
            Threads.sleep(20);
            return autoPack(mountPoint).required("state").asText().equals(state);
        });
        return autoPack(mountPoint);
    }

    private String awaitFailure(String mountPoint) throws IOException {
        String detail = await(mountPoint, "failed").required("detail").asText();
        assertThat(rig.warnings(mountPoint)).contains("auto_pack");
        return detail;
    }

    private ProcessHandle awaitPacker() throws IOException {
        Await.until("files are packed", () -> {
            Threads.sleep(20);
            JsonNode now = autoPack("mnt");
            assertThat(now.required("state").asText()).as("%s", now).isIn("waiting", "packing");
            return now.required("files_done").asLong() > 0;
        });
        return ProcessHandle.of(rig.figure("/pid"))
                .orElseThrow()
                .children()
                .filter(child -> child.info().commandLine().orElse("").endsWith("auto-pack"))
                .findAny()
                .orElseThrow();
    }

    @Test
    void oneOfTwoNodesPacksAndAThirdNeedsFewRequests() throws IOException {
        List<String> names = dataset();
        rig.simulate();
        Rig.Counts raw = rig.load(() -> rig.epoch("shared/data", "server/data", names));

        rig.ok("""
                balefs mount shared/data mnt --auto-pack --cache-dir a & pids=$!
                balefs mount shared/data mnt2 --auto-pack --cache-dir b --freshness frozen & pids="$pids $!"
                """ + Rig.AWAIT_PIDS);
        boolean firstPacked = await("mnt", "published").required("files_done").asLong() == FILES;
        await("mnt2", "published");

        String packer = firstPacked ? "mnt" : "mnt2";
        String other = firstPacked ? "mnt2" : "mnt";
        assertThat(rig.ok("ls server/data.balefs/auto-pack; ls tmp")).isEqualTo("turn-1");
        assertThat(rig.figure(packer, "/source_load/metadata_requests")).isGreaterThan(2 * FILES);
        assertThat(rig.figure(packer, "/source_load/bytes_read")).isGreaterThanOrEqualTo(raw.bytesRead());
        assertThat(rig.figure(packer, "/source_load/bytes_written")).isGreaterThan(raw.bytesRead());
        assertThat(rig.figure(other, "/source_load/metadata_requests")).isLessThan(150);
        // The packer has left what it read in the node's cache, so the source need not send the shards.
        assertThat(rig.load(() -> rig.epoch(packer, "server/data", names)).bytesRead())
                .isLessThan(raw.bytesRead() / 10);

        rig.ok("balefs-in-process unmount mnt; balefs mount shared/data mnt --auto-pack --cache-dir c --check-rate 0");
        Rig.Counts third = rig.load(() -> rig.epoch("mnt", "server/data", names));
        assertThat(20 * third.metadataRequests()).isLessThan(raw.metadataRequests());
        await("mnt", "current");
        rig.ok("balefs-in-process verify shared/data --deep");
    }

    @Test
    void packingOutlastsAJobARestartAndAKilledPacker() throws IOException {
        List<String> names = dataset();
        rig.simulate(SLOW);

        Rig.Run job = rig.sh("""
                balefs run shared/data --auto-pack --report report.json -- sh -c \
                    'until ls server/data.balefs/work-*/shard-* 2>/dev/null; do sleep 0.05; done; exit 7'""");
        assertThat(job.status()).isEqualTo(7);
        assertThat(rig.json("cat report.json")
                        .findValue("auto_pack")
                        .required("state")
                        .asText())
                .isEqualTo("packing");
        rig.eventually("ls server/data.balefs/work-*/ledger-? && test -z \"$(ls tmp)\"");
        String firstShard = rig.ok("cd server/data.balefs; ls shard-* | head -1");

        rig.ok("balefs mount shared/data mnt --auto-pack");
        // The first packer is suspended, so that it cannot finish, and the restart must not depend on it.
        ProcessHandle beforeRestart = awaitPacker();
        rig.ok("kill -STOP " + beforeRestart.pid() + "; balefs restart mnt; kill -CONT " + beforeRestart.pid());
        awaitPacker().destroyForcibly();
        Await.until("the first packer ends", () -> !beforeRestart.isAlive());
        assertThat(awaitFailure("mnt")).contains("the packer ended with status 137");
        long datasetBytes = rig.epoch("mnt", "server/data", names);
        rig.ok("balefs-in-process unmount mnt");

        rig.stopSimulating();
        rig.simulate();
        rig.ok("balefs mount shared/data shared/data --auto-pack");
        await("shared/data", "published");
        assertThat(rig.figure("shared/data", "/served/reads_from_cache")).isZero();
        assertThat(rig.figure("shared/data", "/source_load/bytes_read")).isLessThan(datasetBytes / 10);
        assertThat(rig.ok("cat server/data.balefs/manifest.json")).contains(firstShard);
        assertThat(rig.ok("ls tmp; ls server/data.balefs | grep work- || true")).isEmpty();
        rig.ok("balefs-in-process verify shared/data --deep");
    }

    @Test
    void aPlaceThatIsFullOrClosedGivesAWarningWhoseRemedyWorks() throws IOException {
        Rig.requireRoot();
        rig.ok("""
                mkdir small closed; mount -t tmpfs -o size=6m tmpfs small; mkdir small/data
                for i in 1 2 3 4; do head -c 1000000 /dev/urandom >small/data/$i; done
                mount -t tmpfs tmpfs closed; mkdir closed/data; mount -o remount,ro closed
                balefs mount small/data mnt --auto-pack & pids=$!
                balefs mount closed/data mnt2 --auto-pack & pids="$pids $!"
                """ + Rig.AWAIT_PIDS);

        assertThat(awaitFailure("mnt2")).contains("cannot write", "BALEFS_PACK_DIR");
        assertThat(awaitFailure("mnt")).contains("more than half of", "BALEFS_PACK_DIR");
        assertThat(rig.ok("diff -r mnt small/data; ls small/data.balefs")).isEqualTo("auto-pack");

        rig.ok("balefs-in-process unmount mnt; BALEFS_PACK_DIR=$PWD/store balefs mount small/data mnt --auto-pack");
        await("mnt", "published");
        assertThat(rig.status().requiredAt("/pack/path").asText()).contains("/store/");
    }

    @Test
    void aJobPacksOnlyThoseOfItsSourcesThatNeedIt() throws IOException {
        rig.ok("""
                mkdir -p new stale above/inner below/set alone output models--m/snapshots/1
                for set in new stale above/inner below/set alone output; do echo one >$set/file; done
                balefs-in-process pack stale; balefs-in-process pack above; balefs-in-process pack below/set
                balefs-in-process pack alone --all
                echo changed >stale/file; echo changed >alone/file""");

        rig.ok("""
                balefs run new stale above/inner below alone models--m/snapshots/1 --writable-source output \
                    --auto-pack --report report.json -- sh -c '
                    for set in new stale below alone; do
                        until grep -qs ^ended $set.balefs/auto-pack/*; do sleep 0.05; done
                    done'""");

        JsonNode mounts = rig.json("cat report.json").required("mounts");
        assertThat(mounts)
                .map(mount -> rig.path("")
                                .relativize(rig.path(mount.findValue("source").asText())) + " "
                        + mount.findPath("auto_pack").path("state").asText("off"))
                .containsExactlyInAnyOrder(
                        "new published",
                        "stale published",
                        "above/inner current",
                        "below failed",
                        "alone failed",
                        "models--m/snapshots/1 failed",
                        "output off");
        assertThat(mounts.findValuesAsText("detail"))
                .anyMatch(detail -> detail.contains("packs of their own"))
                .anyMatch(detail -> detail.contains("stand alone"));
        rig.ok("balefs-in-process verify stale --deep; test ! -e above/inner.balefs -a ! -e output.balefs");
        assertThat(rig.ok("ls models--m/snapshots")).isEqualTo("1");
    }
}
