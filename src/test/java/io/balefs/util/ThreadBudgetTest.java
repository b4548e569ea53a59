package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

final class ThreadBudgetTest {
    private final AtomicLong nanos = new AtomicLong();
    private final AtomicInteger allowedBySystem = new AtomicInteger(100);
    private final Semaphore gate = new Semaphore(0);

    private ThreadBudget budget(int maxThreads) {
        return new ThreadBudget(
                maxThreads,
                start -> {
                    if (allowedBySystem.getAndDecrement() <= 0) {
                        throw new OutOfMemoryError("unable to create native thread");
                    }
                    start.run();
                },
                nanos::get);
    }

    @Test
    void aPoolThatIsRefusedThreadsRunsEachTaskOnceOnThoseThatItHas() throws IOException {
        allowedBySystem.set(0);
        ThreadPoolExecutor pool = BudgetedPool.start("test", 1, 8, 5, budget(100));
        AtomicInteger runs = new AtomicInteger();
        Runnable task = () -> {
            runs.incrementAndGet();
            gate.acquireUninterruptibly();
        };
        pool.execute(task);
        Await.until("the first task starts", () -> runs.get() == 1);
        for (int i = 0; i < 5; i++) {
            pool.execute(task);
        }

        assertThatThrownBy(() -> pool.execute(task)).isInstanceOf(RejectedExecutionException.class);
        assertThat(pool.getPoolSize()).isOne();
        gate.release(100);
        pool.shutdown();
        Await.until("the pool ends", pool::isTerminated);
        assertThat(runs).hasValue(6);
    }

    @Test
    void afterARefusalNoThreadIsAskedForUntilThePauseIsOver() {
        ThreadBudget budget = budget(100);
        allowedBySystem.set(0);
        assertThat(budget.tryStart("test", () -> {})).isFalse();

        allowedBySystem.set(1);
        assertThat(budget.tryStart("test", () -> {})).isFalse();
        nanos.addAndGet(ThreadBudget.PAUSE_NANOS);
        assertThat(budget.tryStart("test", () -> {})).isTrue();
    }

    @Test
    void aThreadCountsAgainstTheBudgetUntilItEnds() throws IOException {
        ThreadBudget budget = budget(1);
        assertThat(budget.tryStart("test", gate::acquireUninterruptibly)).isTrue();
        assertThat(budget.tryStart("test", () -> {})).isFalse();

        gate.release();
        Await.until("there is room again", () -> budget.tryStart("test", () -> {}));
    }
}
