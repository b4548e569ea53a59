package io.balefs.autopack;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The rates that docs/auto-pack.md states. */
class PacerTest {
    private static final long SECOND = TimeUnit.SECONDS.toNanos(1);

    private final ManualClock clock = new ManualClock(Duration.ZERO);
    private final Pacer pacer = new Pacer(clock);

    private long callsWithin(long nanos) {
        long calls = 0;
        while (pacer.bookCall() - clock.nanos() < nanos) {
            calls++;
        }
        return calls;
    }

    @ParameterizedTest
    @CsvSource({
        "100, false, 4000",
        "100, true, 500",
        "1000, false, 2000",
        "4000, false, 500",
        "8000, false, 125",
        "32000, false, 8"
    })
    void requestsSlowDownWithTheServerAndYieldToReaders(long callMicros, boolean yielding, long perSecond) {
        pacer.setYielding(yielding);
        for (int i = 0; i < 200; i++) {
            pacer.noteCall(1000 * callMicros);
        }

        assertThat(callsWithin(10 * SECOND)).isCloseTo(10 * perSecond, withinPercentage(3));
    }

    @Test
    void aPauseEarnsNoBurstAndAStallIsForgotten() {
        pacer.setYielding(false);
        pacer.noteCall(3600 * SECOND);
        assertThat(callsWithin(SECOND)).isBetween(2L, 20L);

        for (int i = 0; i < 200; i++) {
            pacer.noteCall(1000);
        }
        clock.advance(3600 * SECOND);
        assertThat(callsWithin(SECOND)).isBetween(4000L, 4300L);
    }

    @Test
    void bytesHaveARateOfTheirOwn() {
        pacer.setYielding(false);
        long first = pacer.bookWrite(128 << 20);
        pacer.setYielding(true);

        assertThat(pacer.bookWrite(16 << 20) - first).isEqualTo(SECOND);
        assertThat(pacer.bookWrite(1) - first).isEqualTo(2 * SECOND);
    }
}
