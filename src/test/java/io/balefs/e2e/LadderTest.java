package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Json;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** What the rungs of {@code balefs bench ladder} mount. */
final class LadderTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSources() throws IOException {
        rig.images("src", 200, 1000);
        rig.ok("mkdir labels; echo cat >labels/all");
        rig.settle();
        rig.ok("balefs-in-process pack src");
    }

    @Test
    void eachRungMountsEverySourceWithItsOwnFeatureAndTheUsersOptions() throws IOException {
        Files.writeString(rig.path("job"), """
                set -e
                cat "$1"/*/* "$BALEFS_ROOT_2/all" >/dev/null
                for root; do balefs-in-process status --json "$root" >>statuses 2>/dev/null || true; done
                """);
        JsonNode run = rig.json(
                "balefs bench ladder src labels --ttl 1h --cache-size 1G --repeats 1 --json -- sh job {} {root2}");

        List<String> mounts =
                Json.MAPPER
                        .readerFor(JsonNode.class)
                        .<JsonNode>readValues(rig.path("statuses").toFile())
                        .readAll()
                        .stream()
                        .map(status -> LocalPaths.name(status.required("source").asText())
                                + (status.hasNonNull("pack") ? " pack " : " no pack ")
                                + status.requiredAt("/cache/limit_bytes").asLong() + " "
                                + status.required("ttl_seconds").asLong())
                        .distinct()
                        .toList();
        assertThat(mounts)
                .containsExactly(
                        "src pack 0 3600", "labels pack 0 3600",
                        "src no pack 0 3600", "labels no pack 0 3600",
                        "src pack 1073741824 3600", "labels pack 1073741824 3600");
        assertThat(run.requiredAt("/subject/mount options").asText()).isEqualTo("--cache-size 1G --ttl 1h");
        assertThat(run.required("notes").toString()).contains("found from the command's reads of the dataset");
        assertThat(run.required("rungs"))
                .allSatisfy(rung -> assertThat(rung.required("startup_seconds").asDouble()
                                + rung.required("steady_seconds").asDouble())
                        .isCloseTo(rung.required("seconds").asDouble(), within(1e-6)));
        assertThat(rig.ok("ls -A")).doesNotContain(".balefs-bench", "labels.balefs");
        assertThat(rig.mounts()).isEmpty();
    }

    /** Each rank has a host name of its own, in a network that has only loopback. */
    @Test
    void severalNodesAddTheClusterRungAndMeetAfterEveryStep() throws IOException {
        assumeTrue(Host.uid() == 0);
        rig.ok("rm -r src.balefs"); // the first rank has to make the whole pack
        Files.writeString(rig.path("nodes"), """
                ip link set lo up
                for rank in 0 1; do
                  OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=$rank unshare --uts sh -c "echo node$rank >/proc/sys/kernel/hostname
                    exec balefs bench ladder src --simulate --batch 4 --compute-time 2ms --cluster-address lo --repeats 1 --json" & pids+=" $!"
                done
                """ + Rig.AWAIT_PIDS);
        JsonNode run = rig.json("unshare --net bash -e nodes");

        assertThat(run.required("rungs").findValuesAsText("name"))
                .containsExactly("raw", "packed", "metadata-cache", "staging", "cluster");
        assertThat(run.required("notes").toString()).doesNotContain("could not reach");
        assertThat(rig.ok("ls -A balefs-results").lines()).hasSize(2);
        assertThat(rig.mounts()).isEmpty();
    }

    @Test
    void aPackThatIsOutOfDateLowersTheConfidence() throws IOException {
        rig.ok("cp -r src copy; rm -r src; mv copy src");
        JsonNode run = rig.json(
                "balefs bench ladder src --packs src.balefs --repeats 1 --json -- sh -c 'cat {}/*/* >/dev/null'");
        assertThat(run.requiredAt("/summary/confidence").asText())
                .startsWith("Low")
                .contains("run balefs pack");
    }
}
