package io.balefs.cache.disk;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.ShiftedClock;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Fd;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two instances in one directory, whose locks exclude each other as the locks of two processes do. */
final class CacheQuotaTest {
    private static final int MIB = 1 << 20;
    private static final CacheKey FIRST = new CacheKey(1L << 40, 0);
    private static final CacheKey SECOND = new CacheKey(2L << 40, 0);

    private final ShiftedClock clock = new ShiftedClock();
    private CacheDirectory cache;
    private CacheQuota first;
    private CacheQuota second;

    @BeforeEach
    void open(@TempDir Path directory) throws IOException {
        cache = CacheDirectory.open(directory.toString());
        first = quota(FIRST);
        second = quota(SECOND);
    }

    private CacheQuota quota(CacheKey source) throws IOException {
        return CacheQuota.open(cache, source, OptionalLong.of(32 * MIB), clock, new Warnings());
    }

    @AfterEach
    void close() {
        first.close();
        second.close();
        cache.close();
    }

    /** Returns the id of a new segment, or {@link ChunkCatalog#NO_SEGMENT} if the space was refused. */
    private int addSegment(CacheQuota quota, CacheKey source, int sizeMib) throws IOException {
        int[] id = {ChunkCatalog.NO_SEGMENT};
        long size = (long) sizeMib * MIB;
        quota.reserve(size, size, CacheQuota.NO_EVIDENCE, ChunkCatalog.NO_SEGMENT, bytes -> {
            id[0] = quota.newSegmentId();
            try (Fd file = cache.data().open(CacheUsageScan.segmentName(source, id[0]), Fd.O_RDWR | Fd.O_CREAT, 0600)) {
                file.truncate(bytes);
            }
        });
        return id[0];
    }

    @Test
    void eachInstanceCountsTheOthersReservationsAndSegmentIds() throws IOException {
        assertThat(addSegment(first, FIRST, 20)).isEqualTo(1);
        assertThat(addSegment(second, SECOND, 20)).isEqualTo(ChunkCatalog.NO_SEGMENT);
        assertThat(addSegment(second, SECOND, 8)).isEqualTo(2);
        assertThat(first.usage().totalBytes()).isBetween(28L * MIB, 29L * MIB);
    }

    @Test
    void aGrantLeavesHeadroom() throws IOException {
        List<Long> granted = new ArrayList<>();
        first.reserve(MIB, 100 * MIB, CacheQuota.NO_EVIDENCE, ChunkCatalog.NO_SEGMENT, granted::add);
        assertThat(granted.get(0)).isBetween(29L * MIB, 30L * MIB);
    }

    @Test
    void anotherRunningSourceIsEvictedAfterAnIdleHour() throws IOException {
        int old = addSegment(first, FIRST, 20);
        clock.advance(Duration.ofMinutes(55));
        assertThat(addSegment(second, SECOND, 20)).isEqualTo(ChunkCatalog.NO_SEGMENT);
        clock.advance(Duration.ofMinutes(10));
        assertThat(addSegment(second, SECOND, 20)).isGreaterThan(old);
        assertThat(second.isEvicted(old)).isTrue();
    }

    @Test
    void aMountsOwnDataIsEvictedAfterAnIdleDayOfThatMount() throws IOException {
        addSegment(first, FIRST, 20);
        clock.advance(Duration.ofDays(3));
        try (CacheQuota later = quota(FIRST)) {
            clock.advance(Duration.ofHours(23));
            assertThat(addSegment(later, FIRST, 20)).isEqualTo(ChunkCatalog.NO_SEGMENT);
            clock.advance(Duration.ofHours(2));
            assertThat(addSegment(later, FIRST, 20)).isEqualTo(2);
        }
    }

    @Test
    void aSourceWithoutAMountIsEvictedAtOnce() throws IOException {
        CacheKey third = new CacheKey(3L << 40, 0);
        try (CacheQuota ended = quota(third)) {
            addSegment(ended, third, 20);
        }
        assertThat(addSegment(first, FIRST, 20)).isEqualTo(2);
        assertThat(first.isEvicted(1)).isTrue();
    }

    @Test
    void theKeptSegmentStaysEvenWhenItIsOutOfUse() throws IOException {
        int kept = addSegment(first, FIRST, 20);
        assertThat(first.reserve(20 * MIB, 20 * MIB, Long.MAX_VALUE, kept, bytes -> {}))
                .isFalse();
        assertThat(first.reserve(20 * MIB, 20 * MIB, Long.MAX_VALUE, ChunkCatalog.NO_SEGMENT, bytes -> {}))
                .isTrue();
    }

    @Test
    void fillingACacheOfTwentyThousandSegmentsScansItOnceAMinuteAndKeepsTheLimit() throws IOException {
        int segments = 20_000;
        CacheKey ended = new CacheKey(3L << 40, 0);
        for (int id = 1; id <= segments; id++) {
            try (Fd file = cache.data().open(CacheUsageScan.segmentName(ended, id), Fd.O_RDWR | Fd.O_CREAT, 0600)) {
                file.truncate(MIB);
            }
        }
        long limitBytes = (segments + 1000L) * MIB;
        try (CacheQuota one = CacheQuota.open(cache, FIRST, OptionalLong.of(limitBytes), clock, new Warnings());
                CacheQuota other = CacheQuota.open(cache, SECOND, OptionalLong.of(limitBytes), clock, new Warnings())) {
            for (int grant = 0; grant < 40; grant++) {
                assertThat(addSegment(one, FIRST, 16)).isGreaterThan(segments);
                assertThat(addSegment(other, SECOND, 16)).isGreaterThan(segments);
            }
            long scans = one.scans();
            assertThat(scans).isLessThanOrEqualTo(2);
            assertThat(CacheUsageScan.take(cache).totalBytes()).isBetween(limitBytes - 1100L * MIB, limitBytes);
            assertThat(CacheUsageScan.take(cache).segments()).hasSizeLessThan(segments);

            clock.advance(Duration.ofMinutes(1));
            addSegment(one, FIRST, 16);
            assertThat(one.scans()).isEqualTo(scans + 1);
        }
    }
}
