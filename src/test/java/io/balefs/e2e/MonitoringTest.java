package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.util.Await;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The metrics of real mounts, and the dashboard and the alert rules that use them. The GPUs are stand-ins. */
final class MonitoringTest {
    private static final Path DASHBOARD = Rig.PROJECT.resolve("monitoring/balefs-dashboard.json");
    private static final Path ALERTS = Rig.PROJECT.resolve("monitoring/balefs-alerts.yml");
    private static final String DOUBLES = "export LD_LIBRARY_PATH=$PROJECT/target/doubles; ";

    /** In a query, a metric has the prefix of balefs, or is followed by its labels or by a range. */
    private static final Pattern METRIC_IN_QUERY = Pattern.compile("balefs_\\w+|\\w+(?=[{\\[])");

    @RegisterExtension
    final Rig rig = new Rig();

    private int port;

    @BeforeEach
    void findPort() throws IOException {
        try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            port = free.getLocalPort();
        }
    }

    private String scrape() throws IOException {
        try (InputStream page =
                URI.create("http://127.0.0.1:" + port + "/metrics").toURL().openStream()) {
            return new String(page.readAllBytes(), UTF_8);
        }
    }

    /** Waits for a line of the metrics that matches the pattern. */
    private void awaitMetric(String pattern) throws IOException {
        Await.until(pattern, () -> {
            Threads.sleep(50);
            return scrape().lines().anyMatch(line -> line.matches(pattern));
        });
    }

    private String librariesOfDaemon() throws IOException {
        return Files.readString(Path.of("/proc/" + rig.figure("/pid") + "/maps"));
    }

    private static String labelsOfGpu(int number) {
        return "{model=\"Test double N\",uuid=\"GPU-NNNNNNNN-NNNN-NNNN-NNNN-NNNNNNNNNNNN\"}"
                .replace("N", Integer.toString(number));
    }

    private static List<String> panelQueries() throws IOException {
        return Json.MAPPER.readTree(DASHBOARD.toFile()).findValuesAsText("expr");
    }

    @Test
    void theAlertsPassTheirTestsAndTheDashboardsQueriesParse() throws IOException {
        // promtool parses a query only as a rule. It reads JSON, since that is a subset of YAML.
        List<Map<String, String>> rules = panelQueries().stream()
                .map(query -> Map.of("record", "panel", "expr", query.replace("$__rate_interval", "1m")))
                .toList();
        Json.MAPPER.writeValue(
                rig.path("panels.json").toFile(), Map.of("groups", List.of(Map.of("name", "panels", "rules", rules))));

        assertThat(rig.ok("promtool check rules --lint=none panels.json"))
                .contains("SUCCESS: " + rules.size() + " rules found");
        assertThat(rig.ok("promtool check rules --lint-fatal " + ALERTS)).contains("SUCCESS");
        assertThat(rig.ok("promtool test rules $PROJECT/src/test/prometheus/alerts-test.yml"))
                .contains("SUCCESS");
    }

    @Test
    void theDashboardCountsAStallWhetherOrNotTheMountHasNoticedIt() throws IOException {
        String tile = panelQueries().stream()
                .filter(query -> query.contains("balefs_source_stalled"))
                .findFirst()
                .orElseThrow()
                .replaceAll("\\$(instance|mountpoint)", ".*");
        // Calls wait all the time. They stop returning after minute 5, and the mount notices that in minute 10.
        Files.writeString(rig.path("tile.yml"), """
                tests:
                  - interval: 1m
                    input_series:
                      - { series: 'balefs_source_stalled{mountpoint="/data"}', values: 0x9 1x2 }
                      - { series: 'balefs_source_waiting{mountpoint="/data"}', values: 1x12 }
                      - { series: 'balefs_source_calls_total{mountpoint="/data", call="open"}', values: 0+1x5 5x6 }
                    promql_expr_test:
                      - { expr: 'TILE', eval_time: 4m, exp_samples: [{ labels: '{}', value: 0 }] }
                      - { expr: 'TILE', eval_time: 8m, exp_samples: [{ labels: '{}', value: 1 }] }
                      - { expr: 'TILE', eval_time: 11m, exp_samples: [{ labels: '{}', value: 1 }] }
                """.replace("TILE", tile));

        assertThat(rig.ok("promtool test rules tile.yml")).contains("SUCCESS");
    }

    @Test
    void aMountServesTheNodesGpusAndEveryMetricThatTheDashboardAndTheAlertsName() throws IOException {
        rig.ok(DOUBLES + "GPU_DOUBLE=denied CUDA_VISIBLE_DEVICES=0 balefs mount src mnt --gpu-metrics --metrics " + port
                + " --cluster cluster --cluster-address 127.0.0.1");
        awaitMetric("balefs_gpu_sm_activity_ratio.*"); // this takes two readings
        String metrics = scrape();

        assertThat(metrics.lines().filter(line -> line.startsWith("balefs_gpu_")))
                .containsExactlyInAnyOrder(
                        "balefs_gpu_utilization_ratio" + labelsOfGpu(1) + " 0.1",
                        "balefs_gpu_utilization_ratio" + labelsOfGpu(3) + " 0.3",
                        "balefs_gpu_sm_activity_ratio" + labelsOfGpu(1) + " 0.05",
                        "balefs_gpu_sm_activity_ratio" + labelsOfGpu(3) + " 0.15",
                        "balefs_gpu_memory_used_bytes" + labelsOfGpu(1) + " " + (double) (1L << 30),
                        "balefs_gpu_memory_used_bytes" + labelsOfGpu(3) + " " + (double) (3L << 30),
                        "balefs_gpu_power_watts" + labelsOfGpu(1) + " 100.0",
                        "balefs_gpu_power_watts" + labelsOfGpu(3) + " 300.0");
        assertThat(rig.status().required("warnings").toString()).contains("gpu_metrics", "Insufficient Permissions");
        assertThat(librariesOfDaemon()).contains("libnvidia-ml").doesNotContain("libcuda");

        Files.writeString(rig.path("metrics"), metrics);
        assertThat(rig.ok("promtool check metrics <metrics 2>&1")).isEmpty();
        assertThat(metricsInQueries())
                .contains("balefs_gpu_power_watts", "balefs_source_waiting")
                .allSatisfy(name -> assertThat(metrics).contains("\n" + name + "{"));
    }

    private static List<String> metricsInQueries() throws IOException {
        JsonNode variables = Json.MAPPER.readTree(DASHBOARD.toFile()).required("templating");
        return Stream.of(panelQueries(), variables.findValuesAsText("query"), Files.readAllLines(ALERTS))
                .flatMap(List::stream)
                .flatMap(query -> METRIC_IN_QUERY.matcher(query).results())
                .map(match -> match.group())
                .distinct()
                .toList();
    }

    @Test
    void aDriverThatHangsHoldsUpNeitherTheMountNorAScrapeNorARestart() throws IOException {
        rig.ok("""
                echo '#include <unistd.h>
                      int nvmlInit_v2(void) { for (unlink(FLAG);;) pause(); }' |
                    gcc -x c -shared -fPIC -DFLAG=\\"$PWD/untouched\\" -o tmp/libnvidia-ml.so.1 -
                echo hello >src/file; touch untouched""");
        rig.ok("LD_LIBRARY_PATH=$PWD/tmp balefs mount src mnt --gpu-metrics --metrics " + port);
        rig.eventually("test ! -e untouched");

        assertThat(rig.ok("cat mnt/file")).isEqualTo("hello");
        assertThat(scrape()).contains("balefs_restarts_total").doesNotContain("balefs_gpu_");

        rig.ok("touch untouched; balefs restart mnt");
        rig.eventually("test ! -e untouched");
        awaitMetric("balefs_restarts_total.* 1.0");
    }

    @Test
    void theGaugesOfTheAlertsFollowAStalePackAndAStallAndNoDriverIsLoadedUnasked() throws IOException {
        rig.simulate();
        rig.images("server/data", 200, 100);
        rig.ok("balefs-in-process pack shared/data; chmod -R o-r server/data");
        rig.ok(DOUBLES + "balefs mount shared/data mnt --freshness strict --metrics " + port);
        awaitMetric("balefs_pack_stale.*source=\"" + rig.path("shared/data") + "\"} 0.0");
        awaitMetric("balefs_source_waiting.* 0.0");

        rig.ok("cat mnt/*/* >/dev/null");
        awaitMetric("balefs_pack_stale.* 1.0");

        rig.fault(Rig.STALL, 0);
        rig.ok("stat mnt/missing >/dev/null 2>&1 &");
        awaitMetric("balefs_source_waiting.* 1.0");
        rig.fault(0, 0);
        awaitMetric("balefs_source_waiting.* 0.0");

        assertThat(scrape()).doesNotContain("balefs_gpu_");
        assertThat(librariesOfDaemon()).doesNotContain("libnvidia-ml", "libcuda");
    }
}
