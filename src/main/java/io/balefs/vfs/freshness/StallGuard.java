package io.balefs.vfs.freshness;

import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Runs checks of things that are already known, and gives up waiting for them when the source stalls. From then on
 * nobody waits, until some check ends.
 */
public final class StallGuard implements AutoCloseable {
    private static final long STALL_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final int THREADS = 16;
    private static final int BACKLOG = 256;

    private final Warnings warnings;
    private final ThreadPoolExecutor threads = Threads.pool("balefs-check", THREADS, BACKLOG);
    private final Map<Object, Check> underWay = new ConcurrentHashMap<>();
    private volatile boolean stalled;

    private record Check(CompletableFuture<Object> result, long startedNanos) {}

    public StallGuard(Warnings warnings) {
        this.warnings = warnings;
    }

    public boolean isStalled() {
        return stalled;
    }

    /** The result of the check known by this key, or null if the source is stalling. */
    public <T> @Nullable T attempt(Object key, Class<T> type, IoSupplier<T> work) throws IOException {
        boolean wait = !stalled;
        if (wait) {
            BlockingPolicy.BOUNDED.require();
        }
        Check check = join(key, work);
        if (check == null) {
            return null;
        }
        if (wait && Threads.finishesWithin(check.result, check.startedNanos + STALL_NANOS - System.nanoTime())) {
            return type.cast(Threads.await(check.result));
        }
        if (wait) {
            noteStall(check);
        }
        warnings.warn("source_stalled", "the source is not answering; serving cached entries past their TTL");
        return null;
    }

    /** Starts a check that nobody waits for, unless one with this key is under way. */
    void start(Object key, IoSupplier<?> work) {
        join(key, work);
    }

    /** The check with this key, which is started unless it is under way; null if too many are waiting. */
    private @Nullable Check join(Object key, IoSupplier<?> work) {
        Check mine = new Check(new CompletableFuture<>(), System.nanoTime());
        Check earlier = underWay.putIfAbsent(key, mine);
        if (earlier != null) {
            return earlier;
        }
        try {
            threads.execute(() -> run(key, mine, work));
            return mine;
        } catch (RejectedExecutionException e) {
            underWay.remove(key);
            return null;
        }
    }

    /** The lock keeps a check that ends just now from being noted as a stall after it has cleared the flag. */
    private synchronized void noteStall(Check check) {
        if (!check.result.isDone()) {
            stalled = true;
        }
    }

    private synchronized void noteEnd() {
        stalled = false;
    }

    private void run(Object key, Check check, IoSupplier<?> work) {
        try {
            Object result = work.run();
            underWay.remove(key);
            check.result.complete(result);
        } catch (IOException | RuntimeException | Error e) {
            underWay.remove(key);
            check.result.completeExceptionally(e);
        }
        noteEnd();
    }

    @Override
    public void close() {
        Threads.stop(threads);
    }
}
