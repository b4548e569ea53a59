package io.balefs.measure.diagnose;

import static io.balefs.measure.diagnose.DescribedJob.mainThread;
import static io.balefs.measure.diagnose.DescribedJob.workers;
import static io.balefs.measure.diagnose.Phase.COLLECTIVES;
import static io.balefs.measure.diagnose.Phase.COMPUTE;
import static io.balefs.measure.diagnose.Phase.DATA_WAIT;
import static io.balefs.measure.probe.ThreadActivity.BLOCKED;
import static io.balefs.measure.probe.ThreadActivity.READING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.UserError;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

class DiagnosisSummaryTest {
    private static final String WATCH = "balefs diagnose -- COMMAND";
    private static final String STEPS = "balefs diagnose --steps STEPS_FILE -- COMMAND";
    private static final String TRACE = "balefs diagnose --trace TRACE_DIR -- COMMAND";
    private static final Map<Phase, Double> WAITS_FOR_DATA = Map.of(DATA_WAIT, 60.0, COMPUTE, 40.0);

    private static DescribedJob job() {
        return new DescribedJob();
    }

    private static DescribedJob sleeps() {
        return job().then(2, mainThread(READING, 0, 0));
    }

    private static DescribedJob decodes() {
        return job().gpus(40).then(2, workers(4, READING, 8, 92));
    }

    private static Summary summaryOf(RunAnalysis... runs) {
        RunBuilder report = new RunBuilder("diagnose");
        new Diagnosis(List.of(runs), report).write();
        return report.summary;
    }

    static Stream<Arguments> advice() throws UserError {
        Map<Phase, Double> gaps = Map.of(COMPUTE, 17.0);
        Map<Phase, Double> hardlyWaits = Map.of(DATA_WAIT, 1.0);
        return Stream.of(
                arguments("Watch the job as it runs", WATCH, job().traced(WAITS_FOR_DATA)),
                arguments("more workers or cores", WATCH, decodes().traced(WAITS_FOR_DATA)),
                arguments("fetch further ahead", WATCH, sleeps().traced(WAITS_FOR_DATA)),
                arguments("Time the data wait", STEPS, decodes()),
                arguments("Time the data wait", STEPS, job().traced(gaps)),
                arguments("Time the data wait", STEPS, job().timed(10, gaps)),
                arguments("on the host", WATCH, job().traced(Map.of(DATA_WAIT, 1.0, COMPUTE, 17.0))),
                arguments("Add step timers", STEPS, job().traced(DeviceCoverage.UNKNOWN_EVENTS, hardlyWaits)),
                arguments("trace with GPU events", TRACE, job().traced(DeviceCoverage.NONE, hardlyWaits)),
                arguments("trace with GPU events", TRACE, sleeps()),
                arguments("for longer", WATCH, job().then(0.1, mainThread(READING, 0, 0))),
                arguments("a balefs mount", "balefs bench ladder DATASET", job().then(2, mainThread(BLOCKED, 90, 10))));
    }

    @ParameterizedTest(name = "{index}: {0}")
    @MethodSource("advice")
    void theAdviceAsksOnlyForWhatIsMissing(String words, String command, DescribedJob job) {
        Summary summary = summaryOf(job.classify(RunLabel.NONE));

        assertThat(summary.recommendation()).contains(words);
        assertThat(summary.commands()).containsExactly(command);
    }

    @Test
    void nodeCountsAreNotAskedForTwice() throws UserError {
        Map<Phase, Double> exposed = Map.of(DATA_WAIT, 1.0, COMPUTE, 60.0, COLLECTIVES, 35.0);
        RunAnalysis few = job().timed(10, exposed).classify(new RunLabel(null, null, 2));
        RunAnalysis many = job().timed(20, exposed).classify(new RunLabel(null, null, 8));

        assertThat(summaryOf(many).commands().get(0)).contains("8-nodes=");
        assertThat(summaryOf(few, many).commands().get(0)).contains("--fabric-interface");
    }

    @Test
    void theWatchedJobReplacesOnlyItsPlaceholder() {
        Summary summary =
                new Summary(Tone.BAD, "", "", "", List.of("balefs pack /COMMAND", "balefs run /d -- COMMAND", WATCH));

        assertThat(DiagnosisSummary.withJob(summary, List.of("sh", "-c", "echo $1"))
                        .commands())
                .containsExactly(
                        "balefs pack /COMMAND",
                        "balefs run /d -- sh -c 'echo $1'",
                        "balefs diagnose -- sh -c 'echo $1'");
        assertThat(DiagnosisSummary.withJob(summary, List.of("bin/balefs", "run", "/d", "--", "job"))
                        .commands())
                .endsWith("balefs run /d -- COMMAND", "balefs diagnose -- bin/balefs run /d -- job");
        assertThat(DiagnosisSummary.withJob(summary, List.of())).isEqualTo(summary);
    }

    @Test
    void lowConfidenceHasTheUnsureTone() throws UserError {
        DescribedJob computes = job().timed(10, Map.of(DATA_WAIT, 1.0, COMPUTE, 98.0));

        assertThat(summaryOf(computes.classify(RunLabel.NONE)).tone()).isEqualTo(Tone.GOOD);
        assertThat(summaryOf(computes.classify(new RunLabel(false, null, null))).tone())
                .isEqualTo(Tone.UNSURE);
        assertThat(summaryOf(decodes().classify(RunLabel.NONE)).tone()).isEqualTo(Tone.UNSURE);
    }
}
