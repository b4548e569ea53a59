package io.balefs.vfs.freshness;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.balefs.vfs.api.CheckGroup;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CheckBudgetTest {
    private static final long MILLISECOND = 1_000_000;
    private static final long SECOND = 1000 * MILLISECOND;

    private record Spent(int awaited, int inBackground) {}

    /** Looks up 10,000 files a second for a while, on a server that takes this long for a check. */
    private static Spent run(CheckBudget budget, long startNanos, int seconds, long checkNanos) {
        int awaited = 0;
        int inBackground = 0;
        for (long now = startNanos; now < startNanos + seconds * SECOND; now += MILLISECOND / 10) {
            boolean waits = budget.letsReadersWait(now);
            CheckBudget.Permit permit = waits ? budget.takeForReader(now, false) : budget.takeForBackground(now);
            if (permit != null) {
                budget.finish(permit, checkNanos);
                awaited += waits ? 1 : 0;
                inBackground += waits ? 0 : 1;
            }
        }
        return new Spent(awaited, inBackground);
    }

    @Test
    void aFastServerGetsTheBurstAndThenTheRateInTheBackground() {
        CheckBudget budget = new CheckBudget(10, 200, CheckGroup.NONE, SECOND);
        assertThat(run(budget, SECOND, 20, 0).awaited()).isEqualTo(200);
        Spent steady = run(budget, 21 * SECOND, 100, 0);
        assertThat(steady.awaited()).isZero();
        assertThat(steady.inBackground()).isBetween(995, 1005);
    }

    @ParameterizedTest
    @CsvSource({"10, 200", "100, 20", "1000, 2"})
    void aSlowerServerGetsFewerChecks(long checkMillis, int expected) {
        CheckBudget budget = new CheckBudget(50, 200, CheckGroup.NONE, SECOND);
        assertThat(run(budget, SECOND, 60, checkMillis * MILLISECOND).awaited())
                .isEqualTo((int) Math.ceil(250.5 / (double) checkMillis));
        Spent steady = run(budget, 61 * SECOND, 100, checkMillis * MILLISECOND);
        assertThat(steady.awaited()).isZero();
        assertThat(steady.inBackground()).isBetween(expected - 1, expected + 1);
    }

    @Test
    void afterAQuietSecondAReaderWaitsAgain() {
        CheckBudget budget = new CheckBudget(50, 200, CheckGroup.NONE, SECOND);
        run(budget, SECOND, 1, SECOND);
        assertThat(run(budget, 4 * SECOND, 1, SECOND).awaited()).isOne();
    }

    @Test
    void aRateOfZeroAllowsNothing() {
        CheckBudget budget = new CheckBudget(0, 0, CheckGroup.NONE, SECOND);
        assertThat(run(budget, 1000 * SECOND, 1, 0)).isEqualTo(new Spent(0, 0));
        assertThat(budget.leavesToLookup(2000 * SECOND)).isFalse();
    }

    @ParameterizedTest
    @CsvSource({"0, 1, 50", "10, 1, 2", "10, 4, 0.5"})
    void theSustainedRateFollowsTheServerAndTheMounts(long checkMillis, int mounts, double expected) {
        CheckBudget budget = new CheckBudget(50, 200, CheckGroup.NONE, SECOND);
        budget.shareAmong(mounts);
        run(budget, SECOND, 5, checkMillis * MILLISECOND);
        assertThat(budget.sustainedChecksPerSecond()).isCloseTo(expected, within(0.01));
    }
}
