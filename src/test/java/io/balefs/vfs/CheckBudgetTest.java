package io.balefs.vfs;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class CheckBudgetTest {
    private static final long SECOND = 1_000_000_000;

    private static int drain(CheckBudget budget, long nowNanos) {
        int taken = 0;
        while (budget.take(nowNanos)) {
            taken++;
        }
        return taken;
    }

    @Test
    void givesABurstAndThenTheRate() {
        CheckBudget budget = new CheckBudget(50, 200, SECOND);
        assertThat(drain(budget, SECOND)).isEqualTo(200);
        assertThat(drain(budget, 2 * SECOND)).isEqualTo(50);
        assertThat(drain(budget, 1000 * SECOND)).isEqualTo(200);
    }

    @Test
    void aRateOfZeroOffersNothing() {
        assertThat(new CheckBudget(0, 0, SECOND).offers(1, 1000 * SECOND)).isFalse();
    }

    @Test
    void underLoadTwoJobsChooseDifferentFiles() {
        List<List<Integer>> choices = new ArrayList<>();
        for (int job = 0; job < 2; job++) {
            CheckBudget budget = new CheckBudget(50, 200, SECOND);
            assertThat(budget.offers(1, SECOND)).isTrue();
            drain(budget, SECOND);
            choices.add(IntStream.range(0, 10_000)
                    .filter(id -> budget.offers(id, SECOND + SECOND / 2))
                    .boxed()
                    .toList());
        }
        assertThat(choices.get(0)).hasSizeBetween(300, 1000).isNotEqualTo(choices.get(1));
    }
}
