package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.measure.bench.SimulatedFilesystem;
import io.balefs.sys.Errno;
import io.balefs.sys.Host;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import java.io.IOException;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The {@code balefs bench} commands: their reports, their errors, and that they leave nothing behind. */
final class BenchTest {
    /** Writes a small model in each of the formats that {@code bench load} reads. */
    static final String MAKE_MODELS = """
            python3 -c '
            import json, os, struct, zipfile
            header = json.dumps({"w": {"dtype": "U8", "shape": [3000000], "data_offsets": [0, 3000000]}}).encode()
            open("model.safetensors", "wb").write(struct.pack("<Q", len(header)) + header + os.urandom(3000000))
            with zipfile.ZipFile("model.bin", "w") as archive:
                archive.writestr("model/data.pkl", b"not a pickle")
                archive.writestr("model/data/0", os.urandom(2000000))'
            """;

    /** Options that make {@code bench train} end quickly. */
    private static final String QUICK = " --simulate --batch 4 --compute-time 2ms --workers 2 ";

    /** Prints something that changes if a command touches the source or leaves a file behind. */
    static final String SNAPSHOT = "find src -printf '%p %s %T@ %C@\\n' | sort | cksum; ls -A . tmp";

    @RegisterExtension
    final Rig rig = new Rig();

    private String snapshotBefore;

    @BeforeEach
    void makeSource() throws IOException {
        rig.buildOnce("src", () -> rig.images("src", 200, 1000));
        rig.ok("mkdir balefs-results");
        snapshotBefore = rig.ok(SNAPSHOT);
    }

    private void assertNothingIsLeft() throws IOException {
        assertThat(rig.ok(SNAPSHOT)).isEqualTo(snapshotBefore);
        assertThat(rig.mounts()).isEmpty();
    }

    /** The name and cache state of each case of a result, such as "raw cold". */
    private static List<String> titles(JsonNode run) {
        List<String> titles = new ArrayList<>();
        run.required("cases")
                .forEach(row -> titles.add((row.required("name").asText() + " "
                                + row.required("state").asText())
                        .strip()));
        return titles;
    }

