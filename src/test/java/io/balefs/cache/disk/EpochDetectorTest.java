package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.CacheKey;
import org.junit.jupiter.api.Test;

final class EpochDetectorTest {
    private static final CacheKey KEY = new CacheKey(5, 6);

    private final EpochDetector detector = new EpochDetector();

    private long read(int bytes, long atMillis) {
        return detector.noteRefusedRead(KEY, bytes, 100, atMillis);
    }

    @Test
    void aChunkThatIsReadThroughAndWantedAgainEndsACycleAndStartsTheNext() {
        assertThat(read(60, 1000)).isEqualTo(CacheQuota.NO_EVIDENCE);
        assertThat(read(40, 5000)).isEqualTo(CacheQuota.NO_EVIDENCE);
        assertThat(read(100, 9000)).isEqualTo(1000);
        assertThat(read(1, 20_000)).isEqualTo(9000);
        assertThat(read(1, 30_000)).isEqualTo(CacheQuota.NO_EVIDENCE);
    }

    @Test
    void aCycleTooShortForModificationTimesProvesNothing() {
        read(100, 1000);
        assertThat(read(100, 1000 + CacheQuota.USE_RESOLUTION_MILLIS)).isEqualTo(CacheQuota.NO_EVIDENCE);
        assertThat(read(100, 1000 + 2 * CacheQuota.USE_RESOLUTION_MILLIS)).isEqualTo(1000);
    }
}
