package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class LadderVerdictTest {
    private static RunBuilder judge(int gpus, double... utilizations) {
        RunBuilder report = new RunBuilder("bench ladder");
        List<String> names = List.of("raw", "packed", "metadata-cache", "staging");
        for (int rung = 0; rung < utilizations.length; rung++) {
            for (double noise : new double[] {-0.2, 0, 0.2}) {
                double value = utilizations[rung] + noise;
                report.repeats(names.get(rung), "cold")
                        .add(Trial.of(
                                Map.of(Metric.UTILIZATION_PERCENT, value, Metric.SAMPLES_PER_SECOND, 10 * value)));
            }
        }
        new LadderVerdict(report, new LadderVerdict.Goal(90, gpus, 2), 1, false, true).write();
        return report;
    }

    @Test
    void theCheapestRungThatReachesTheTargetIsTaken() {
        RunBuilder report = judge(8, 46, 70, 92, 99);
        assertThat(report.findings).containsEntry("recommended_rung", "metadata-cache");
        assertThat((double) report.findings.get("gpu_hours_returned_per_day")).isCloseTo(96, within(1e-6));
        assertThat(report.verdict.get(0)).contains("96 GPU hours a day on 8 GPUs, worth 192");
    }

    @Test
    void belowTheTargetTheNextRungIsNamed() {
        assertThat(judge(1, 20, 40, 60, 61).verdict.get(0))
                .contains("no rung reaches 90.0 %", "is metadata-cache", "faster metadata storage");
    }

    @Test
    void noGainAndSlowerAreSaid() {
        assertThat(judge(1, 99, 99, 99.5, 99).verdict.get(0))
                .startsWith("Cold: no gain")
                .doesNotContain("slower");
        RunBuilder slower = judge(1, 80, 60, 70, 70);
        assertThat(slower.findings).containsEntry("outcome", "slower").containsEntry("recommended_rung", "raw");
        assertThat(slower.verdict.get(0))
                .contains("slower than raw: packed (by 25.0 %), metadata-cache (by 12.5 %), staging");
    }
}
