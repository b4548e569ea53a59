package io.balefs.vfs.freshness;

import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a stalled source from holding up readers that a cache could serve. A check runs on a thread of this class, and
 * the reader waits for it for two seconds at most. After that the source counts as <em>stalled</em>: readers get the
 * cached answer at once, until some check ends. Checks with equal keys share one call. Any thread may call.
 */
public final class StallGuard implements AutoCloseable {
    private static final long STALL_NANOS = TimeUnit.SECONDS.toNanos(2);

    private final ThreadPoolExecutor threads;
    private final long stallNanos;
    private final Warnings warnings;
    private final SingleFlight<Object, Object> checks = new SingleFlight<>();

    /** Is written under the monitor, and read without it. */
    private volatile boolean stalled;

    StallGuard(ThreadPoolExecutor threads, long stallNanos, Warnings warnings) {
        this.threads = threads;
        this.stallNanos = stallNanos;
        this.warnings = warnings;
    }

    public static StallGuard start(Warnings warnings) {
        Tuning tuning = Tuning.CURRENT;
        return new StallGuard(
                Threads.pool("balefs-check", tuning.stallGuardThreads(), tuning.stallGuardBacklog()),
                STALL_NANOS,
                warnings);
    }

    public boolean isStalled() {
        return stalled;
    }

    /** The result of the check with this key, or null if the source is stalled or too many checks are waiting. */
    @MayRestart
    public <T> @Nullable T attempt(Object key, Class<T> type, IoSupplier<T> work) throws IOException {
        boolean wait = !stalled;
        if (wait) {
            BlockingPolicy.BOUNDED.require();
        }
        SingleFlight.Call<Object> check = checks.start(key, this::submit, work::run);
        if (check == null) {
            return null;
        }
        if (wait) {
            if (Threads.finishesWithin(check, check.createdNanos() + stallNanos - System.nanoTime())) {
                return type.cast(Threads.await(check));
            }
            noteStall(check);
        }
        warnOfStall();
        return null;
    }

    /**
     * Starts a check that nobody waits for, unless a check with this key is under way. Returns the check, or null if too
     * many checks are waiting.
     */
    SingleFlight.@Nullable Call<Object> runInBackground(Object key, IoSupplier<?> work) {
        return checks.start(key, this::submit, work::run);
    }

    /** Counts the source as stalled if a check that nobody waits for has taken longer than a reader would have waited. */
    void noteIfOverdue(SingleFlight.Call<Object> check) {
        if (!check.isDone() && System.nanoTime() - check.createdNanos() >= stallNanos) {
            noteStall(check);
            warnOfStall();
        }
    }

    private void warnOfStall() {
        warnings.warn("source_stalled", "the source is not answering; serving cached entries past their TTL");
    }

    private boolean submit(Runnable check) {
        try {
            threads.execute(() -> {
                check.run();
                noteEnd();
            });
            return true;
        } catch (RejectedExecutionException e) {
            return false;
        }
    }

    /** The monitor keeps a check that ends just now from being noted as a stall after it has cleared the flag. */
    private synchronized void noteStall(Future<?> check) {
        if (!check.isDone()) {
            stalled = true;
        }
    }

    private synchronized void noteEnd() {
        stalled = false;
    }

    /** A reader whose check is still queued gives up on it at the usual time. */
    @Override
    public void close() {
        Threads.stop(threads);
    }
}
