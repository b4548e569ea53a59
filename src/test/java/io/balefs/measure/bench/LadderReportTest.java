package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.measure.report.Trial;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LadderReportTest {
    private static final List<String> RUNGS = List.of("raw", "packed", "metadata-cache", "staging");
    private static final double[] LITTLE_NOISE = {-0.002, 0, 0.002};

    private final RunBuilder report = new RunBuilder("bench ladder");
    private Dataset.Size dataset = new Dataset.Size(100_000, 1 << 30);
    private double computeSeconds = 60;
    private double[] noise = LITTLE_NOISE;

    /** Adds trials of a job that takes {@code computeSeconds} at full utilization. */
    private void trials(String state, double... utilizations) {
        for (int rung = 0; rung < utilizations.length; rung++) {
            for (double error : noise) {
                double utilization = utilizations[rung] * (1 + error);
                add(RUNGS.get(rung), state, utilization, computeSeconds * 100 / utilization);
            }
        }
    }

    private void add(String rung, String state, double utilization, double seconds) {
        report.repeats(rung, state)
                .add(Trial.of(Map.of(
                        Metric.UTILIZATION_PERCENT,
                        utilization,
                        Metric.SECONDS,
                        seconds,
                        Metric.STEADY_SECONDS,
                        seconds)));
    }

    private Summary judge() {
        LadderPlan.Goal goal = new LadderPlan.Goal(90, 8, Price.parse("2.5"));
        LadderPlan plan = new LadderPlan(
                List.of(new LadderPlan.Source("/data/my set", null, "/data")),
                Map.of(),
                MountChoices.NONE.with("ttl", "1h").with("cache-size", "1T"),
                List.of("python", "train.py", "{}"),
                new Workload(1, 1, 1, Duration.ZERO, 0, true, 90, List.of()),
                1,
                1,
                RepeatPolicy.of(3, null),
                goal,
                List.of("--scratch", "/s", "/data", "--", "python", "train.py", "{}"));
        new LadderReport(report, plan, Rung.ladder(plan, 1), new Savings(goal, 1, dataset)).write();
        return report.finish(Metric.SECONDS, new Environment("", "", "", "", "", 1, 1, 1, List.of(), ""))
                .summary();
    }

    @Test
    void theCheapestRungThatReachesTheTargetIsTakenAndPriced() {
        trials("cold", 46, 92, 70, 99);
        Summary summary = judge();

        assertThat(report.findings).containsEntry("recommended_rung", "packed").containsEntry("currency", "USD");
        assertThat((double) report.findings.get("gpu_hours_returned_per_day")).isCloseTo(96, within(1e-6));
        assertThat((double) report.findings.get("gpu_hours_returned_per_day_low"))
                .isBetween(95.0, 95.9);
        assertThat((double) report.findings.get("money_returned_per_day_high")).isBetween(240.1, 242.0);
        assertThat(summary.tone()).isEqualTo(Tone.GOOD);
        assertThat(summary.reason())
                .contains(
                        "from 46.0 % to 92.0 %",
                        "96 GPU hours a day (95.6 to 96.4)", "240 USD a day (239 USD to 241 USD) at 2.50 USD");
        assertThat(summary.confidence()).startsWith("High");
        assertThat(summary.commands())
                .containsExactly(
                        "balefs pack '/data/my set'",
                        "balefs run --cache-size 0 --ttl 1h '/data/my set' -- python train.py {}");
    }

    @Test
    void aRungWithoutAPackNeedsNoPacking() {
        trials("cold", 46, 50, 95, 99);
        assertThat(judge().commands()).singleElement().asString().startsWith("balefs run --cache-size 0 --no-packs");
    }

    @Test
    void belowTheTargetTheNextStepIsNamed() {
        trials("cold", 20, 40, 60, 61);
        assertThat(judge().reason()).contains("called metadata-cache", "still below the target of 90 %");
        assertThat(report.verdict.get(0)).contains("no rung reaches 90 %", "faster metadata storage");
    }

    @Test
    void gpusThatSpinWhileTheyWaitDoNotEndTheClimb() {
        double[] seconds = {400, 300, 400, 100};
        for (int rung = 0; rung < seconds.length; rung++) {
            for (double error : noise) {
                add(RUNGS.get(rung), "cold", 99, seconds[rung] * (1 + error));
            }
        }
        assertThat(judge().reason()).contains("called staging", "4 times as fast");
    }

    @Test
    void noGainIsSaid() {
        trials("cold", 99, 99, 99.5, 99);
        Summary summary = judge();
        assertThat(summary.recommendation())
                .isEqualTo("Keep reading the dataset directly. The storage keeps the GPUs busy.");
        assertThat(summary.tone()).isEqualTo(Tone.NEUTRAL);
        assertThat(report.findings)
                .containsEntry("outcome", "no gain")
                .containsEntry("gpu_hours_returned_per_day", 0.0);
    }

    @Test
    void slowerIsSaidAsSlower() {
        trials("cold", 80, 60, 70, 70);
        assertThat(judge().tone()).isEqualTo(Tone.BAD);
        assertThat(report.findings).containsEntry("outcome", "slower").containsEntry("recommended_rung", "raw");
        assertThat(report.verdict.get(0)).contains("packed is 25.0 % slower than raw (24.7 % to 25.3 %)");
    }

    @Test
    void aGainInLaterEpochsAloneIsSaidToBeOne() {
        trials("cold", 50, 50, 50, 30);
        trials("warm", 50, 50, 50, 99);
        Summary summary = judge();
        assertThat(summary.recommendation()).contains("several times", "a first epoch is slower");
        assertThat(summary.reason()).contains("40.0 % slower");
        assertThat(summary.commands()).last().asString().startsWith("balefs run --cache-size 1T");
    }

    @Test
    void noisyTrialsAskForMore() {
        noise = new double[] {-0.2, 0, 0.2};
        trials("cold", 50, 60, 50, 60);
        Summary summary = judge();
        assertThat(summary.tone()).isEqualTo(Tone.UNSURE);
        assertThat(summary.commands())
                .containsExactly("balefs bench ladder --repeats 6 --scratch /s /data -- python train.py {}");
        assertThat(report.findings).containsEntry("gpu_hours_returned_per_day", null);
        assertThat(RungChoice.among(report.cases(), "cold", 90).isSettled()).isFalse();
    }

    @Test
    void aGainInStartUpAloneIsSaidToBeOne() {
        for (String rung : List.of("raw", "packed")) {
            for (double error : noise) {
                double startup = (rung.equals("raw") ? 400 : 40) * (1 + error);
                report.repeats(rung, "cold")
                        .add(Trial.of(Map.of(
                                Metric.STARTUP_SECONDS,
                                startup,
                                Metric.STEADY_SECONDS,
                                100 + error,
                                Metric.SECONDS,
                                startup + 100)));
            }
        }
        Summary summary = judge();
        assertThat(summary.recommendation()).contains("whose start-up matters");
        assertThat(summary.reason()).contains("called packed, start-up takes 40 s");
    }

    @Test
    void aCommandThatFailsOnEveryMountIsNoEvidenceForTheRawPath() {
        trials("cold", 50);
        assertThat(judge().recommendation()).contains("why the command fails");
    }

    @Test
    void aFailedTrialTakesAwayTheConfidenceAndTheGpuHours() {
        trials("cold", 46, 92);
        report.doubt("On packed the command exited with status 7.");
        Summary summary = judge();
        assertThat(summary.tone()).isEqualTo(Tone.UNSURE);
        assertThat(summary.confidence()).isEqualTo("Low. On packed the command exited with status 7.");
        assertThat(report.findings).containsEntry("gpu_hours_returned_per_day", null);
    }

    @ParameterizedTest
    @CsvSource({"3, 100000, 3, too short", "60, 999, 3, too small", "60, 100000, 1, one trial is too few"})
    void tooLittleEvidenceGivesAReasonInPlaceOfGpuHours(double seconds, long files, int trials, String reason) {
        computeSeconds = seconds;
        dataset = new Dataset.Size(files, 1 << 20);
        noise = Arrays.copyOf(LITTLE_NOISE, trials);
        trials("cold", 46, 92);

        assertThat(judge().reason()).contains(reason).doesNotContain("USD", "a day");
        assertThat(report.findings)
                .containsEntry("outcome", "gain")
                .containsEntry("gpu_hours_returned_per_day", null)
                .containsEntry("money_returned_per_day", null);
    }
}
