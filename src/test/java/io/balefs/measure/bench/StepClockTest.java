package io.balefs.measure.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class StepClockTest {
    /** Batches arrive at a fixed spacing, after a long first wait that must not count. */
    @ParameterizedTest
    @CsvSource({"10, 100, 0", "40, 100, 0", "50, 80, 20", "160, 25, 75"})
    void utilizationFollowsFromTheDelay(long spacing, double utilization, double wait) {
        StepClock pace = new StepClock(40);
        for (int step = 0; step < 100; step++) {
            pace.end(pace.begin(5000 + step * spacing) + 40);
        }
        assertThat(pace.utilizationPercent()).isCloseTo(utilization, within(1e-9));
        assertThat(pace.dataWaitPercent()).isCloseTo(wait, within(1e-9));
    }

    @Test
    void aStallAtTheEndCounts() {
        StepClock pace = new StepClock(10);
        pace.end(pace.begin(1) + 10);
        pace.end(pace.begin(1) + 10);
        pace.starveUntil(51);
        assertThat(pace.utilizationPercent()).isEqualTo(25);
    }
}
