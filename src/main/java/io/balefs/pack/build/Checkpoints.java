package io.balefs.pack.build;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.IoAction;
import io.balefs.util.Clock;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.concurrent.TimeUnit;

/**
 * Decides when a background packer saves its work. The interval doubles from two seconds to a minute, so a packer that is
 * killed loses at most about half of a short run, and a long run does not make many small shards. Any thread may call.
 */
final class Checkpoints {
    private static final long FIRST_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long MAX_INTERVAL_NANOS = TimeUnit.MINUTES.toNanos(1);

    private final BackgroundHost host;
    private final Clock clock;

    @GuardedBy("this")
    private long intervalNanos = FIRST_INTERVAL_NANOS;

    @GuardedBy("this")
    private long savedAtNanos;

    Checkpoints(BackgroundHost host, Clock clock) {
        this.host = host;
        this.clock = clock;
        savedAtNanos = clock.nanos();
    }

    /** Runs {@code save} if the time has come. If the packer is stopping, this saves and then throws. */
    synchronized void pass(IoAction save) throws IOException {
        boolean stopping = host.isStopping();
        if (stopping || clock.nanos() - savedAtNanos >= intervalNanos) {
            save.run();
            savedAtNanos = clock.nanos();
            intervalNanos = Math.min(MAX_INTERVAL_NANOS, 2 * intervalNanos);
        }
        if (stopping) {
            throw new InterruptedIOException("packing was stopped");
        }
    }
}
