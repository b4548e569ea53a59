package io.balefs.util;

import io.balefs.sys.IoSupplier;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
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

/**
 * Named daemon threads, and waiting for their results.
 *
 * <p>The system can refuse a thread at any time, because of {@code ulimit -u} or a cgroup's {@code pids.max}. So a daemon
 * starts the threads that it cannot do without before it serves, and every later thread is optional.
 */
public final class Threads {
    private static final String REMEDY = "raise ulimit -u or the cgroup's pids.max, or end other processes";

    private Threads() {}

    /** Holds the budget, so that a process without optional threads does not read the limits. */
    private static final class Shared {
        static final ThreadBudget BUDGET = ThreadBudget.ofThisProcess();
    }

    /** Starts an essential thread. If the system refuses, this throws an UncheckedIOException around a {@link UserError}. */
    public static Thread start(String name, Runnable work) {
        Thread thread = daemon(name, work);
        try {
            thread.start();
        } catch (OutOfMemoryError e) {
            throw refused(e);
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
            throw refused(e);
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
                    + "; " + REMEDY);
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

    static UncheckedIOException refused(OutOfMemoryError cause) {
        UserError failure = new UserError("cannot start a thread; " + REMEDY);
        failure.initCause(cause);
        return new UncheckedIOException(failure.getMessage(), failure);
    }

    /** Drops a pool's waiting tasks, and gives the running ones a moment to end. One stuck on the source is left. */
    public static void stop(ExecutorService pool) {
        pool.shutdownNow();
        try {
            pool.awaitTermination(1, TimeUnit.SECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Drops a pool's waiting tasks, and waits for the running ones however long they take. */
    public static void drain(ExecutorService pool) throws InterruptedIOException {
        pool.shutdownNow();
        try {
            pool.awaitTermination(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            throw interrupted();
        }
    }

    /** Waits for a result, and throws what the work threw. */
    public static <T> T await(Future<T> future) throws IOException {
        try {
            return future.get();
        } catch (InterruptedException e) {
            throw interrupted();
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
        for (FutureTask<T> task : running) {
            finishesWithin(task, Long.MAX_VALUE);
        } // a failure must not leave others running
        List<T> results = new ArrayList<>();
        for (FutureTask<T> task : running) {
            results.add(await(task));
        }
        return results;
    }

    /** Whether the work ended, well or not, in time. */
    public static boolean finishesWithin(Future<?> future, long nanos) throws IOException {
        try {
            future.get(nanos, TimeUnit.NANOSECONDS);
        } catch (InterruptedException e) {
            throw interrupted();
        } catch (ExecutionException | TimeoutException e) {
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

    static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        return thread;
    }

    /** Does work that a stalled filesystem could hold for ever, and gives up on it in time. */
    public static <T> T within(Duration limit, String what, IoSupplier<T> work) throws IOException {
        FutureTask<T> task = new FutureTask<>(work::run);
        start("balefs-bounded", task);
        if (!finishesWithin(task, limit.toNanos())) {
            throw new UserError(what + " does not answer");
        }
        return await(task);
    }
}
