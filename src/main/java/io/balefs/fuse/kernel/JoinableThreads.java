package io.balefs.fuse.kernel;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Threads;
import java.io.InterruptedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.BiPredicate;

/** Starts threads and remembers them, so that their owner can wait until all have ended. Any thread may call. */
final class JoinableThreads {
    private final BiPredicate<String, Runnable> optionalStarter;

    /**
     * {@link Threads#tryStart} does not return its thread, so each thread completes its own future as its first step.
     */
    @GuardedBy("this")
    private final List<CompletableFuture<Thread>> started = new ArrayList<>();

    @GuardedBy("this")
    private boolean joining;

    /** {@code optionalStarter} behaves as {@link Threads#tryStart} does. A test passes one that refuses. */
    JoinableThreads(BiPredicate<String, Runnable> optionalStarter) {
        this.optionalStarter = optionalStarter;
    }

    /** Starts an essential thread, and throws as {@link Threads#start} does if the system refuses. */
    synchronized void start(String name, Runnable work) {
        started.add(CompletableFuture.completedFuture(Threads.start(name, work)));
    }

    /** Starts an optional thread. Returns false if the system refuses, or if {@link #join} has been called. */
    synchronized boolean tryStart(String name, Runnable work) {
        CompletableFuture<Thread> thread = new CompletableFuture<>();
        Runnable announceAndWork = () -> {
            thread.complete(Thread.currentThread());
            work.run();
        };
        if (joining || !optionalStarter.test(name, announceAndWork)) {
            return false;
        }
        started.add(thread);
        return true;
    }

    /** Returns whether every thread has ended by the deadline, which is a value of {@link System#nanoTime}. */
    boolean join(long deadlineNanos) throws InterruptedIOException {
        List<CompletableFuture<Thread>> threads;
        synchronized (this) {
            joining = true;
            threads = List.copyOf(started);
        }
        try {
            for (CompletableFuture<Thread> future : threads) {
                Thread thread = future.join();
                TimeUnit.NANOSECONDS.timedJoin(thread, deadlineNanos - System.nanoTime());
                if (thread.isAlive()) {
                    return false;
                }
            }
            return true;
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }
}
