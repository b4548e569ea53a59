package io.balefs.measure.experiment;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import java.util.List;
import org.junit.jupiter.api.Test;

class EffectTest {
    private static List<Double> logs(List<Double> seconds) {
        return seconds.stream().map(Math::log).toList();
    }

    @Test
    void itsIntervalIsWelchsOnALogarithmicScale() {
        List<Double> raw = List.of(100.0, 120.0, 90.0, 105.0);
        List<Double> treated = List.of(70.0, 95.0, 60.0);
        double rawLog = Estimate.of(Metric.BEFORE, logs(raw)).mean();
        Estimate expected = Estimate.change(Metric.BEFORE, logs(raw), logs(treated))
                .map(percent -> 100 * Math.expm1(rawLog * percent / 100));

        Estimate percent = Effect.of(raw, treated).percent();

        assertThat(percent.low()).isCloseTo(expected.low(), within(1e-6));
        assertThat(percent.high()).isCloseTo(expected.high(), within(1e-6));
    }

    @Test
    void equalTimesLeaveSomeUncertaintyAndOneTimeGivesNoEffect() {
        assertThat(Effect.of(List.of(10.0, 10.0), List.of(5.0, 5.0)).pValue()).isPositive();
        assertThat(Effect.of(List.of(10.0, 10.0), List.of(5.0))).isNull();
    }
}
