package io.balefs.measure.report;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.Random;
import java.util.function.DoubleFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class EstimateTest {
    @Test
    void aMeanHasStudentsInterval() {
        // The standard error is 1 / sqrt(3), and t for two degrees of freedom is 4.3027.
        assertThat(Estimate.of(Metric.GPU_POWER_WATTS, List.of(1.0, 2.0, 3.0)).high())
                .isCloseTo(2 + 4.3027 / Math.sqrt(3), within(1e-4));
        assertThat(Estimate.of(Metric.SECONDS, List.of(5.0))).isEqualTo(new Estimate(5, null, null));
    }

    @Test
    void anIntervalHoldsOnlyPossibleValues() {
        assertThat(Estimate.of(Metric.SECONDS, List.of(3.3, 5.04)).format(HumanFormat::seconds))
                .isEqualTo("4.17 s (294 ms to 59.1 s)");
        assertThat(Estimate.of(Metric.UTILIZATION_PERCENT, List.of(62.0, 99.0)).formatInterval(HumanFormat::number))
                .isEqualTo("0 to 100");
        assertThat(Estimate.change(Metric.SECONDS, List.of(10.0, 30.0), List.of(1.0, 3.0))
                        .low())
                .isGreaterThan(-100);
    }

    @Test
    void aChangeHasWelchsInterval() {
        // Equal variances and sizes give four degrees of freedom, for which t is 2.7764.
        Estimate change = Estimate.change(Metric.GPU_POWER_WATTS, List.of(1.0, 2.0, 3.0), List.of(4.0, 5.0, 6.0));
        assertThat(change.low()).isCloseTo(50 * (3 - 2.7764 * Math.sqrt(2.0 / 3)), within(1e-2));
        assertThat(change.sign(1)).isEqualTo(1);
        assertThat(Estimate.change(Metric.GPU_POWER_WATTS, List.of(1.0, 9.0), List.of(4.0, 12.0))
                        .sign(1))
                .isZero();
    }

    @Test
    void aRatiosIntervalHoldsTheTrueRatioNineteenTimesInTwenty() {
        Random random = new Random(1);
        DoubleFunction<List<Double>> times = mean -> Stream.generate(() -> mean * Math.exp(random.nextGaussian() / 10))
                .limit(3)
                .toList();
        long held = Stream.generate(() -> Estimate.ratio(times.apply(30), times.apply(10)))
                .limit(2000)
                .filter(ratio -> ratio.least() <= 3 && ratio.most() >= 3)
                .count();
        assertThat(held).isBetween(1880L, 1970L);
    }
}
