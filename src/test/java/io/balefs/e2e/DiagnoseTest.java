package io.balefs.e2e;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.bench.SimulatedFilesystem;
import java.io.IOException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * {@code balefs diagnose} watches real jobs (src/test/python/jobs.py) on simfs. The delays are so long that the
 * machine's speed cannot change the diagnosis. The jobs run at a high priority where that is permitted, because time
 * spent waiting for a processor is counted as computing.
 */
final class DiagnoseTest {
    private static final String JOB = " -- /usr/bin/python3 -B $PROJECT/src/test/python/jobs.py ";
    private static final String WITH_GPUS = "LD_LIBRARY_PATH=$PROJECT/target/doubles ";

    @RegisterExtension
    final Rig rig = new Rig();

    private void serveSlowly() throws IOException {
        rig.buildOnce("server", () -> {
            rig.images("server/images", 200, 5000);
            return rig.ok("head -c 64M /dev/zero >server/large");
        });
        rig.simulate(new SimulatedFilesystem.Model(1000, 4, 300, 50));
    }

    @ParameterizedTest
    @CsvSource({
        "metadata, storage, metadata, storage, balefs pack $/shared",
        "bandwidth, storage, bandwidth, storage, --cache-dir LOCAL_DISK $/shared",
        "checkpoint, storage, checkpoint, storage, balefs bench checkpoint $/shared",
        "decode, input, null, compute, Decoding is the limit"
    })
    void eachJobGetsItsDiagnosis(String kind, String bound, String pattern, String withoutTimers, String advice)
            throws IOException {
        serveSlowly();
        // The two jobs run at the same time, which saves time and only makes storage slower still.
        JsonNode timed = rig.json("nice -n -15 balefs diagnose --json --output untimed.json" + JOB + kind
                + " shared 2 >/dev/null &\n" + "nice -n -15 balefs diagnose --json --steps steps.csv" + JOB + kind
                + " shared 2 steps.csv; wait $!");
        assertThat(List.of(timed.get("bound_by").asText(), timed.get("pattern").asText()))
                .as("%s", timed.get("verdict"))
                .containsExactly(bound, pattern);
        assertThat(timed.get("summary").toString() + timed.get("verdict"))
                .contains(advice.replace("$", rig.path("").toString()));
        assertThat(timed.get("simulated").asBoolean()).isTrue();
        assertThat(timed.get("missing").toString()).contains("training fabric");

        JsonNode untimed = rig.json("cat untimed.json");
        assertThat(List.of(
                        untimed.get("bound_by").asText(), untimed.get("pattern").asText()))
                .as("%s", untimed.get("verdict"))
                .containsExactly(withoutTimers, pattern);
        assertThat(untimed.get("data_wait_percent").isNull()).isTrue();
    }

    /**
     * The stand-in for NVML has three GPUs. For one job their mean utilization is 87 %. For the other they all read
     * 100 %, because they spin in collectives whenever they have no work.
     */
    @Test
    void gpusThatReadBusyDoNotHideThatStorageHoldsTheJobUp() throws IOException {
        serveSlowly();
        JsonNode result = rig.json(WITH_GPUS + "GPU_DOUBLE=busy=60:60:60,spins=1:1:1 "
                + "nice -n -15 balefs diagnose --output spinning.json" + JOB + "metadata shared 2 >/dev/null &\n"
                + WITH_GPUS + "GPU_DOUBLE=busy=100:100:60 "
                + "nice -n -15 balefs diagnose --json" + JOB + "workers shared 2; wait $!");
        assertThat(result.get("bound_by").asText())
                .as("%s", result.get("verdict"))
                .isEqualTo("storage");
        assertThat(result.get("verdict").toString())
                .contains("workers waited", "86.7 % utilization", "were 60.0 % utilization");
        // A pack and a mount with the default options are the ladder's staging rung.
        assertThat(result.get("rung").asText()).isEqualTo("staging");
        assertThat(result.at("/commands/1").asText()).matches("balefs run /\\S+ -- COMMAND");
        assertThat(result.at("/summary/commands/1").asText()).endsWith("jobs.py workers shared 2");

        JsonNode spinning = rig.json("cat spinning.json");
        assertThat(spinning.get("verdict").toString())
                .contains("Bound by storage", "The GPUs read busy", "100.0 % utilization, 30.0 % SM activity");
        assertThat(spinning.get("confidence").asText()).isEqualTo("low");
    }

