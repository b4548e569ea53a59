package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import org.junit.jupiter.api.Test;

final class MemoryBudgetTest {
    private final MemoryBudget budget = new MemoryBudget();

    private static Cache<Integer, Integer> cacheOf(int entries) {
        return Caffeine.newBuilder()
                .maximumSize(entries)
                .executor(Runnable::run)
                .build();
    }

    private static long maximum(Cache<?, ?> cache) {
        return cache.policy().eviction().orElseThrow().getMaximum();
    }

    @Test
    void cachesShrinkWhenAMountOpensAndGrowWhenItCloses() {
        Cache<Integer, Integer> cache = budget.newShare().limit(cacheOf(100));
        for (int i = 0; i < 100; i++) {
            cache.put(i, i);
        }
        try (MemoryBudget.Share second = budget.newShare()) {
            assertThat(cache.estimatedSize()).isEqualTo(50);
            assertThat(maximum(second.limit(cacheOf(60)))).isEqualTo(30);
        }
        assertThat(maximum(cache)).isEqualTo(100);
    }

    @Test
    void aNewFullSizeIsDividedAndASecondCloseChangesNothing() {
        MemoryBudget.Share share = budget.newShare();
        Cache<Integer, Integer> cache = share.limit(cacheOf(100));
        budget.newShare();
        MemoryBudget.Share third = budget.newShare();
        share.limit(cache, 600);
        assertThat(maximum(cache)).isEqualTo(200);
        third.close();
        third.close();
        assertThat(maximum(cache)).isEqualTo(300);
    }
}
