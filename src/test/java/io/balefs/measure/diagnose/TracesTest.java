package io.balefs.measure.diagnose;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.probe.Samples;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.function.IntUnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TracesTest {
    @TempDir
    Path scratch;

    @ParameterizedTest
    @CsvSource({
        "resnet50-workers-0, 6, 1049.0, 39.6, 0, input, whether storage or decoding",
        "resnet50-workers-4, 6, 838.2, 1.0, 0, compute, neither input nor collectives",
        "nccl-128-ranks.rank-0, 2, 1230.2, , 27.4, network, as far as it is recorded",
        "nccl-128-ranks.rank-1, 2, 1238.5, , 24.5, network, as far as it is recorded",
        "no-gpu-events, 1, 75.5, 0.1, , unknown, has no GPU events"
    })
    void realTracesGiveTheirKnownValues(
            String name, int steps, double millis, Double wait, Double exposed, String bound, String words)
            throws IOException {
        JsonNode result = new DiagnosisFixture()
                .trace(Samples.find("traces/" + name + ".json.gz"))
                .result();
        assertThat(result.get("step_count").asInt()).isEqualTo(steps);
        assertThat(result.get("step_seconds").asDouble() * steps * 1000).isCloseTo(millis, within(0.06));
        assertThat(rounded(result.get("data_wait_percent"))).isEqualTo(wait);
        assertThat(rounded(result.get("exposed_communication_percent"))).isEqualTo(exposed);
        assertThat(result.get("bound_by").asText()).isEqualTo(bound);
        assertThat(result.toString()).contains(words);
    }

    private static Double rounded(JsonNode percent) {
        return percent.isNull() ? null : Math.round(10 * percent.asDouble()) / 10.0;
    }

    private static String event(String category, String name, int start, int millis) {
        return "{\"ph\":\"X\",\"cat\":\"" + category + "\",\"args\":{\"name\":[1]},\"name\":\"" + name + "\",\"ts\":"
                + (1_700_000_000_000_000L + start * 1000L) + ".5,\"dur\":" + millis * 1000 + "}";
    }

    /** Steps of 100 ms: a wait, 40 ms of compute, and a collective that starts 10 ms before that ends. */
    private Path rank(int rank, IntUnaryOperator waitOfStep, String... more) throws IOException {
        List<String> events = new ArrayList<>(List.of(more));
        for (int step = 0; step < 6; step++) {
            int wait = waitOfStep.applyAsInt(step);
            events.addAll(List.of(
                    event("user_annotation", "ProfilerStep#" + step, 100 * step, 100),
                    event("gpu_user_annotation", "ProfilerStep#" + step, 100 * step + 5, 100),
                    event(
                            "user_annotation",
                            "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__",
                            100 * step,
                            wait),
                    event("kernel", "gemm", 100 * step + wait, 40),
                    event("kernel", "ncclDevKernel_AllReduce", 100 * step + wait + 30, 70 - wait)));
        }
        Collections.shuffle(events, new Random(rank));
        return Files.writeString(
                scratch.resolve(rank + ".json"),
                "{\"traceEvents\":[" + String.join(",\n", events) + "],\"distributedInfo\":{\"rank\":" + rank + "}}");
    }

    @Test
    void aStarvedRankIsNamedAndTheNetworkIsNotBlamed() throws IOException {
        JsonNode result = new DiagnosisFixture()
                .trace(rank(0, step -> 1), rank(7, step -> 55), rank(2, step -> 1))
                .result();
        assertThat(result.get("starved_rank").asInt()).isEqualTo(7);
        assertThat(result.get("bound_by").asText()).isEqualTo("input");
        assertThat(rounded(result.get("exposed_communication_percent"))).isEqualTo(41);
        assertThat(rounded(result.get("network_share_percent"))).isEqualTo(5);
        assertThat(rounded(result.get("storage_share_percent"))).isEqualTo(55);
    }

    @Test
    void ranksThatStarveInTurnAreNotTakenForASlowNetwork() throws IOException {
        JsonNode result = new DiagnosisFixture()
                .trace(
                        rank(0, step -> step % 3 == 0 ? 55 : 1),
                        rank(1, step -> step % 3 == 1 ? 55 : 1),
                        rank(2, step -> step % 3 == 2 ? 55 : 1))
                .result();
        assertThat(result.get("starved_rank").isNull()).isTrue();
        assertThat(rounded(result.get("network_share_percent"))).isEqualTo(5);
    }

    @Test
    void savingCountsAsACheckpointAndRecomputingDoesNot() throws IOException {
        JsonNode result = new DiagnosisFixture()
                .trace(rank(
                        0,
                        step -> 1,
                        event("user_annotation", "save_checkpoint", 45, 30),
                        event("cpu_op", "CheckpointFunction", 100, 90),
                        event("user_annotation", "activation_checkpoint", 200, 90)))
                .result();
        assertThat(rounded(result.get("checkpoint_percent"))).isEqualTo(5);
        assertThat(result.get("bound_by").asText()).isEqualTo("network");
    }

    /** Writes one step of 100 ms with these events, after a byte-order mark. Each character becomes one byte. */
    private JsonNode diagnoseStep(String... events) throws IOException {
        String text = "\u00ef\u00bb\u00bf[" + event("user_annotation", "ProfilerStep#1", 0, 100) + ","
                + String.join(",", events) + "]";
        return new DiagnosisFixture()
                .trace(Files.writeString(scratch.resolve("step.json"), text, ISO_8859_1))
                .result();
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "\u00b0\u009c\u00ff",
                "cut short \u00e2",
                "\0\n",
                "torch\\utils\\x.py",
                "C:\\data\\",
                "f(\\\"a\\\")"
            })
    void anOddNameDoesNotSpoilTheTrace(String name) throws IOException {
        JsonNode result = diagnoseStep(
                event("python_function", name, 0, 1),
                event("kernel", name, 60, 40),
                event("python_function", "torch\\serialization.py(7): save", 0, 60));
        assertThat(rounded(result.get("checkpoint_percent"))).isEqualTo(60);
        assertThat(rounded(result.get("compute_percent"))).isEqualTo(40);
    }

    /** Each step starts with a data wait of 1 ms. Kernels follow, and then events of another category. */
    @ParameterizedTest
    @CsvSource({
        "17, cpu_op, 80, unknown, The GPU runs no kernel then",
        "0, cuda_runtime, 80, unknown, A trace with GPU events would",
        "0, cpu_op, 80, compute, whatever is not waiting counts as compute",
        "0, mtia_ccp_events, 80, unknown, does not know (mtia_ccp_events)",
        "55, collective_comm, 40, unknown, does not know (collective_comm)",
        "95, something_new, 2, compute, neither input nor collectives",
        "60, xpu_runtime, 39, compute, neither input nor collectives"
    })
    void theVerdictRestsOnlyOnDeviceEventsThatAreKnown(
            int kernelMillis, String category, int millis, String bound, String words) throws IOException {
        JsonNode result = diagnoseStep(
                event("user_annotation", "data_wait", 0, 1),
                event(kernelMillis > 0 ? "kernel" : "cpu_op", "gemm", 1, kernelMillis),
                event(category, "work", 1 + kernelMillis, millis));
        assertThat(result.get("bound_by").asText()).isEqualTo(bound);
        assertThat(result.toString()).contains(words);
        assertThat(result.toString().contains("A trace with GPU events would"))
                .isEqualTo(category.equals("cuda_runtime"));
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "{\"traceEvents\":[{\"ph\":|is cut short",
                "{\"traceEvents\":[{}|is cut short",
                "step,data|not valid JSON at line 1",
                "{\"a\":1}|no timed events",
                "''|no timed events"
            })
    void aFileThatIsNotATraceIsRefusedWithTheCause(String text, String cause) throws IOException {
        Path file = Files.writeString(scratch.resolve("bad.json"), text);
        assertThatThrownBy(() -> new DiagnosisFixture().trace(file)).hasMessageContainingAll("bad.json", cause);
    }

    @Test
    void intervalsAgreeWithABitSetAcrossBatches() throws IOException {
        Random random = new Random(1);
        int end = 3_000_000;
        List<BitSet> bits = List.of(new BitSet(), new BitSet());
        List<Intervals> sets = new ArrayList<>();
        for (BitSet model : bits) {
            Intervals.Builder builder = new Intervals.Builder();
            for (int i = 0; i < 300_000; i++) {
                int start = random.nextInt(end - 1000);
                int length = random.nextInt(i % 1000 == 0 ? 1000 : 10);
                builder.add(start, (long) start + length);
                model.set(start, start + length);
            }
            sets.add(builder.build());
        }
        BitSet rest = (BitSet) bits.get(0).clone();
        rest.andNot(bits.get(1));
        assertThat(sets.get(0).minus(sets.get(1)).nanosWithin(1000, end))
                .isEqualTo(rest.get(1000, end).cardinality());
        assertThat(sets.get(0).nanosWithin(sets.get(1))).isEqualTo(bits.get(0).cardinality() - rest.cardinality());
        assertThat(sets.get(0).union(sets.get(1)).nanosWithin(0, end))
                .isEqualTo(bits.get(1).cardinality() + rest.cardinality());
    }
}