    @Test
    void aCommandRunsOnEveryRungAndItsFailuresAreNotCounted() throws IOException {
        Rig.Run run = rig.sh("""
                balefs bench ladder src --repeats 1 --json --candidate other=mnt2 --max-files 1 -- true {} 2>&1 | grep 'cannot read.*mnt2' >&2 || true
                cp -r src tmp/copy
                balefs bench ladder src --repeats 1 --json --candidate other=tmp/copy -- sh -c '
                    echo noise; cat "$0"/*/* >/dev/null; echo "{\\"samples\\": 200, \\"data_wait_seconds\\": 0}" >"$BALEFS_BENCH_REPORT"
                    case $0 in */copy) exit 7 ;; esac' {}""");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("mnt2/class000");
        JsonNode report = Json.MAPPER.readTree(run.out());
        assertThat(titles(report))
                .containsExactly(
                        "raw cold",
                        "packed cold",
                        "metadata-cache cold",
                        "staging cold",
                        "raw warm",
                        "packed warm",
                        "metadata-cache warm",
                        "staging warm");
        assertThat(report.required("notes").toString())
                .contains("On other the command exited with status 7", "Not dropped");
        assertThat(report.requiredAt("/rungs/1/samples_per_second").asDouble()).isPositive();
        rig.ok("rm -r tmp/copy");
        assertNothingIsLeft();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "ladder src mnt -- ls {} | 2 | must have {root2}",
                "ladder src ./nowhere | 1 | does not exist",
                "ladder src src/class000 | 2 | overlaps another source",
                "ladder src -- false {} | 1 | exited with status 1",
                "ladder src -- no-such-program {} | 1 | cannot run no-such-program",
                "ladder src --candidate raw=mnt | 2 | a name of its own",
                "train mnt | 1 | holds no files",
                "train nowhere | 1 | does not exist",
                "train src --simulate | 1 | fewer than two batches",
                "train src --profile resnet | 2 | resnet50",
                "train src --batch 0 | 2 | whole number from 1",
                "train src --output src/out | 1 | must not change",
                "checkpoint mnt --parameters 900T | 1 | raise --scale-down",
                "load src | 1 | is not a file",
                "load $PROJECT/pom.xml | 1 | neither safetensors",
                "compare $PROJECT/pom.xml $PROJECT/pom.xml | 1 | not the saved JSON"
            })
    void badInputIsNamedAndLeavesNothing(String arguments, int status, String message) throws IOException {
        Rig.Run run = rig.sh("balefs bench " + arguments);

        assertThat(run.status()).as(run.err()).isEqualTo(status);
        assertThat(run.err()).contains(message);
        assertNothingIsLeft();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "ladder src -- sh -c 'cd {} && touch $OLDPWD/tmp/go-$(stat -f -c %T .); sleep 1' | tmp/go-fuse*",
                "metadata src --files 1000000 --clients 1 | .balefs-bench-*/0/100"
            })
    void aSignalLeavesNothing(String arguments, String fileMadeOnceRunning) throws IOException {
        rig.ok("balefs bench " + arguments + " & until ls " + fileMadeOnceRunning
                + "; do sleep 0.05; done; kill $!; wait $! || rm -f tmp/go-*");

        assertNothingIsLeft();
    }

    @Test
    void aProfileWithAByteOrderMarkAndCrlfGivesDefaults() throws IOException {
        rig.ok(
                "printf '\\357\\273\\277batch = 5\\r\\n\\r\\ncompute_time = \"3ms\"\\r\\nworkers = 9\\r\\nshuffle = false' >tmp/p.toml; echo 'wokers = 1' >tmp/typo.toml");

        JsonNode run =
                rig.json("balefs bench train src --simulate --profile tmp/p.toml --workers 2 --repeats 1 --json");

        assertThat(run.required("settings").toString()).contains("batches of 5 in 3 ms", "2 workers", "in order");
        assertThat(run.required("fits_in_ram").asBoolean()).isTrue();
        assertThat(rig.sh("balefs bench train src --profile tmp/typo.toml").err())
                .contains("unknown key 'wokers'. Did you mean 'workers'?");
    }

    @Test
    void aBuiltInProfileSetsThePassMarkAndIsPassedOnToTheNextCommand() throws IOException {
        JsonNode run = rig.json("balefs bench train src --repeats 1 --json --profile cosmoflow --no-shuffle" + QUICK);
        assertThat(run.required("pass_mark_percent").asDouble()).isEqualTo(70);
        assertThat(run.requiredAt("/summary/commands/0").asText())
                .contains("/src --profile cosmoflow --no-shuffle --simulate --batch 4");
    }

    @Test
    void theNodesCachesAreDroppedOnlyWhenAsked() throws IOException {
        assumeTrue(Host.uid() == 0);
        String train = "balefs bench train src --repeats 1 >/dev/null" + QUICK;
        assertThat(rig.ok(
                        "touch tmp/control; unshare --mount sh -ec 'mount --bind tmp/control /proc/sys/vm/drop_caches;"
                                + train + "; echo \"[$(cat tmp/control)]\";" + train
                                + "--drop-caches; echo \"[$(cat tmp/control)]\"'"))
                .isEqualTo("[]\n[2]");
    }

    @Test
    void aTrialWhoseDataArrivesBeforeItsFirstStepIsNotBelieved() throws IOException {
        rig.simulate(new SimulatedFilesystem.Model(20_000, 64, 0, 1000));
        rig.ok("mkdir server/few; for i in $(seq 32); do echo $i >server/few/$i; done");
        JsonNode run = rig.json(
                "balefs bench train shared/few --simulate --batch 4 --compute-time 2ms --workers 8 --repeats 1 --json");
        assertThat(run.requiredAt("/summary/tone").asText()).isEqualTo("unsure");
        assertThat(run.requiredAt("/summary/confidence").asText()).contains("loaded before the first step");
    }

    @Test
    void aLongRunGoesOnThroughAnOutageAndReportsIt() throws IOException {
        rig.simulate();
        rig.ok("mv src server/; (balefs bench train shared/src --duration 7s --json" + QUICK
                + "--compute-time 50ms >run.json 2>log; touch ended) >/dev/null 2>&1 &");
        rig.eventually("grep Reading log");
        Threads.sleep(2000);
        rig.fault(Errno.EIO, 0);
        Threads.sleep(2500);
        rig.fault(0, 0);
        rig.eventually("ls ended");

        JsonNode run = rig.json("cat run.json");

        assertThat(run.required("dips").findValues("depth_percent")).anyMatch(depth -> depth.asDouble() > 90);
        assertThat(run.required("notes").toString()).contains("reads failed");
    }

    @Test
    void findMaxStopsAtTheMostAcceleratorsThatTheStorageCanFeed() throws IOException {
        rig.simulate(new SimulatedFilesystem.Model(10_000, 1, 0, 1000));
        rig.ok("rm -r src; mkdir server/few; for i in 1 2 3; do echo $i >server/few/$i; done");

        // Each sample needs an open, and simfs answers at most 100 a second. An accelerator wants 16 a second, so one
        // is fed even on a busy machine, and eight never are.
        JsonNode run = rig.json(
                "balefs bench train shared/few --find-max --duration 1500ms --batch 4 --compute-time 250ms --workers 1 --json");

        int maxAccelerators = run.required("max_accelerators").asInt();
        assertThat(maxAccelerators).isBetween(1, 7);
        assertThat(titles(run))
                .contains((maxAccelerators + 1) + " accelerators")
                .doesNotContain("16 accelerators");
        assertThat(run.required("cases")).allSatisfy(row -> {
            int accelerators = Integer.parseInt(row.required("name").asText().replaceFirst(" .*", ""));
            assertThat(row.requiredAt("/figures/utilization_percent/mean").asDouble() >= 90)
                    .as("whether %d accelerators reach the mark", accelerators)
                    .isEqualTo(accelerators <= maxAccelerators);
        });
    }

    @Test
    void ranksMergeIntoOneReport() throws IOException {
        JsonNode run = rig.json("""
                mkdir balefs-results/.ranks-7.0; echo stale >balefs-results/.ranks-7.0/failed
                for rank in 2 1 0; do
                    SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=$rank \\
                        balefs bench metadata src --clients 2 --files 20 --repeats 1 --json & pids+=" $!"
                done
                """ + Rig.AWAIT_PIDS);

        assertThat(titles(run))
                .containsExactly(
                        "create, 6 clients",
                        "stat, 6 clients",
                        "open, 6 clients",
                        "readdir, 6 clients",
                        "unlink, 6 clients");
        assertThat(run.requiredAt("/environment/ranks").asInt()).isEqualTo(3);
        assertThat(run.requiredAt("/cases/0/figures/latency_p99_seconds/mean").asDouble())
                .isGreaterThanOrEqualTo(run.requiredAt("/cases/0/figures/latency_p50_seconds/mean")
                        .asDouble());
        assertThat(rig.ok("ls -A balefs-results").lines()).hasSize(2);
        assertNothingIsLeft();
    }

    @Test
    void aRankThatFailsStopsTheOthers() throws IOException {
        Rig.Run run = rig.sh("""
                export OMPI_COMM_WORLD_SIZE=2
                OMPI_COMM_WORLD_RANK=1 balefs bench train mnt --simulate &
                OMPI_COMM_WORLD_RANK=0 balefs bench train src --simulate""");

        assertThat(run.status()).isEqualTo(1);
        assertThat(run.err()).contains("rank 1 has failed");
    }

    @Test
    void aCheckpointIsSizedFromItsParametersAndRunsCompare() throws IOException {
        String command =
                "balefs bench checkpoint mnt --parameters 70B --scale-down 100000 --repeats 2 --interval 10m --json --output balefs-results/";
        JsonNode run = rig.json(command + "a.json");
        rig.ok(command + "b.json --writers 2");

        double flush = run.required("flush_seconds").asDouble();
        assertThat(run.required("checkpoint_bytes").asLong()).isEqualTo(980_000_000_000L);
        assertThat(flush)
                .isCloseTo(
                        100_000
                                * run.requiredAt("/cases/0/figures/seconds/mean")
                                        .asDouble(),
                        within(0.01));
        assertThat(titles(run)).containsExactly("flush", "resume cold");
        assertThat(rig.ok("ls -A mnt")).isEmpty();
        assertThat(rig.ok("cd balefs-results; balefs bench compare a.json a.json"))
                .containsPattern("flush: no (gain|clear difference); .* a change of 0.0 % \\(");
        assertThat(rig.ok("cd balefs-results; balefs bench compare a.json b.json"))
                .contains("Warning: these runs are not comparable: written was 8 files");
    }

    @Test
    void aModelIsLoadedByEachMethod() throws IOException {
        rig.ok(MAKE_MODELS + "head -c 100000 model.safetensors >cut.safetensors; head -c 100000 model.bin >cut.bin");

        JsonNode run = rig.json(
                "balefs bench load model.safetensors model.bin --no-gpu --loaders 4 --startup-time 1h --repeats 1 --json");

        assertThat(titles(run))
                .containsExactly(
                        "safetensors by mmap, 4 loaders", "safetensors by read, 4 loaders", "PyTorch .bin, 4 loaders");
        List<Double> megabytes = new ArrayList<>();
        run.required("cases")
                .forEach(row -> megabytes.add((double) Math.round(
                        row.requiredAt("/figures/read_bytes_per_second/mean").asDouble()
                                * row.requiredAt("/figures/seconds/mean").asDouble()
                                / 1e6)));
        assertThat(megabytes).containsExactly(12.0, 12.0, 8.0);
        assertThat(run.required("within_budget").asBoolean()).isTrue();
        assertThat(run.required("gpudirect_storage").asText()).startsWith("unavailable: it needs a GPU");
        assertThat(rig.sh("balefs bench load cut.safetensors").err()).contains("cut short");
        assertThat(rig.sh("balefs bench load cut.bin").err()).contains("damaged or incomplete");
    }

    /** The report may run no script, so a second page loads the report in a frame and inspects it. */
    @Test
    void aBrowserShowsTheVerdictFirstAndPathsAsText() throws IOException {
        String hostile = "<img src=x onerror=alert(1)>&amp;é";
        rig.ok("mv src '" + hostile + "'; balefs bench train '" + hostile + "' --repeats 2 --output run.json" + QUICK);
        Files.writeString(rig.path("look.html"), """
                <meta charset="utf-8"><iframe src="run.html" width="400" height="600" onload="
                const page = this.contentDocument, top = selector => page.querySelector(selector).getBoundingClientRect().top;
                document.title = encodeURIComponent(JSON.stringify({
                  verdictFirst: top('#summary code') < Math.min(top('svg'), top('table')),
                  fits: page.documentElement.scrollWidth <= page.documentElement.clientWidth,
                  foreign: page.querySelectorAll('img, script, link').length,
                  charts: [...page.querySelectorAll('figure.utilization_percent path')].filter(path => path.getBBox().height > 0).length,
                  cutOff: [...page.querySelectorAll('text, .whisker')].map(part => part.getBoundingClientRect())
                    .filter(box => box.left < 0 || box.right > page.documentElement.clientWidth).length,
                  text: page.body.innerText}))"></iframe>""");

        String title = rig.ok(
                "$(command -v chromium || command -v chromium-browser) --headless --no-sandbox --disable-gpu --disable-background-networking"
                        + " --user-data-dir=tmp --allow-file-access-from-files --dump-dom file://$PWD/look.html | grep -oP '(?<=<title>)[^<]*'");

        JsonNode seen = Json.MAPPER.readTree(java.net.URLDecoder.decode(title, UTF_8));
        assertThat(seen.required("verdictFirst").asBoolean()).isTrue();
        assertThat(seen.required("fits").asBoolean()).isTrue();
        assertThat(seen.required("cutOff").asInt()).isZero();
        assertThat(seen.required("foreign").asInt()).isZero();
        assertThat(seen.required("charts").asInt()).isEqualTo(2);
        assertThat(seen.required("text").asText())
                .contains(hostile, "(simulated)", "data wait", "Confidence", "time since the start");
    }
}
