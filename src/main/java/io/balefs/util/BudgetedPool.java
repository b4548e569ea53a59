package io.balefs.util;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A pool that starts its essential threads at once, and its others as work arrives and a {@link ThreadBudget} allows. Work for
 * which no thread can be started waits in the queue for the threads that the pool has.
 */
final class BudgetedPool extends ThreadPoolExecutor {
    private final String name;
    private final int essential;
    private final ThreadBudget budget;
    private final Queue<Thread> threads = new ConcurrentLinkedQueue<>();

    private BudgetedPool(String name, int essential, int maxThreads, int backlog, ThreadBudget budget) {
        super(maxThreads, maxThreads, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(backlog));
        this.name = name;
        this.essential = essential;
        this.budget = budget;
    }

    static BudgetedPool start(String name, int essential, int maxThreads, int backlog, ThreadBudget budget) {
        BudgetedPool pool = new BudgetedPool(name, essential, maxThreads, backlog, budget);
        pool.setThreadFactory(pool::newThread);
        try {
            for (int i = 0; i < essential; i++) {
                pool.prestartCoreThread();
            }
        } catch (OutOfMemoryError e) {
            throw EssentialThreads.refused(e);
        }
        return pool;
    }

    /** A {@link ThreadPoolExecutor} queues the task when its factory returns null. */
    private @Nullable Thread newThread(Runnable worker) {
        Thread thread =
                getPoolSize() < essential ? EssentialThreads.newThread(name, worker) : budget.newThread(name, worker);
        if (thread != null) {
            threads.removeIf(earlier -> earlier.getState() == Thread.State.TERMINATED);
            threads.add(thread);
        }
        return thread;
    }

    /** Waits for the threads of a terminated pool. A pool counts as terminated a moment before its threads are gone. */
    void joinThreads() throws InterruptedException {
        for (Thread thread : threads) {
            thread.join();
        }
    }

    @Override
    public void execute(Runnable task) {
        try {
            super.execute(task);
        } catch (OutOfMemoryError e) {
            // The system refused a thread. The budget now allows no other, so the second attempt queues the task.
            super.execute(task);
        }
    }
}
