package io.balefs.pack;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.ByteBuffer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

final class SectionCacheTest {
    private static final int BYTES = 100;
    private static final int RECENT_SLOTS = 64;

    /** Reads sections as an index does, and returns how many were missing. */
    private static long misses(SectionCache cache, IntStream numbers, int bytes) {
        return numbers.filter(number -> {
                    ByteBuffer cached = cache.get(number);
                    if (cached == null) {
                        cache.put(number, ByteBuffer.allocate(bytes).putInt(0, number));
                    } else {
                        assertThat(cached.getInt(0)).isEqualTo(number);
                    }
                    return cached == null;
                })
                .count();
    }

    private static long held(SectionCache cache, int count) {
        return IntStream.range(0, count)
                .filter(number -> cache.get(number) != null)
                .count();
    }

    @Test
    void anIndexThatFitsIsReadOnce() {
        SectionCache cache = new SectionCache(1000, BYTES, 1000 * BYTES);
        assertThat(misses(cache, IntStream.range(0, 3000).map(i -> i % 1000), BYTES))
                .isEqualTo(1000);
    }

    @Test
    void thePartOfALargeIndexThatIsInUseReplacesTheRest() {
        SectionCache cache = new SectionCache(10_000, BYTES, 1000 * BYTES);
        misses(cache, IntStream.range(0, 10_000), BYTES);
        misses(cache, IntStream.range(0, 1000).map(i -> 5000 + i % 500), BYTES);
        assertThat(misses(cache, IntStream.range(5000, 5500), BYTES)).isZero();
    }

    @Test
    void theLimitHoldsForLargeSectionsAndAfterShrinking() {
        SectionCache cache = new SectionCache(1000, BYTES, 1000 * BYTES);
        misses(cache, IntStream.range(0, 1000), 10 * BYTES);
        assertThat(held(cache, 1000)).isEqualTo(100 + RECENT_SLOTS);

        cache.resize(10 * BYTES);
        misses(cache, IntStream.range(0, 1000), BYTES);
        assertThat(held(cache, 1000)).isEqualTo(10 + RECENT_SLOTS);
    }

    @Test
    void concurrentReadersGetTheSectionThatTheyAskFor() {
        SectionCache cache = new SectionCache(500, BYTES, 100 * BYTES);
        assertThat(misses(cache, IntStream.range(0, 200_000).parallel().map(i -> i * 7 % 500), BYTES))
                .isBetween(500L, 199_000L);
    }
}
