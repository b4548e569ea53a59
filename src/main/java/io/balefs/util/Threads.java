package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * Named daemon threads, and waiting for their results.
 *
 * <p>The system can refuse a thread at any time, because of {@code ulimit -u} or a cgroup's {@code pids.max}. So a daemon
 * starts the threads that it cannot do without before it serves, and every later thread is optional.
 */
public final class Threads {
    private static final long STOP_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(1);

    private Threads() {}

    /** Holds the budget, so that a process without optional threads does not read the limits. */
    private static final class Shared {
        static final ThreadBudget BUDGET = ThreadBudget.ofThisProcess();
    }

    /** Starts an essential thread. If the system refuses, this throws an UncheckedIOException around a {@link UserError}. */
    public static Thread start(String name, Runnable work) {
        Thread thread = EssentialThreads.newThread(name, work);
        try {
            thread.start();
        } catch (OutOfMemoryError e) {
            throw EssentialThreads.refused(e);
        }
        return thread;
    }

    /** Starts a thread that the caller can do without, and returns false if there is no room for one. */
    public static boolean tryStart(String name, Runnable work) {
        return Shared.BUDGET.tryStart(name, work);
    }

    /**
     * A pool of at most {@code threads} that rejects work beyond {@code backlog} waiting tasks. Its first thread is
     * essential and starts now. Its others are optional, so no task may wait for a task that is queued behind it.
     */
    public static ThreadPoolExecutor pool(String name, int threads, int backlog) {
        return pool(name, 1, threads, backlog);
    }

    /** As {@link #pool(String, int, int)}, with more than one essential thread. */
    public static ThreadPoolExecutor pool(String name, int essential, int threads, int backlog) {
        return BudgetedPool.start(name, essential, threads, backlog, Shared.BUDGET);
    }

    /** Starts the JDK's thread for {@link CompletableFuture#delayedExecutor}, which would otherwise start at first use. */
    public static void startTimer() {
        try {
            CompletableFuture.delayedExecutor(1, TimeUnit.NANOSECONDS, Runnable::run)
                    .execute(() -> {});
        } catch (OutOfMemoryError e) {
            throw EssentialThreads.refused(e);
        }
    }

    /** Throws unless the system allows this many more threads at the moment. */
    public static void requireRoomFor(int count) throws IOException {
        Semaphore end = new Semaphore(0);
        List<Thread> started = new ArrayList<>();
        try {
            while (started.size() < count) {
                started.add(start("balefs-probe", end::acquireUninterruptibly));
            }
        } catch (UncheckedIOException e) {
            throw new UserError("a mount needs " + count + " more threads, and the system allows " + started.size()
                    + "; " + EssentialThreads.REMEDY);
        } finally {
            end.release(count);
        }
        try {
            for (Thread thread : started) {
                thread.join();
            }
        } catch (InterruptedException e) {
            throw interrupted();
        }
    }

    /**
     * Cancels a pool's waiting tasks, interrupts its running tasks, and waits up to a second for its threads to end. A
     * thread that is stuck on the source is left behind.
     *
     * @return whether every task has ended, so that whatever the tasks use can be closed
     */
    public static boolean stop(ExecutorService pool) {
        try {
            return shutDown(pool, STOP_TIMEOUT_NANOS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return pool.isTerminated();
        }
    }

    /** Interrupts a thread, if there is one, and waits a while for it to end. */
    public static void interruptAndJoin(@Nullable Thread thread, long millis) {
        if (thread == null) {
            return;
        }
        thread.interrupt();
        try {
            thread.join(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** As {@link #stop}, but waits for the running tasks however long they take. */
    public static void drain(ExecutorService pool) throws InterruptedIOException {
        try {
            shutDown(pool, Long.MAX_VALUE);
        } catch (InterruptedException e) {
            throw interrupted();
        }
    }

    private static boolean shutDown(ExecutorService pool, long timeoutNanos) throws InterruptedException {
        for (Runnable dropped : pool.shutdownNow()) {
            if (dropped instanceof Future<?> future) {
                future.cancel(false); // Otherwise a thread that waits for the result would wait for ever.
            }
        }
        boolean terminated = pool.awaitTermination(timeoutNanos, TimeUnit.NANOSECONDS);
        if (terminated && pool instanceof BudgetedPool budgeted) {
            budgeted.joinThreads();
        }
        return terminated;
    }

    /** Waits for a result, and throws what the work threw. Cancelled work gives an InterruptedIOException. */
    public static <T> T await(Future<T> future) throws IOException {
        try {
            return future.get();
        } catch (InterruptedException e) {
            throw interrupted();
        } catch (CancellationException e) {
            throw new InterruptedIOException("cancelled");
        } catch (ExecutionException e) {
            if (e.getCause() instanceof IOException failure) {
                throw failure;
            }
            if (e.getCause() instanceof RuntimeException failure) {
                throw failure;
            }
            throw new IllegalStateException(e.getCause());
        }
    }

    /** Runs {@code count} tasks at once, each on its own thread, and returns their results in order. */
    public static <T> List<T> together(String name, int count, IntFunction<IoSupplier<T>> tasks) throws IOException {
        List<FutureTask<T>> running = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            FutureTask<T> task = new FutureTask<>(tasks.apply(i)::run);
            running.add(task);
            start(name, task);
        }
        // All tasks end before any failure is thrown, so that none is left running.
        for (FutureTask<T> task : running) {
            finishesWithin(task, Long.MAX_VALUE);
        }
        List<T> results = new ArrayList<>();
        for (FutureTask<T> task : running) {
            results.add(await(task));
        }
        return results;
    }

    /** Whether the work ended within the time, with a result, a failure or a cancellation. */
    public static boolean finishesWithin(Future<?> future, long nanos) throws IOException {
        try {
            future.get(nanos, TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            throw interrupted();
        } catch (ExecutionException | CancellationException | TimeoutException e) {
            return future.isDone();
        }
        return true;
    }

    public static void sleep(long millis) throws InterruptedIOException {
        try {
            Thread.sleep(Math.max(0, millis));
        } catch (InterruptedException e) {
            throw interrupted();
        }
    }

    /** Keeps the thread's interrupt, and gives the exception that reports it to I/O callers. */
    public static InterruptedIOException interrupted() {
        Thread.currentThread().interrupt();
        return new InterruptedIOException("interrupted");
    }

    /**
     * Does work that a stalled filesystem could block for ever on a thread of its own, and throws if the work exceeds
     * the limit. {@code what} names the filesystem in the message.
     */
    public static <T> T within(Duration limit, String what, IoSupplier<T> work) throws IOException {
        FutureTask<T> task = new FutureTask<>(work::run);
        start("balefs-bounded", task);
        if (!finishesWithin(task, limit.toNanos())) {
            throw new UserError(what + " does not answer");
        }
        return await(task);
    }
}
