package io.balefs.measure.probe;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class SamplerTest {
    private final Set<String> notes = ConcurrentHashMap.newKeySet();

    private Trial sample(Probe... probes) {
        try (Sampler sampler = Sampler.start(List.of(probes), notes::add)) {
            return sampler.stop();
        }
    }

    @Test
    void aLevelIsReportedAndAFailingProbeIsNamed() {
        Probe failing = () -> {
            throw new IOException("the fabric's counters");
        };
        Trial trial = sample(failing, () -> new Probe.Reading(Map.of(), Map.of(Metric.GPU_POWER_WATTS, 256.0)));
        assertThat(trial.figures()).containsOnlyKeys(Metric.GPU_POWER_WATTS, Metric.SECONDS);
        assertThat(trial.get(Metric.GPU_POWER_WATTS)).isEqualTo(256);
        assertThat(notes).containsExactly("Missing: the fabric's counters.");
    }

    @Test
    void aGrowingTotalGivesARateAndOneThatWasResetGivesNone() {
        AtomicInteger readings = new AtomicInteger();
        Trial trial = sample(() -> {
            double count = readings.incrementAndGet();
            return Probe.Reading.ofTotals(
                    Map.of(Metric.READ_BYTES_PER_SECOND, count, Metric.WRITE_BYTES_PER_SECOND, 1e6 - count));
        });
        assertThat(trial.get(Metric.READ_BYTES_PER_SECOND)).isPositive();
        assertThat(trial.figures()).doesNotContainKey(Metric.WRITE_BYTES_PER_SECOND);
    }
}
