package io.balefs.util;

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

    private BudgetedPool(String name, int essential, int threads, int backlog, ThreadBudget budget) {
        super(threads, threads, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(backlog));
        this.name = name;
        this.essential = essential;
        this.budget = budget;
    }

    static BudgetedPool start(String name, int essential, int threads, int backlog, ThreadBudget budget) {
        BudgetedPool pool = new BudgetedPool(name, essential, threads, backlog, budget);
        pool.setThreadFactory(pool::newThread);
        try {
            for (int i = 0; i < essential; i++) {
                pool.prestartCoreThread();
            }
        } catch (OutOfMemoryError e) {
            throw Threads.refused(e);
        }
        return pool;
    }

    /** A {@link ThreadPoolExecutor} queues the task when its factory returns null. */
    private @Nullable Thread newThread(Runnable worker) {
        return getPoolSize() < essential ? Threads.daemon(name, worker) : budget.newThread(name, worker);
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
