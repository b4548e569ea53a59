package io.balefs.measure.diagnose;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.util.Json;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DiagnoserTest {
    @TempDir
    Path scratch;

    private Path steps(String name, String row) throws IOException {
        return Files.writeString(scratch.resolve(name), "step_ms,data_ms,compute_ms\n" + (row + "\n").repeat(10));
    }

    private static Diagnoser diagnoser(String... stepFiles) {
        return new Diagnoser(
                new Diagnoser.Inputs(
                        List.of(),
                        null,
                        Duration.ZERO,
                        List.of(),
                        List.of(stepFiles),
                        RunLabel.NONE,
                        null,
                        List.of(),
                        List.of()),
                line -> {},
                line -> {});
    }

    @Test
    void aSavedResultIsComparedWithALaterRun() throws IOException {
        JsonNode cold =
                diagnoser(steps("cold.csv", "200,100,100").toString()).run().toJson();
        Path saved = Files.writeString(scratch.resolve("saved.json"), cold.toString());

        Diagnoser later = diagnoser("warm=" + steps("warm.csv", "102,2,100"));
        later.addSavedResults(List.of("cold=" + saved));

        assertThat(later.run().verdict().get(0)).contains("Bound by storage", "Warm caches remove 49.0 %");
        assertThat(later.hasFailed()).isFalse();
    }

    /** The saved run has the keys that the first release wrote for a watched job. */
    @Test
    void aWatchedRunOfTheFirstReleaseStillLoads() throws IOException {
        Path saved = Files.writeString(scratch.resolve("saved.json"), """
                {"schema": 1, "kind": "diagnose", "runs": [{
                  "label": {"warm": false, "checkpoints": null, "nodes": null}, "first_epoch": false, "steps": 0,
                  "figures": {}, "ranks": [], "storage_percent": null, "network_percent": null, "starved_rank": null,
                  "watched": {"figures": {"seconds": 2.0}, "read_from": "/data", "written_to": "", "filesystem": "nfs",
                    "storage_link_bytes_per_second": 0.0, "steady": false,
                    "threads": {"looks": 200, "thread_seconds": {"METADATA": 1.5}, "wait_percent": 75.0, "inline": true,
                      "busy_wait_percent": 75.0, "active_wait_percent": 90.0, "run_percent": 8.0, "early_reads": false}},
                  "finding": {"bound": "storage", "pattern": "metadata", "percent": 75.0, "firm": true,
                    "sentence": "It waited.", "cold_only": false},
                  "evidence": []}]}""");
        Diagnoser later = diagnoser();
        later.addSavedResults(List.of(saved.toString()));

        JsonNode result = later.run().toJson();
        assertThat(result.get("pattern").asText()).isEqualTo("metadata");
        assertThat(Json.MAPPER.readTree(result.get("runs").toString()))
                .isEqualTo(Json.MAPPER.readTree(saved.toFile()).get("runs"));
    }

    @Test
    void aSavedTraceIsNotAskedForAgain() throws IOException {
        Path trace = Files.writeString(scratch.resolve("trace.json"), """
                [{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "ts": 0, "dur": 100},
                 {"ph": "X", "cat": "user_annotation", "name": "data_wait", "ts": 0, "dur": 1},
                 {"ph": "X", "cat": "kernel", "name": "gemm", "ts": 1, "dur": 17}]""");
        Path saved = Files.writeString(
                scratch.resolve("saved.json"),
                new DiagnosisFixture().trace(trace).result().toString());
        Diagnoser later = diagnoser();
        later.addSavedResults(List.of(saved.toString()));

        assertThat(later.run().summary().recommendation()).contains("on the host");
    }

    @Test
    void theKeysOfASavedRunStayTheSame() throws IOException {
        JsonNode run = diagnoser(steps("a.csv", "200,100,100").toString())
                .run()
                .toJson()
                .at("/runs/0");

        assertThat(run.fieldNames())
                .toIterable()
                .containsExactly(
                        "label",
                        "first_epoch",
                        "steps",
                        "figures",
                        "ranks",
                        "storage_percent",
                        "network_percent",
                        "starved_rank",
                        "watched",
                        "finding",
                        "evidence");
        assertThat(run.get("label").fieldNames()).toIterable().containsExactly("warm", "checkpoints", "nodes");
        assertThat(run.get("finding").fieldNames())
                .toIterable()
                .containsExactly("bound", "pattern", "percent", "firm", "sentence", "cold_only");
    }

    @Test
    void anUnreadableFileIsAnErrorWhenNoJobIsWatched() {
        assertThatThrownBy(() -> diagnoser(scratch + "/absent.csv").run())
                .hasMessageContaining("cannot read step timers");
    }

    @Test
    void aLabelAndAPathMayBothContainAnEqualsSign() {
        assertThat(LabelledPath.parse("warm,nodes=4=lr=0.1/steps.csv"))
                .isEqualTo(new LabelledPath(new RunLabel(true, null, 4), "lr=0.1/steps.csv"));
        assertThat(LabelledPath.parse("lr=0.1/steps.csv"))
                .isEqualTo(new LabelledPath(RunLabel.NONE, "lr=0.1/steps.csv"));
    }
}
