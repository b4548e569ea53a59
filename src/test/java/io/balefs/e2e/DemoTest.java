package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** {@code balefs demo} takes a minute, so it has a class to itself and runs beside the other measuring tests. */
final class DemoTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @Test
    void theDemoMeasuresEveryRungOfTheLadder() throws IOException {
        rig.images("src", 200, 1000);
        rig.ok("mkdir balefs-results");
        String before = rig.ok(BenchTest.SNAPSHOT);
        JsonNode run = rig.json("balefs demo --json");

        assertThat(run.required("simulated").asBoolean()).isTrue();
        assertThat(run.required("rungs").findValuesAsText("name"))
                .containsExactly("raw", "packed", "metadata-cache", "staging");
        // A simulated accelerator either computes or waits for data.
        assertThat(run.required("rungs"))
                .allSatisfy(rung -> assertThat(
                                rung.required("utilization_percent").asDouble())
                        .isPositive()
                        .isCloseTo(100 - rung.required("data_wait_percent").asDouble(), within(0.01)));
        // The raw path opens a file for each sample. The server answers 4,000 requests a second, and the accelerator
        // wants 5,333 samples a second.
        assertThat(run.requiredAt("/rungs/0/utilization_percent").asDouble()).isLessThan(90);
        Map<String, Long> requests = new HashMap<>();
        run.required("cases")
                .forEach(row -> requests.put(
                        row.required("name").asText() + " "
                                + row.required("state").asText(),
                        row.requiredAt("/figures/source_metadata_requests/mean").asLong()));
        // Without a pack each of the 6,000 files is opened, and only a cache saves doing so again.
        assertThat(Stream.of("raw cold", "raw warm", "metadata-cache cold").map(requests::get))
                .allMatch(count -> count >= 6000);
        assertThat(Stream.of("packed cold", "staging cold", "metadata-cache warm")
                        .map(requests::get))
                .allMatch(count -> count < 1000);
        assertThat(Path.of(run.required("report_file").asText())).content(UTF_8).contains("simulated");
        assertThat(rig.ok(BenchTest.SNAPSHOT)).isEqualTo(before);
        assertThat(rig.mounts()).isEmpty();
    }
}
