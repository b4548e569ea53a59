package io.balefs.cache.chunk;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.util.Quantities;
import java.util.OptionalLong;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

final class SourceBandwidthTest {
    @ParameterizedTest
    @CsvSource({"1, 100", "8, 800"})
    void theRateIsForAllNodesTogether(int nodes, long seconds) {
        SourceBandwidth bandwidth = new SourceBandwidth(OptionalLong.of(1 << 20), () -> nodes);
        assertThat(bandwidth.hasRoom()).isTrue();
        assertThat(TimeUnit.NANOSECONDS.toSeconds(bandwidth.charge(100 << 20))).isBetween(seconds - 1, seconds);
        assertThat(bandwidth.hasRoom()).isFalse();
    }

    @ParameterizedTest
    @CsvSource({"200M, 209715200", "1.5GB/s, 1500000000", "' 1 MB/S ', 1000000", "1024P, 1152921504606846976"})
    void aRateIsReadAsPeopleTypeIt(String text, long bytes) {
        assertThat(Quantities.bytesPerSecond(text)).isEqualTo(bytes);
        assertThat(new SourceBandwidth(OptionalLong.of(bytes), () -> 1).charge(1))
                .isZero();
    }

    @ParameterizedTest
    @ValueSource(strings = {"0", "200", "10Gb/s", "10Gbps", "fast", "-1M", ""})
    void aRateThatIsUnclearOrTooLowIsRefused(String text) {
        assertThatThrownBy(() -> Quantities.bytesPerSecond(text)).hasMessageContaining("a rate in bytes");
    }
}
