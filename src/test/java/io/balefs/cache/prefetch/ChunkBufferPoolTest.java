package io.balefs.cache.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.ShiftedClock;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.prefetch.ChunkBufferPool.Lease;
import io.balefs.cache.prefetch.ChunkBufferPool.Share;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class ChunkBufferPoolTest {
    private static final int LENGTH = 100;
    private static final Duration PAST_TIMEOUT = Duration.ofNanos(ChunkBufferPool.TIMEOUT_NANOS + 1);

    private final ShiftedClock clock = new ShiftedClock();
    private final ChunkBufferPool pool = new ChunkBufferPool(3, 1, clock);
    private final Share mount = new Share();
    private final Share otherMount = new Share();

    @AfterEach
    void close() {
        pool.close();
    }

    private static CacheKey key(int number) {
        return new CacheKey(number, 0);
    }

    private Lease lease(Share share, int number) {
        return pool.lease(share, key(number), LENGTH, true);
    }

    private Lease load(Share share, int number) {
        Lease lease = lease(share, number);
        lease.markFilled();
        lease.release(0);
        return lease;
    }

    @Test
    void theLastBuffersGoOnlyToWaitingReaders() {
        load(mount, 1);
        load(mount, 2);
        assertThat(pool.lease(mount, key(3), LENGTH, false)).isNull();
        assertThat(lease(mount, 3)).isNotNull();
        assertThat(lease(mount, 4)).isNull();
    }

    @Test
    void aChunkIsFoundOnceFilledAndOnlyByItsMount() {
        Lease lease = lease(mount, 1);
        assertThat(pool.find(mount, key(1))).isNull();
        lease.markFilled();
        assertThat(pool.find(mount, key(1))).isSameAs(lease);
        assertThat(pool.find(otherMount, key(1))).isNull();
    }

    @Test
    void aBufferIsReusedOnceReadOrAbandonedButNeverWhileInUse() {
        Lease read = load(mount, 1);
        Lease abandoned = load(mount, 2);
        load(mount, 3);
        assertThat(pool.find(mount, key(3))).isNotNull();

        pool.find(mount, key(1)).release(LENGTH);
        assertThat(lease(mount, 4).buffer).isSameAs(read.buffer);
        assertThat(pool.contains(mount, key(1))).isFalse();

        clock.advance(PAST_TIMEOUT);
        assertThat(lease(mount, 5).buffer).isSameAs(abandoned.buffer);
        assertThat(lease(mount, 6)).isNull();
    }

    @Test
    void aStalledMountCannotKeepTheBuffersFromAnother() {
        List<Lease> stalled = List.of(lease(mount, 1), lease(mount, 2), lease(mount, 3));
        assertThat(lease(otherMount, 1)).isNull();

        clock.advance(PAST_TIMEOUT);
        assertThat(lease(mount, 4)).isNull();
        for (int number = 1; number <= 3; number++) {
            load(otherMount, number);
        }
        assertThat(lease(otherMount, 4)).isNull();

        for (Lease lease : stalled) {
            lease.markFilled();
            lease.release(LENGTH);
        }
        clock.advance(PAST_TIMEOUT);
        load(mount, 4);
        assertThat(pool.leasedBuffers()).isEqualTo(3);
    }

    @Test
    void aClosedMountHoldsNothingButItsRunningFetchKeepsItsMemory() {
        load(mount, 1);
        Lease filling = lease(mount, 2);
        load(otherMount, 1);
        pool.close(mount);

        assertThat(pool.leasedBuffers()).isEqualTo(1);
        assertThat(lease(mount, 3)).isNull();
        assertThat(filling.buffer.bytes().putLong(0, 42).getLong(0)).isEqualTo(42);
        filling.release(0);
    }

    @Test
    void aClosedPoolHoldsAndLeasesNothing() {
        load(mount, 1);
        pool.close();
        assertThat(pool.leasedBuffers()).isZero();
        assertThat(lease(mount, 2)).isNull();
    }
}
