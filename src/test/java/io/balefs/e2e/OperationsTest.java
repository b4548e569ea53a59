package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What an administrator uses: configuration files, the fstab helper, metrics, doctor and completion. */
final class OperationsTest {
    @RegisterExtension
    final Rig rig = new Rig();

    @BeforeEach
    void makeSource() throws IOException {
        rig.ok("mkdir src/sub; echo hello >src/sub/file");
    }

    @Test
    void commandsGivenACoveredPathReachTheSourceOrSayWhyNot() throws IOException {
        rig.ok("echo old >src/late; balefs mount src --freshness frozen; ls src/sub");

        assertThat(rig.json("balefs pack src --json").required("pack").asText())
                .isEqualTo(rig.path("src.balefs").toString());
        assertThat(rig.figure("src", "/kernel_requests/read")).isZero();
        assertThat(rig.ok("balefs mount src/sub mnt; cat mnt/file")).isEqualTo("hello");
        assertThat(rig.figure("src", "/kernel_requests/read")).isZero();
        assertThat(rig.sh("balefs bench ladder src").err()).contains("raw path is needed");
    }

    @Test
    void aConfigurationFileHasTheFlagsNamesAndTheCommandLineWins() throws IOException {
        rig.ok(
                "printf '\\357\\273\\277source = \"src\"\\r\\nmountpoint = \"mnt\"\\r\\nttl = \"5m\"\\r\\nfreshness = \"strict\"\\r\\nlive = [\"a\", \"b\"]\\r\\n' >m.toml");

        JsonNode status = rig.json(
                "balefs mount --config m.toml --freshness frozen; balefs restart mnt; balefs-in-process status mnt --json");

        assertThat(status.required("ttl_seconds").asInt()).isEqualTo(300);
        assertThat(status.required("freshness").asText()).isEqualTo("frozen");
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "cache-sise = 1 | Did you mean 'cache-size'?",
                "sorce = 1 | Did you mean 'source'?",
                "ttl = 60s | not valid TOML at line 1",
                "ttl = \"soon\" | 'soon' is not a duration",
                "ttl = 1 | has no source",
                "[mount] | unknown key 'mount'"
            })
    void aBadConfigurationIsNamed(String line, String message) throws IOException {
        Files.writeString(rig.path("m.toml"), line);

        Rig.Run run = rig.sh("balefs mount --config m.toml");

        assertThat(run.status()).isPositive();
        assertThat(run.err()).contains("m.toml", message);
    }

    @Test
    void theExampleConfigurationAndTheFstabHelperWork() throws IOException {
        rig.ok(
                "sed -e 's/^# \\([a-z-]* =\\)/\\1/' -e '/^\\(allow-other\\|metrics\\|gpu-metrics\\|cache-dir\\)/d' $PROJECT/systemd/example.toml >m.toml; balefs mount --config m.toml src mnt2");
        rig.ok("$PROJECT/systemd/mount.balefs src mnt -n -o rw,_netdev,x-systemd.automount,no_packs,cache_size=64M");

        assertThat(rig.figure("/cache/limit_bytes")).isEqualTo(64 << 20);
        assertThat(rig.sh("$PROJECT/systemd/mount.balefs src tmp -o bogus").status())
                .isEqualTo(32);
    }

    @Test
    void statusAndMetricsShowWhatWasServed() throws IOException {
        int port;
        try (java.net.ServerSocket free = new java.net.ServerSocket(0, 1, java.net.InetAddress.getLoopbackAddress())) {
            port = free.getLocalPort();
        }
        rig.images("src/images", 100, 1000);
        rig.ok("balefs-in-process pack src; mkdir 'a\"b'; balefs mount src 'a\"b' --check-rate 0 --metrics localhost:"
                + port + "; cat a?b/images/*/* >/dev/null");

        assertThat(rig.figure("a?b", "/served/requests_saved")).isGreaterThan(50);
        assertThat(rig.ok("balefs-in-process status a?b"))
                .contains("0 restarts", "staged", "from shards on the source", "saved");
        assertThat(rig.ok("balefs status a?b --watch --json | head -n 2").lines())
                .hasSize(2)
                .allMatch(line -> line.contains("\"hit_rates\""));
        try (InputStream page = java.net
                .URI
                .create("http://localhost:" + port + "/metrics")
                .toURL()
                .openStream()) {
            String metrics = new String(page.readAllBytes(), UTF_8);
            assertThat(metrics).contains("a\\\"b\"");
            assertThat(metrics.lines()
                            .filter(line -> line.startsWith("balefs_"))
                            .map(line -> line.substring(0, line.indexOf('{')))
                            .distinct())
                    .contains(
                            "balefs_lookups_total",
                            "balefs_reads_total",
                            "balefs_kernel_requests_total",
                            "balefs_source_calls_total",
                            "balefs_source_call_seconds_total",
                            "balefs_source_read_bytes_total",
                            "balefs_staged_bytes_total",
                            "balefs_stale_files_total",
                            "balefs_restarts_total",
                            "balefs_requests_saved",
                            "balefs_cache_used_bytes",
                            "balefs_cache_limit_bytes",
                            "balefs_source_stalled");
        }
        assertThat(rig.sh("balefs mount src mnt --metrics localhost:" + port).err())
                .contains("cannot serve --metrics");
        assertThat(rig.mounts()).hasSize(1);
    }

    @Test
    void doctorGivesAFixForEachProblem() throws IOException {
        JsonNode report = rig.json("balefs doctor src --json");
        assertThat(report.required("checks").findValuesAsText("name"))
                .containsExactly(
                        "fuse", "fusermount3", "supervisor", "limits", "namespaces", "cache", "source", "pack", "nvml");
        report.required("checks")
                .forEach(check -> assertThat(check.required("fix").isNull())
                        .isEqualTo(check.required("status").asText().equals("ok")));

        Rig.Run broken = rig.sh("balefs-in-process pack src >/dev/null; rm src.balefs/*.tar; balefs doctor src");
        assertThat(broken.status()).isEqualTo(1);
        assertThat(broken.out()).containsPattern("failed +pack").contains("Run balefs pack");
    }

    @Test
    void doctorWarnsOfAPackThatNoLongerMatches() throws IOException {
        rig.settle();
        assertThat(rig.ok("balefs-in-process pack src >/dev/null; balefs doctor src"))
                .containsPattern("ok +pack");

        assertThat(rig.ok("chmod 600 src/sub/file; balefs doctor src"))
                .containsPattern("warning +pack .* no longer matches the source: 1 of 1 sampled files")
                .contains("Run balefs pack");
    }

    @Test
    void doctorNamesASupervisorThatCannotRun() throws IOException {
        Rig.Run run = rig.sh("""
                mkdir -p app/target/lib; cp -r $PROJECT/bin app; ln -s $PROJECT/target/lib/* app/target/lib
                rm app/target/lib/balefs-supervisor; touch app/target/lib/balefs-supervisor
                app/bin/balefs doctor""");

        assertThat(run.out()).containsPattern("failed +supervisor +cannot run .*: Permission denied");
        assertThat(run.status()).isEqualTo(1);
    }

    @Test
    void everyBinaryLoadsOnTheOldestSupportedSystem() throws IOException {
        rig.ok("$PROJECT/packaging/check-portable $PROJECT/target/lib");

        rig.ok("echo 'int main(void) { return 0; }' | gcc -x c -o tmp/program - -Wl,--no-as-needed -lfuse3");
        assertThat(rig.sh("$PROJECT/packaging/check-portable tmp").err()).contains("program needs [libfuse3");
    }

    @Test
    void completionKnowsTheCommandsAndTheirOptions() throws IOException {
        assertThat(rig.ok("balefs completion >c.bash; bash -n c.bash; cat c.bash"))
                .contains("_picocli_balefs_bench_ladder", "--cache-size");
    }
}
