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
        StepClock clock = new StepClock(40);
        for (int step = 0; step < 100; step++) {
            clock.end(clock.begin(5000 + step * spacing) + 40);
        }
        assertThat(clock.utilizationPercent()).isCloseTo(utilization, within(1e-9));
        assertThat(clock.dataWaitPercent()).isCloseTo(wait, within(1e-9));
    }

    @Test
    void aStallAtTheEndCounts() {
        StepClock clock = new StepClock(10);
        clock.end(clock.begin(1) + 10);
        clock.end(clock.begin(1) + 10);
        clock.waitUntil(51);
        assertThat(clock.utilizationPercent()).isEqualTo(25);
    }
}
