package io.balefs.vfs;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/**
 * The token bucket for checks of single files. Once it has run dry, only a changing sample of the files is offered a
 * token, so that jobs which read in one order do not all check the same ones.
 */
final class CheckBudget {
    private static final long LOADED_NANOS = TimeUnit.SECONDS.toNanos(1);
    private static final int SAMPLE_BITS = 4;
    private static final int SAMPLE_PERIOD_BITS = 28; // about a quarter of a second

    private final long nanosPerToken;
    private final long burstNanos;
    private final long seed = ThreadLocalRandom.current().nextLong();

    /** When the bucket would be empty if nothing more were taken and time ran backwards. */
    private volatile long emptyAtNanos;

    private volatile long loadedUntilNanos;

    CheckBudget(double perSecond, double burst, long nowNanos) {
        nanosPerToken = perSecond > 0 ? (long) Math.max(1, Math.min(1e15, 1e9 / perSecond)) : 0;
        burstNanos = (long) Math.min(1e18, Math.max(1, burst) * nanosPerToken);
        emptyAtNanos = nowNanos - burstNanos;
    }

    /** Whether this file would get a token. It takes none, so a request can ask again after changing threads. */
    boolean offers(long id, long nowNanos) {
        if (nanosPerToken == 0 || nowNanos - emptyAtNanos < nanosPerToken) {
            return false;
        }
        long mixed = (id ^ seed) * 0x9E3779B97F4A7C15L + (nowNanos >>> SAMPLE_PERIOD_BITS) * 0xC2B2AE3D27D4EB4FL;
        return nowNanos > loadedUntilNanos || mixed >>> (Long.SIZE - SAMPLE_BITS) == 0;
    }

    synchronized boolean take(long nowNanos) {
        long empty = Math.max(emptyAtNanos, nowNanos - burstNanos) + nanosPerToken;
        if (empty > nowNanos) {
            return false;
        }
        emptyAtNanos = empty;
        if (nowNanos - empty < nanosPerToken) {
            loadedUntilNanos = nowNanos + LOADED_NANOS;
        }
        return true;
    }
}
