package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class ThroughputDipsTest {
    private static List<ThroughputDips.Dip> find(double... rates) {
        return ThroughputDips.find(
                IntStream.range(0, rates.length)
                        .mapToObj(i -> new Trial.Point(i + 1, Map.of(Metric.SAMPLES_PER_SECOND, rates[i])))
                        .toList(),
                1);
    }

    @Test
    void eachDipHasItsDepthAndRecoveryTime() {
        assertThat(find(0, 100, 100, 50, 25, 85, 100, 100, 100, 0, 0))
                .containsExactly(new ThroughputDips.Dip(3, 75, 3.0), new ThroughputDips.Dip(9, 100, null));
    }

    @Test
    void startUpAndJitterAreNoDips() {
        assertThat(find(10, 60, 100, 92, 104, 88, 100)).isEmpty();
    }
}
