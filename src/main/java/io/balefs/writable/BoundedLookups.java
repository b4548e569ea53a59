package io.balefs.writable;

import io.balefs.sys.IoSupplier;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.vfs.Entry;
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
 * Runs lookups on threads of its own, so that a caller can give up on a stalled source. After one caller has given up,
 * no caller waits until some lookup ends. Callers never share a lookup, since each must see what happened before its call.
 */
final class BoundedLookups implements AutoCloseable {
    private static final int THREADS = 16;
    private static final int BACKLOG = 256;

    private final ThreadPoolExecutor threads = Threads.pool("balefs-lookup", THREADS, BACKLOG);
    private final long limitNanos;
    private final Consumer<Entry> discard;

    // Guarded by this. The set has the places that have a lookup under way for which nobody waits.
    private final Set<Link> abandoned = new HashSet<>();
    private boolean stalled;

    /** {@code discard} is given each result that comes after its caller has given up. */
    BoundedLookups(Duration limit, Consumer<Entry> discard) {
        this.limitNanos = limit.toNanos();
        this.discard = discard;
    }

    /** Returns the result of the lookup, or null if the source is stalling. */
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
            threads.execute(() -> run(link, lookup, result));
            return true;
        } catch (RejectedExecutionException e) {
            return false;
        }
    }

    private void run(Link link, IoSupplier<Entry> lookup, CompletableFuture<Entry> result) {
        Entry unwanted = null;
        try {
            Entry entry = lookup.run();
            unwanted = result.complete(entry) ? null : entry;
        } catch (IOException | RuntimeException | Error e) {
            result.completeExceptionally(e);
        }
        synchronized (this) {
            stalled = false;
            abandoned.remove(link);
        }
        if (unwanted != null) {
            discard.accept(unwanted);
        }
    }

    @Override
    public void close() {
        Threads.stop(threads);
    }
}
