package io.balefs.writable;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Runs lookups on a pool of its own, so that a caller can give up on a stalled source. After one caller has given up,
 * no caller waits until some lookup ends. Callers never share a lookup, because each must see every change that was
 * made before its own call.
 */
final class BoundedLookups implements AutoCloseable {
    private final ThreadPoolExecutor pool;
    private final long limitNanos;
    private final Consumer<Entry> discard;

    /** The links that have a lookup under way for which nobody waits. */
    @GuardedBy("this")
    private final Set<Link> abandoned = new HashSet<>();

    @GuardedBy("this")
    private boolean stalled;

    private BoundedLookups(ThreadPoolExecutor pool, Duration limit, Consumer<Entry> discard) {
        this.pool = pool;
        this.limitNanos = limit.toNanos();
        this.discard = discard;
    }

    /** {@code discard} is given each result that arrives after its caller has given up. */
    static BoundedLookups start(Duration limit, Consumer<Entry> discard) {
        return new BoundedLookups(
                Threads.pool("balefs-lookup", Tuning.CURRENT.stallGuardThreads(), Tuning.CURRENT.stallGuardBacklog()),
                limit,
                discard);
    }

    /** Returns the result of the lookup, or null if the source is stalling. */
    @MayRestart
    @Nullable
    Entry attempt(Link link, IoSupplier<Entry> lookup) throws IOException {
        CompletableFuture<Entry> result = new CompletableFuture<>();
        synchronized (this) {
            if (stalled) {
                // A lookup that nobody waits for is what finds out that the stall is over.
                result.cancel(false);
                if (!abandoned.contains(link) && submit(link, lookup, result)) {
                    abandoned.add(link);
                }
                return null;
            }
        }
        BlockingPolicy.BOUNDED.require();
        if (!submit(link, lookup, result)) {
            return lookup.run();
        }
        Threads.finishesWithin(result, limitNanos);
        synchronized (this) {
            if (result.cancel(false)) {
                stalled = true;
                abandoned.add(link);
                return null;
            }
        }
        return Threads.await(result);
    }

    private boolean submit(Link link, IoSupplier<Entry> lookup, CompletableFuture<Entry> result) {
        try {
            pool.execute(() -> run(link, lookup, result));
            return true;
        } catch (RejectedExecutionException e) {
            return false;
        }
    }

    private void run(Link link, IoSupplier<Entry> lookup, CompletableFuture<Entry> result) {
        Entry late = null;
        try {
            Entry entry = lookup.run();
            late = result.complete(entry) ? null : entry;
        } catch (IOException | RuntimeException | Error e) {
            result.completeExceptionally(e);
        }
        synchronized (this) {
            stalled = false;
            abandoned.remove(link);
        }
        if (late != null) {
            discard.accept(late);
        }
    }

    /** Ends the threads. A thread that is stuck on the source ends when the source answers. */
    @Override
    public void close() {
        Threads.stop(pool);
    }
}
