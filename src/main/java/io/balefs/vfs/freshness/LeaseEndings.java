package io.balefs.vfs.freshness;

import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.Threads;
import io.balefs.vfs.api.LeasedNames;
import io.balefs.vfs.meta.Directory;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Ends leases in the background, and knows which are being ended. Telling the kernel can wait for a request that is stuck
 * on the source, so each ending has a thread of its own, and holds up no other. Any thread may call.
 *
 * <p>The kernel takes the reply to a revalidating LOOKUP without the directory's lock (fuse_dentry_revalidate). So a
 * reply that is on its way can renew a lease just after its end. If a lease was granted lately, the names are therefore
 * expired again a second later. No lease may be granted in a scope while that scope is being ended.
 */
final class LeaseEndings implements AutoCloseable {
    /** A reply that was built this long ago has reached the kernel. */
    static final long REPLY_NANOS = TimeUnit.SECONDS.toNanos(1);

    private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long CLOSE_WAIT_MILLIS = 1000;
    private static final int MAX_THREADS = 32;

    private final List<Ending> running = new CopyOnWriteArrayList<>();
    private volatile boolean closed;

    /** The end of the leases in one scope. */
    static final class Ending {
        /** Completes when the kernel has been told for the first time. */
        final CompletableFuture<Boolean> told = new CompletableFuture<>();

        private final LeasedNames.Scope scope;
        private final long startedNanos = System.nanoTime();
        private volatile @Nullable Thread thread;
        private volatile boolean over;

        private Ending(LeasedNames.Scope scope) {
            this.scope = scope;
        }

        boolean isOver() {
            return over;
        }

        /**
         * Returns whether the kernel has been told. The caller's own request may hold a lock that the ending needs, so
         * nobody waits beyond two seconds after the ending began.
         */
        @MayRestart
        boolean awaitTold() throws IOException {
            long leftNanos = startedNanos + MAX_WAIT_NANOS - System.nanoTime();
            if (told.isDone() || leftNanos <= 0) {
                return told.isDone();
            }
            BlockingPolicy.BOUNDED.require();
            return Threads.finishesWithin(told, leftNanos);
        }

        private boolean covers(Directory directory) {
            for (Directory step = directory; step != null; step = scope.withTrees() ? step.parent() : null) {
                if (scope.directories().contains(step.cacheId())) {
                    return true;
                }
            }
            return false;
        }
    }

    /**
     * Starts an ending. If no thread can be had, {@code fallback} is given the work.
     *
     * @param repeat whether a lease in the scope may have been granted within {@link #REPLY_NANOS}
     */
    Ending start(LeasedNames names, LeasedNames.Scope scope, boolean repeat, Consumer<Runnable> fallback) {
        Ending ending = new Ending(scope);
        running.add(ending);
        Runnable onOwnThread = () -> {
            ending.thread = Thread.currentThread();
            run(ending, names, repeat);
        };
        if (running.size() > MAX_THREADS || !Threads.tryStart("balefs-end-leases", onOwnThread)) {
            fallback.accept(() -> run(ending, names, repeat));
        }
        return ending;
    }

    private void run(Ending ending, LeasedNames names, boolean repeat) {
        try {
            if (repeat && !closed) {
                names.expire(ending.scope, true);
                ending.told.complete(true);
                Threads.sleep(TimeUnit.NANOSECONDS.toMillis(REPLY_NANOS));
            }
            if (!closed) {
                names.expire(ending.scope, false);
            }
        } catch (InterruptedIOException e) {
            // The mount is closing. If a successor takes over, the leases are still on record.
        } finally {
            running.remove(ending);
            ending.over = true;
            ending.told.complete(true);
        }
    }

    /** Whether the leases on the names in a directory are being ended. */
    boolean isEndingIn(Directory directory) {
        return !running.isEmpty() && running.stream().anyMatch(ending -> ending.covers(directory));
    }

    /** The endings that have not told the kernel yet. */
    List<Future<?>> untold() {
        return running.stream()
                .<Future<?>>map(ending -> ending.told)
                .filter(told -> !told.isDone())
                .toList();
    }

    @Override
    public void close() {
        closed = true;
        for (Ending ending : running) {
            Threads.interruptAndJoin(ending.thread, CLOSE_WAIT_MILLIS);
        }
    }
}
