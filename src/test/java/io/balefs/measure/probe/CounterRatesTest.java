package io.balefs.measure.probe;

import static io.balefs.measure.report.Metric.SOURCE_BYTES_PER_SECOND;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.Map;
import org.junit.jupiter.api.Test;

class CounterRatesTest {
    private final CounterRates rates = new CounterRates();

    private Double read(double bytes, long second) {
        return rates.add(Map.of(SOURCE_BYTES_PER_SECOND, bytes), second * 1_000_000_000)
                .get(SOURCE_BYTES_PER_SECOND);
    }

    @Test
    void neitherAFirstReadingNorAResetGivesARate() {
        assertThat(read(500, 1)).isNull();
        assertThat(rates.means(1)).isEmpty();
        assertThat(read(700, 3)).isEqualTo(100);
        assertThat(read(0, 4)).isNull();
        assertThat(read(400, 5)).isEqualTo(400);
        assertThat(rates.means(1)).containsEntry(SOURCE_BYTES_PER_SECOND, 200.0);
    }
}
