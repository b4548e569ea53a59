package io.balefs.autopack;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Clock;
import java.util.concurrent.TimeUnit;

/**
 * Decides how long a background packer waits before each request and each write. Any thread may call.
 *
 * <p>The packer has a rate of requests, a rate of bytes, and a share of the server's time: on average it has at most two
 * requests at the server. Once the server takes longer than {@link #HEALTHY_NANOS}, that share shrinks in proportion, so a
 * server that is twice as slow gets a quarter of the requests. While the job's readers are using the source, all three
 * allowances are an eighth as large.
 */
final class Pacer {
    private static final double CALLS_PER_SECOND = 4000;
    private static final double BYTES_PER_SECOND = 128 << 20;
    private static final double CALLS_AT_THE_SERVER = 2;
    private static final double HEALTHY_NANOS = TimeUnit.MILLISECONDS.toNanos(4);
    private static final double MAX_SLOWDOWN = 8;
    private static final int YIELD_DIVISOR = 8;
    private static final int AVERAGED_CALLS = 16;

    /** One call that met a stall must not hold the packer back for long after the server has recovered. */
    private static final long MAX_COUNTED_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

    /** How much of an allowance that went unused may be made up for. */
    private static final long BURST_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

    private final Clock clock;

    @GuardedBy("this")
    private double averageCallNanos;

    @GuardedBy("this")
    private long nextCallAtNanos;

    @GuardedBy("this")
    private long nextWriteAtNanos;

    @GuardedBy("this")
    private boolean yielding = true;

    Pacer(Clock clock) {
        this.clock = clock;
        nextCallAtNanos = clock.nanos();
        nextWriteAtNanos = clock.nanos();
    }

    synchronized void setYielding(boolean readersAreBusy) {
        yielding = readersAreBusy;
    }

    /** Books a request, and returns the time at which it may be made. */
    synchronized long bookCall() {
        double slowdown = Math.min(MAX_SLOWDOWN, Math.max(1, averageCallNanos / HEALTHY_NANOS));
        long atNanos = Math.max(nextCallAtNanos, clock.nanos() - BURST_NANOS);
        nextCallAtNanos =
                atNanos + spacing(Math.max(1e9 / CALLS_PER_SECOND, averageCallNanos * slowdown / CALLS_AT_THE_SERVER));
        return atNanos;
    }

    /** Books a write, and returns the time at which it may be made. */
    synchronized long bookWrite(long bytes) {
        long atNanos = Math.max(nextWriteAtNanos, clock.nanos() - BURST_NANOS);
        nextWriteAtNanos = atNanos + spacing(1e9 * (double) bytes / BYTES_PER_SECOND);
        return atNanos;
    }

    @GuardedBy("this")
    private long spacing(double nanos) {
        return (long) (yielding ? YIELD_DIVISOR * nanos : nanos);
    }

    synchronized void noteCall(long tookNanos) {
        averageCallNanos += ((double) Math.min(tookNanos, MAX_COUNTED_NANOS) - averageCallNanos) / AVERAGED_CALLS;
    }
}