    @Test
    void aJobThatCrashesIsNotClearedOfWaitingForStorage() throws IOException {
        JsonNode result = rig.json("balefs diagnose --json -- timeout 1 sh -c 'while :; do :; done' || true");
        assertThat(result.at("/summary/recommendation").asText()).contains("what failed");
        assertThat(result.at("/summary/confidence").asText()).contains("exited with status 124");
        assertThat(result.get("confidence").asText()).isEqualTo("low");
    }

    @Test
    void decodingIsNotBlamedOnStorageWhenFewOfItsStepsAreTimed() throws IOException {
        serveSlowly();
        JsonNode result = rig.json("nice -n -15 balefs diagnose --json --steps few.csv -- sh -c \""
                + JOB.substring(" -- ".length()) + "decode shared 3 all.csv; head -6 all.csv >few.csv\"");
        assertThat(result.get("bound_by").asText())
                .as("%s", result.get("verdict"))
                .isEqualTo("input");
    }

    @Test
    void workersThatRestBetweenBatchesCanStillBeWaitingForStorage() throws IOException {
        serveSlowly();
        JsonNode result =
                rig.json("nice -n -15 balefs diagnose --json --steps steps.csv" + JOB + "pool shared 2 steps.csv");
        assertThat(result.get("pattern").asText())
                .as("%s", result.get("verdict"))
                .isEqualTo("metadata");
    }

    @Test
    void aSlowStartIsAModelLoadAndASavedRunIsReadBesideANewOne() throws IOException {
        serveSlowly();
        JsonNode cold = rig.json(
                "nice -n -15 balefs diagnose --json --label cold --output cold.json" + JOB + "load shared 2.5");
        assertThat(cold.get("pattern").asText()).as("%s", cold.get("verdict")).isEqualTo("model_load");
        assertThat(cold.get("confidence").asText()).isEqualTo("low");
        assertThat(rig.ok("nice -n -15 balefs diagnose --with cold.json --label warm" + JOB + "none shared 1"))
                .contains("Warm caches remove", "Confidence: High");
    }

    /** The job never reads, so its mount and its dataset can be found only from the paths that it opens. */
    @Test
    void aRunningProcessOnAMountIsWatchedAndLeftRunning() throws IOException {
        serveSlowly();
        JsonNode result = rig.json("nice -n -15 balefs run --cache-size 0 --live '*' shared" + JOB + """
                opens shared 60 started >/dev/null & job=$!
                until [ -e started ]; do sleep 0.1; done
                nice -n -15 balefs diagnose --json --pid $job --duration 2s --fabric-interface lo; kill $job; wait $job || true""");
        assertThat(result.get("rung").asText()).as("%s", result.get("verdict")).isEqualTo("faster-metadata");
        assertThat(result.get("evidence").toString()).contains("(fuse.balefs) took", "on the training fabric");
        assertThat(result.at("/runs/0/watched/read_from").asText())
                .isEqualTo(rig.path("shared/images/class000").toString());
    }

    @Test
    void aLongTraceStreamsThroughASmallHeap() throws IOException {
        assertThat(rig.json("""
                awk 'BEGIN { print "{\\"traceEvents\\":["; for (i = 0; i < 1200000; i++)
                  printf "{\\"ph\\":\\"X\\",\\"cat\\":\\"kernel\\",\\"name\\":\\"%s\\",\\"ts\\":%d,\\"dur\\":5},\\n", i % 2 ? "ncclKernel" : "gemm", i * 10
                  print "{}]}" }' | BALEFS_JAVA_OPTS='-Xms32m -Xmx32m -Xmn8m' balefs diagnose --json --trace /dev/stdin""").get("exposed_communication_percent").asDouble())
                .isCloseTo(25, within(0.01));
    }

    @Test
    void aJobsFailureOrALostFileKeepsWhatWasSeen() throws IOException {
        Rig.Run run = rig.sh(WITH_GPUS + "GPU_DOUBLE=busy=33:33:33 "
                + "balefs diagnose --output short.json --steps absent.csv -- sh -c 'echo noise | tr a-z A-Z; exit 3'");
        assertThat(run.status()).isEqualTo(1);
        assertThat(run.out())
                .contains("ended too soon", "exited with status 3", "absent.csv: No such file")
                .doesNotContain("NOISE", "0.0 %", "0 B/s");
        // One reading of a GPU is no mean. The job nearly always ends before the second, but not on a slow machine.
        JsonNode watched = rig.json("cat short.json").at("/cases/0");
        assertThat(watched.get("gpus")).hasSize(watched.get("timeline").size() == 1 ? 0 : 3);
        assertThat(rig.sh("balefs diagnose").status()).isEqualTo(2);
    }
}
