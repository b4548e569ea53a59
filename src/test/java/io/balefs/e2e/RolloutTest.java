package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** {@code balefs run --experiment} runs each job in its arm, records a result, and never stops the job. */
final class RolloutTest {
    private static final String RUN = "balefs run --experiment e.toml src -- ";
    private static final String PRINT_MOUNT_TYPE = "sh -c 'findmnt -no FSTYPE,VFS-OPTIONS src || echo raw'";

    @RegisterExtension
    final Rig rig = new Rig();

    private void writeExperiment(String results, String arm) throws IOException {
        Files.writeString(rig.path("e.toml"), "results = '" + results + "'\n[arms.cached]\n" + arm);
    }

    @Test
    void eachArmRunsWhereItShouldAndIsReported() throws IOException {
        writeExperiment("out", "share = 100\nwritable = true");
        assertThat(rig.ok("SLURM_JOB_ID=1 " + RUN + PRINT_MOUNT_TYPE)).matches("fuse.balefs +rw.*");
        assertThat(rig.sh("SLURM_JOB_ID=1 " + RUN + "sh -c 'exit 7'").status()).isEqualTo(7);
        writeExperiment("out", "share = 0");
        assertThat(rig.ok("SLURM_JOB_ID=2 " + RUN + PRINT_MOUNT_TYPE)).isEqualTo("raw");

        JsonNode raw = rig.json("cat out/job-2-*.json");
        assertThat(List.of(
                        raw.get("arm").asText(),
                        raw.get("workload").asText(),
                        raw.get("exit_status").asText()))
                .containsExactly("raw", "sh", "0");
        assertThat(raw.get("duration_seconds").asDouble()).isPositive();
        assertThat(raw.get("gpu_utilization_percent").isNull()
                        && raw.get("storage").isNull())
                .isTrue();

        String report = rig.ok("echo '{' >out/broken.json; balefs ab report out");
        assertThat(report).containsPattern("sh: cached +1 +100.0 %").contains("broken.json is left out");
        assertThat(report.lines().reduce((a, b) -> b).orElseThrow())
                .matches("Verdict: not enough data: about \\d+ more runs are needed.");
    }

    @ParameterizedTest
    @CsvSource({
        "out, share = many, is not valid TOML, 0",
        "/proc/none, share = 100, cannot write to the results directory, 0",
        "out, share = 100;cache-dir = 'src/inside', cannot mount, 1"
    })
    void nothingThatIsBrokenStopsTheJob(String results, String arm, String warning, int recorded) throws IOException {
        writeExperiment(results, arm.replace(';', '\n'));
        Rig.Run run = rig.sh(RUN + PRINT_MOUNT_TYPE);
        assertThat(List.of(run.status(), run.out())).containsExactly(0, "raw");
        assertThat(run.err()).contains("warning: ", warning);
        assertThat(rig.ok("grep -ls '\"mount_failed\":true' out/* || true").lines())
                .hasSize(recorded);
    }

    @Test
    void countersAreRecordedAndAResultOutlastsTheDaemonsCrash() throws IOException {
        rig.simulate();
        writeExperiment("out", "share = 0");
        rig.ok(
                "mkdir server/data; echo bytes >server/data/file; balefs run --experiment e.toml --job-id a shared/data -- cat shared/data/file");
        assertThat(rig.json("cat out/job-a-*").requiredAt("/storage/bytes_read").asInt())
                .isEqualTo(6);

        writeExperiment("out", "share = 100");
        rig.ok(
                "balefs run --experiment e.toml --job-id b --workload crash shared/data -- sh -c 'balefs restart shared/data && cat shared/data/file'");
        JsonNode result = rig.json("cat out/job-b-*");
        assertThat(List.of(
                        result.get("workload").asText(),
                        result.get("exit_status").asText()))
                .containsExactly("crash", "0");
        assertThat(result.get("missing").toString()).contains("before the daemon was restarted");
    }
}
