package io.balefs.cli.common;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cli.common.ProgressDisplay.Reading;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ProgressDisplayTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            0    | 0    | 1    | Packing 0, 0:01
            0    | 1000 | 1    | Packing   0% [                ] 0 of 1,000, 0:01
            250  | 1000 | 10   | Packing  25% [====            ] 250 of 1,000, 0:10, 0:30 left
            999  | 1000 | 4000 | Packing  99% [=============== ] 999 of 1,000, 1:06:40, 0:04 left
            1200 | 1000 | 61   | Packing 100% [================] 1,000 of 1,000, 1:01
            """)
    void aLineShowsTheShareTheCountsAndTheTimes(long done, long total, long seconds, String line) {
        assertThat(ProgressDisplay.render("Packing", Reading.ofFiles(done, total), Duration.ofSeconds(seconds), false))
                .isEqualTo(line);
    }

    @Test
    void noTimeLeftIsGuessedWhileFilesAreStillBeingFound() {
        assertThat(ProgressDisplay.render("Warming", Reading.ofFiles(90, 100), Duration.ofSeconds(9), true))
                .endsWith("90 of 100, 0:09");
    }

    @Test
    void terabytesOverHoursDoNotOverflow() {
        assertThat(ProgressDisplay.render(
                        "Packing", Reading.ofBytes(50L << 40, 100L << 40), Duration.ofHours(90), false))
                .endsWith("50.0 TiB of 100.0 TiB, 90:00:00, 90:00:00 left");
    }
}
