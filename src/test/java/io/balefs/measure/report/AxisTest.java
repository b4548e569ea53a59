package io.balefs.measure.report;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.Collectors;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AxisTest {
    @ParameterizedTest
    @CsvSource(
            delimiter = '|',
            value = {
                "SECONDS               | 4.6   | 0, 1 s, 2 s, 3 s, 4 s, 5 s",
                "SECONDS               | 0.25  | 0, 50 ms, 100 ms, 150 ms, 200 ms, 250 ms",
                "SECONDS               | 2500  | 0 min, 10 min, 20 min, 30 min, 40 min, 50 min",
                "UTILIZATION_PERCENT   | 12    | 0 %, 25 %, 50 %, 75 %, 100 %",
                "READ_BYTES_PER_SECOND | 7.2e7 | 0, 20 MB, 40 MB, 60 MB, 80 MB",
                "SAMPLES_PER_SECOND    | 0     | 0, 0.2, 0.4, 0.6, 0.8, 1"
            })
    void anAxisHasRoundTicksAndHoldsEveryValue(Metric metric, double high, String labels) {
        Axis axis = Axis.of(metric, high);
        assertThat(axis.ticks().stream().map(Axis.Tick::label).collect(Collectors.joining(", ")))
                .isEqualTo(labels);
        assertThat(axis.most()).isGreaterThanOrEqualTo(high);
    }
}
