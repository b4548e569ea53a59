package io.balefs.cli.common;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.time.Duration;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import picocli.CommandLine.TypeConversionException;

class OptionValuesTest {
    @ParameterizedTest
    @CsvSource({
        "0, 0",
        "512, 512",
        "500M, 524288000",
        "2GiB, 2147483648",
        "1.5T, 1649267441664",
        "200KB, 200000",
        "1.5 TB, 1500000000000",
        "4k, 4096",
        "10B, 10"
    })
    void sizes(String text, long bytes) {
        assertThat(new OptionValues.Size().convert(text)).isEqualTo(bytes);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "-1G", "1,5G", "G", "1X", "1e9", "99999999P"})
    void badSizes(String text) {
        assertThatThrownBy(() -> new OptionValues.Size().convert(text))
                .isInstanceOf(TypeConversionException.class)
                .hasMessageContaining("'" + text + "'");
    }

    @ParameterizedTest
    @CsvSource({"500ms, PT0.5S", "60s, PT1M", "2h, PT2H", "1.5m, PT90S", "0, PT0S", "7, PT7S"})
    void durations(String text, Duration duration) {
        assertThat(new OptionValues.Time().convert(text)).isEqualTo(duration);
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "-1s", "soon", "1y", "99999d"})
    void badDurations(String text) {
        assertThatThrownBy(() -> new OptionValues.Time().convert(text))
                .isInstanceOf(TypeConversionException.class)
                .hasMessageContaining("'" + text + "'");
    }
}
