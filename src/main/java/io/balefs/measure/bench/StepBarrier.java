package io.balefs.measure.bench;

import io.balefs.util.Clock;
import java.io.IOException;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Where the accelerators of one trial meet after every step, as those of a data-parallel job do to exchange gradients.
 * One that gets its batch late therefore holds up all the others, on every rank. Each accelerator's thread calls
 * {@link #meet} until that returns {@link #ENDED}.
 */
final class StepBarrier {
    /** Stands for a time, from an accelerator that will take no further step. */
    static final long ENDED = Long.MAX_VALUE;

    private final RankLink ranks;
    private final Phaser threads;
    private final AtomicLong latestNanos = new AtomicLong(Long.MIN_VALUE);

    /** The ranks' clocks differ, so they exchange times counted from this moment, at which they all met. */
    private final long originNanos;

    private volatile long metNanos;
    private volatile @Nullable IOException failure;

    /** Returns when every rank has made its barrier. */
    StepBarrier(int accelerators, RankLink ranks) throws IOException {
        this.ranks = ranks;
        ranks.largest(0);
        originNanos = Clock.SYSTEM.nanos();
        threads = new Phaser(accelerators) {
            @Override
            protected boolean onAdvance(int phase, int parties) {
                metNanos = latestOfAllRanks(latestNanos.get());
                return metNanos == ENDED;
            }
        };
    }

    private long latestOfAllRanks(long ownNanos) {
        try {
            long latest = ranks.largest(ownNanos == ENDED ? ENDED : ownNanos - originNanos);
            return latest == ENDED ? ENDED : originNanos + latest;
        } catch (IOException e) {
            failure = e;
            return ENDED;
        }
    }

    /**
     * Waits for all the accelerators, and returns the latest time at which one of them ended its step. Once any has
     * passed {@link #ENDED}, that is the result for all, and further calls return at once.
     */
    long meet(long stepEndNanos) throws IOException {
        latestNanos.accumulateAndGet(stepEndNanos, Math::max);
        threads.arriveAndAwaitAdvance();
        if (failure != null) {
            throw failure;
        }
        return metNanos;
    }
}
