package io.balefs.util;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Rations the optional threads, which are those that only make work go faster. A job shares its limit on threads with
 * its mount, so optional threads take at most a quarter of that limit. After the system has refused a thread, none is
 * started for a minute, which leaves the job the threads that it frees meanwhile. Any thread may call.
 */
final class ThreadBudget {
    static final long PAUSE_NANOS = TimeUnit.MINUTES.toNanos(1);

    private static final int SHARE_DIVISOR = 4;

    private final long maxThreads;
    private final Consumer<Runnable> starter;
    private final LongSupplier nanoTime;
    private final AtomicInteger running = new AtomicInteger();
    private volatile long pausedUntilNanos;

    /** {@code starter} is given each call of {@link Thread#start} to make, so that a test can refuse it as the system would. */
    ThreadBudget(long maxThreads, Consumer<Runnable> starter, LongSupplier nanoTime) {
        this.maxThreads = maxThreads;
        this.starter = starter;
        this.nanoTime = nanoTime;
        pausedUntilNanos = nanoTime.getAsLong();
    }

    static ThreadBudget ofThisProcess() {
        return new ThreadBudget(ProcessLimits.threads() / SHARE_DIVISOR, Runnable::run, System::nanoTime);
    }

    /** A thread that has yet to be started, or null if the budget allows none now. */
    @Nullable
    Thread newThread(String name, Runnable work) {
        boolean paused = nanoTime.getAsLong() - pausedUntilNanos < 0;
        return paused || running.get() >= maxThreads ? null : new CountedThread(name, work);
    }

    /** Starts a thread if the budget and the system allow one, and returns whether they did. */
    boolean tryStart(String name, Runnable work) {
        Thread thread = newThread(name, work);
        try {
            if (thread != null) {
                thread.start();
            }
            return thread != null;
        } catch (OutOfMemoryError e) {
            return false;
        }
    }

    /** Counts against the budget from its start to its end. */
    private final class CountedThread extends Thread {
        CountedThread(String name, Runnable work) {
            super(work, name);
            setDaemon(true);
        }

        @Override
        public synchronized void start() {
            running.incrementAndGet();
            try {
                starter.accept(super::start);
            } catch (OutOfMemoryError e) {
                pausedUntilNanos = nanoTime.getAsLong() + PAUSE_NANOS;
                running.decrementAndGet();
                throw e;
            }
        }

        @Override
        public void run() {
            try {
                super.run();
            } finally {
                running.decrementAndGet();
            }
        }
    }
}
