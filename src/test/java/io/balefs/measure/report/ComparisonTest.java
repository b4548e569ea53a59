package io.balefs.measure.report;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ComparisonTest {
    @TempDir
    Path scratch;

    private static Run run(String name, Metric headline, double... values) {
        RunBuilder report = new RunBuilder("bench ladder");
        for (double value : values) {
            report.repeats(name, "cold").add(Trial.of(Map.of(headline, value)));
        }
        return report.finish(headline, new Environment("", "", "", "", "", 1, 1, 1, List.of(), ""));
    }

    /** The run as a release that had no method and no summary saved it. */
    private Run savedByTheFirstRelease(Run run) throws IOException {
        Path file = scratch.resolve("old.json");
        Files.writeString(
                file, run.toJson().remove(List.of("method", "summary")).toString());
        return Run.read(file.toString());
    }

    @ParameterizedTest
    @CsvSource({"packed, still asked the source", "metadata-cache, now called packed"})
    void aRungThatMeantSomethingElseGetsAWarning(String rung, String meaning) throws IOException {
        Run now = run(rung, Metric.UTILIZATION_PERCENT, 90, 91);
        Run old = savedByTheFirstRelease(run(rung, Metric.UTILIZATION_PERCENT, 30, 31));

        RunBuilder report = Comparison.of(old, now);
        assertThat(report.verdict.get(0)).startsWith("Warning").contains("first run", meaning);
        assertThat(report.findings).containsEntry("comparable", false);
        assertThat(report.summary.tone()).isEqualTo(Tone.UNSURE);
        assertThat(Comparison.of(now, old).verdict.get(0)).contains("second run", meaning);
        assertThat(Comparison.of(old, old).verdict.get(0)).contains("both runs", meaning);
    }

    @Test
    void aUsersJobIsJudgedByItsTimeEvenIfItsGpusAlwaysReadBusy() throws IOException {
        List<Run> runs = Stream.of(200.0, 100.0)
                .map(seconds -> {
                    RunBuilder report = new RunBuilder("bench ladder");
                    report.settings.put("command", "train {}");
                    DoubleStream.of(0, 1, 2)
                            .forEach(error -> report.repeats("raw", "cold")
                                    .add(Trial.of(Map.of(
                                            Metric.UTILIZATION_PERCENT,
                                            99.0,
                                            Metric.STEADY_SECONDS,
                                            seconds + error))));
                    return report.finish(
                            Metric.UTILIZATION_PERCENT, new Environment("", "", "", "", "", 1, 1, 1, List.of(), ""));
                })
                .toList();
        assertThat(Comparison.of(runs.get(0), runs.get(1)).summary.tone()).isEqualTo(Tone.GOOD);
    }

    @Test
    void aRungThatKeptItsMeaningGetsNone() throws IOException {
        Run run = run("staging", Metric.UTILIZATION_PERCENT, 90, 91);
        assertThat(Comparison.of(savedByTheFirstRelease(run), run).findings).containsEntry("comparable", true);
    }

    @ParameterizedTest
    @CsvSource({"SECONDS, BAD, slower", "DATA_WAIT_PERCENT, BAD, slower", "UTILIZATION_PERCENT, GOOD, faster"})
    void aFigureThatDoublesIsJudgedByWhatItMeasures(Metric headline, Tone tone, String word) throws IOException {
        RunBuilder report = Comparison.of(run("raw", headline, 20, 20.1, 19.9), run("raw", headline, 40, 40.1, 39.9));
        assertThat(report.summary.tone()).isEqualTo(tone);
        assertThat(report.summary.recommendation()).contains(word);
    }
}
