package io.balefs.autopack;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

class PackingHistoryTest {
    private static final long START = TimeUnit.DAYS.toMillis(20_000);
    private static final long DAY = TimeUnit.DAYS.toMillis(1);

    @Test
    void aSourceThatIsAlwaysStaleEndsUpBeingPackedOnceADay() {
        List<Long> restMinutes = new ArrayList<>();
        PackingHistory history = PackingHistory.NONE;
        long now = START;
        for (int i = 0; i < 12; i++) {
            history = history.begun(now).published(now);
            restMinutes.add(TimeUnit.MILLISECONDS.toMinutes(history.restMillis(now)));
            now += history.restMillis(now);
        }

        assertThat(restMinutes).containsExactly(0L, 0L, 15L, 30L, 60L, 120L, 240L, 480L, 960L, 1440L, 1440L, 1440L);
        now += 2 * DAY;
        assertThat(history.begun(now).published(now).restMillis(now)).isZero();
    }

    @Test
    void failuresRestUntilOneAttemptSucceeds() {
        PackingHistory history = PackingHistory.NONE;
        for (int i = 0; i < 3; i++) {
            history = history.begun(START).failed(START, "no room");
        }

        assertThat(history.restMillis(START)).isPositive();
        assertThat(history.endsInAPack()).isFalse();
        assertThat(history.restMillis(START - 1000 * DAY))
                .as("by a wrong clock")
                .isZero();
        assertThat(history.begun(START).published(START).restMillis(START)).isZero();
    }

    @Test
    void unfinishedWorkIsTrustedForAWeek() {
        PackingHistory begun = PackingHistory.NONE.begun(START);

        assertThat(begun.begun(START + 6 * DAY).seriesStartedAtMillis()).isEqualTo(START);
        assertThat(begun.begun(START + 8 * DAY).seriesStartedAtMillis()).isEqualTo(START + 8 * DAY);
    }
}
