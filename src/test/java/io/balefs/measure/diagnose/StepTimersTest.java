package io.balefs.measure.diagnose;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class StepTimersTest {
    private static final String CLEAN =
            "step,step_ms,data_wait_ms,compute_ms\n1,1250.5,500.25,700\n2,749.5,99.75,600\n";

    @TempDir
    Path scratch;

    private Path file(String text) throws IOException {
        return Files.writeString(Files.createTempFile(scratch, "steps", ".csv"), text);
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                CLEAN,
                "\uFEFFRun 7, step time and data wait\r\n\r\nSTEP;Step Time (ms);Data Wait [MS];Compute (ms);\r\n1;1.250,5;500,25;700;\r\n;;;;\r\n2;749,5;99,75;600;\r\nTotal;2000;600;1300;\r\n",
                "```\nstep_time,data,compute\n(ms),(ms),(s)\n1250.5,500.25,0.7\n７４９．５,99.75,0.6\n```",
                "{'loss': NaN, 'step_ms': 1250.5, 'data_ms': 500.25, 'compute_ms': 700,}\n{'step_ms': 749.5, 'data_ms': 99.75, 'compute_ms': 600,}",
                "sep=\t\niteration\tbatchTime_s\tdata_time_s\tforward_s\tbackward_s\tloss\n1\t1.2505\t.50025\t0.3\t0.4\tnan\n2\t7.495e-1\t0.09975\t0.2\t0.4\t2\n",
                "\"step\",\"total ms\",\"data ms\",\"compute ms\",note\n1,\"1,250.5\",500.25,700,\"two\nlines\"\n# restarted\n\"step\",\"total ms\",\"data ms\",\"compute ms\",note\n2,749.5,99.75,600,\n3,12",
                "| step | time | data | compute |\n|---|---|---|---|\n| 1 | 1250.5 ms | 500.25 ms | 0.7 s |\n| 2 | 749.5ms | 99.75ms | 600000 µs |\n",
                "step  step time (ms)  data wait (ms)  compute (ms)\n   1          1250.5          500.25           700\n   2           749.5           99.75           600\n",
                "starting\n{\"lr\":0.1}\n{\"step_s\":1.2505,\"data_wait_s\":0.50025,\"compute_ms\":700}\n\n{\"compute_ms\":\"600\",\"data_wait_s\":9.975e-2,\"step_s\":0.7495}\n{\"step_s\":0.7"
            })
    void aFileAsPeopleSaveItGivesTheCleanResult(String text) throws IOException {
        JsonNode result = new DiagnosisFixture().steps("", file(text)).result();
        assertThat(result.get("step_count").asInt()).isEqualTo(2);
        assertThat(result.get("step_seconds").asDouble()).isCloseTo(1, within(1e-9));
        assertThat(result.get("data_wait_percent").asDouble()).isCloseTo(30, within(1e-9));
        assertThat(result.get("compute_percent").asDouble()).isCloseTo(65, within(1e-9));
        assertThat(result.get("exposed_communication_percent").isNull()).isTrue();
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "a,b\\n1,2|no header names the timers",
                "step_ms,data_ms|no rows",
                "step_ms;data_ms\\n1,250;1,100|line 2: '1,250' could have a decimal comma or a thousands separator",
                "step_ms;data_ms\\n10,5;1\\n10.5;1|line 3: '10.5' under step_ms has another decimal mark",
                "step_ms,data_ms\\n10,5,1,5|line 2 has 4 cells for 2 columns. Decimal commas need quotes",
                "step_ms,data_ms\\n10,-1|line 2: '-1' under data_ms is not a time",
                "step_ms,data\\n10,1|'data' names no unit",
                "step_ms,data_s\\n10,1|data wait adds up to more than its steps",
                "data_ms,checkpoint_ms\\n10,1|neither the whole step nor its compute",
                "data_ms,compute_ms\\n,10|no rows with all their timers",
                "time,data_time\\n1700000001,.4|its clock has only one reading",
                "step_ms,data_ms,load_ms\\n10,1,1|seem to be the same timer"
            })
    void anUnusableFileIsRefusedWithTheCause(String text, String cause) throws IOException {
        Path file = file(text.replace("\\n", "\n"));
        assertThatThrownBy(() -> new DiagnosisFixture().steps("", file))
                .hasMessageContainingAll(file.toString(), cause);
    }

    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "step,data_ms,compute_ms,mystery_ms\\n1,40,10,50|'mystery_ms' in a step file is no known phase",
                "get_batch_time,forward_time,backward_time,iter/s\\n.4,.2,.4,100|names no unit",
                "time,data_time,compute_time\\n1700000001,.4,.5\\n1700000002,.4,.5|input",
                "time,data_time,compute_time\\n1700000001,.4,.6|input",
                "step_ms,data_ms,compute_ms\\n,40,60|'step_ms' in a step file is empty",
                "step,step_ms,data_ms\\n1,900,\\n2,100,40\\n3,900,|left out: 2",
                "elapsed_s,data_s\\n1,.4\\n2,.4\\n3,.4|input",
                "step_time,total_time,data_time,checkpoint\\n1,1,.4,0\\n1,2,.4,1|taken for a flag",
                "ms/step,data_ms,optimizer_ms\\n100,70,\\n100,10,5|optimizer",
                "Step time, data wait, by run 12\\nstep_s;data_s\\n1;0,4|input",
                "{'perf':{'perf/step_s':4,'data_s':4}}\\n{'step':1,'checkpoint_s':6}|lie outside its step timer"
            },
            quoteCharacter = '`')
    void ambiguousColumnsAreReadCorrectlyOrNoted(String text, String words) throws IOException {
        JsonNode result = new DiagnosisFixture()
                .steps("", file(text.replace("\\n", "\n")))
                .result();
        assertThat(result.get("data_wait_percent").asDouble()).isCloseTo(40, within(1e-6));
        assertThat(result.toString()).contains(words);
    }

    @ParameterizedTest
    @CsvSource({
        "data_ms, data_wait_percent",
        "compute_ms, compute_percent",
        "optimizer_ms, optimizer_percent",
        "nccl_ms, exposed_communication_percent",
        "checkpoint_ms, checkpoint_percent"
    })
    void aColumnThatIsEmptyInEveryRowIsMissingAndNotZero(String heading, String key) throws IOException {
        JsonNode result = new DiagnosisFixture()
                .steps("", file("step,step_ms," + heading + "\n1,100,\n2,100,n/a\n"))
                .result();
        assertThat(result.get(key).isNull()).isTrue();
        assertThat(result.get("step_count").asInt()).isEqualTo(2);
        assertThat(result.get("bound_by").asText()).isEqualTo("unknown");
        assertThat(result.toString()).contains("'" + heading + "' in a step file is empty");
    }

    /** Each run is a label, then its step, data wait and compute in ms. */
    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "cold 200 100 100|input|low|never settles it",
                "cold 200 100 100;warm 102 2 100|storage|high|Warm caches remove 49.0 %",
                "cold 200 100 100;warm 198 98 100|input|low|stays when warm",
                "warm,checkpoint-on 150 1 99;warm,checkpoint-off 100 1 99|storage|high|checkpoint bursts",
                "cold 300 150 100;warm,checkpoint-off 151 1 100|network|low|collectives or host synchronisation",
                "1-node 105 5 100;nodes=4 125 5 100;16-nodes 160 5 100|network|medium|From 1 to 16 nodes",
                "1-node 105 5 100;16-nodes 160 60 100|storage|medium|mostly in I/O",
                "warm 101 1 100|compute|high|neither input nor collectives"
            })
    void labelledRunsAreReadTogether(String runs, String bound, String confidence, String words) throws IOException {
        DiagnosisFixture diagnosed = new DiagnosisFixture();
        for (String run : ByteStrings.split(runs, ';')) {
            int split = run.indexOf(' ');
            diagnosed.steps(
                    run.substring(0, split),
                    file("step_ms data_ms compute_ms\n" + (run.substring(split) + "\n").repeat(10)));
        }
        JsonNode result = diagnosed.result();
        assertThat(result.get("summary").toString() + result.get("verdict")).contains(words);
        assertThat(result.get("bound_by").asText()).isEqualTo(bound);
        assertThat(result.get("confidence").asText()).isEqualTo(confidence);
    }

    @Test
    void aRankColumnShowsTheStarvedRankAndAnEpochColumnAColdStart() throws IOException {
        JsonNode result = new DiagnosisFixture()
                .steps("", file("epoch,rank,data_s,compute_s,allreduce_s\n" + "0,0,0,1,1\n0,1,1,1,0\n".repeat(9)))
                .result();
        assertThat(result.get("starved_rank").asInt()).isEqualTo(1);
        assertThat(result.get("network_share_percent").asDouble()).isZero();
        assertThat(result.at("/summary/confidence").asText()).contains("cold first epoch alone");
    }
}
