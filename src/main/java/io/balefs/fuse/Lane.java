package io.balefs.fuse;

import io.balefs.source.Patience;
import io.balefs.sys.Threads;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Locale;
import java.util.Queue;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/**
 * Threads for requests that have to wait. The thread that went idle last takes the next request, so its stack and
 * buffers are still in the processor's caches, and no more threads start than were ever busy at once.
 */
final class Lane {
    private final Patience patience;
    private final int mostThreads;

    // Guarded by this. The kernel bounds the backlog: one request for each blocked caller, and a few in the background.
    private final Queue<Runnable> backlog = new ArrayDeque<>();
    private final Deque<Worker> idle = new ArrayDeque<>();
    private int threads;

    Lane(Patience patience, int mostThreads) {
        this.patience = patience;
        this.mostThreads = mostThreads;
    }

    /** The task must not throw. */
    void execute(Runnable task) {
        Worker worker;
        synchronized (this) {
            backlog.add(task);
            worker = idle.poll();
            if (worker == null && threads < mostThreads) {
                Threads.start("balefs-wait-" + patience.name().toLowerCase(Locale.ROOT), new Worker()::run);
                threads++;
            }
        }
        if (worker != null) {
            worker.called.release();
        }
    }

    /** The next task; null if there is none, after which the worker will be called. */
    private synchronized @Nullable Runnable take(Worker worker) {
        Runnable task = backlog.poll();
        if (task == null) {
            idle.push(worker);
        }
        return task;
    }

    private final class Worker {
        final Semaphore called = new Semaphore(0);

        void run() {
            patience.adopt();
            while (true) {
                Runnable task = take(this);
                if (task == null) {
                    called.acquireUninterruptibly();
                } else {
                    task.run();
                }
            }
        }
    }
}
