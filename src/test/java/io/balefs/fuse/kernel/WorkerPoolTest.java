package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.BiPredicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

final class WorkerPoolTest {
    private final Semaphore gate = new Semaphore(0);
    private final List<String> ran = new CopyOnWriteArrayList<>();
    private final List<WorkerPool> pools = new ArrayList<>();

    private WorkerPool start(BlockingPolicy policy, int maxThreads, BiPredicate<String, Runnable> tryStart) {
        WorkerPool pool = WorkerPool.start("pool", policy, maxThreads, tryStart);
        pools.add(pool);
        return pool;
    }

    @AfterEach
    void everyWorkerEnds() throws IOException {
        for (WorkerPool pool : pools) {
            pool.stop();
            assertThat(pool.join(System.nanoTime() + TimeUnit.MINUTES.toNanos(1)))
                    .isTrue();
        }
    }

    /** The system refuses this pool every thread after its first, and that one waits at the gate. */
    private WorkerPool blockedPool() throws IOException {
        WorkerPool pool = start(BlockingPolicy.UNBOUNDED, 8, (name, work) -> false);
        pool.execute(0, reply -> gate.acquireUninterruptibly());
        Await.until("the thread is at the gate", gate::hasQueuedThreads);
        return pool;
    }

    @Test
    void withoutMoreThreadsTasksQueueAndCallersTakeTurns() throws IOException {
        WorkerPool pool = blockedPool();
        for (String task : List.of("a1", "a2", "a3", "b1", "c1", "b2")) {
            pool.execute(task.charAt(0), reply -> ran.add(task));
        }
        gate.release();

        Await.until("all have run", () -> ran.size() == 6);
        assertThat(ran).containsExactly("a1", "b1", "c1", "a2", "b2", "a3");
    }

    @Test
    void aStoppedPoolRunsItsBacklogAndRefusesNewTasks() throws IOException {
        WorkerPool pool = blockedPool();
        assertThat(pool.execute(1, reply -> ran.add("queued"))).isTrue();
        pool.stop();

        assertThat(pool.execute(1, reply -> ran.add("late"))).isFalse();
        assertThat(pool.join(System.nanoTime())).isFalse();
        gate.release();
        assertThat(pool.join(System.nanoTime() + TimeUnit.MINUTES.toNanos(1))).isTrue();
        assertThat(ran).containsExactly("queued");
    }

    @Test
    void aTaskEitherRunsOrIsRemoved() throws IOException {
        WorkerPool pool = blockedPool();
        WorkerPool.Task removed = reply -> ran.add("removed");
        WorkerPool.Task kept = reply -> ran.add("kept");
        pool.execute(1, removed);
        pool.execute(2, kept);

        assertThat(pool.remove(1, removed)).isTrue();
        gate.release();
        Await.until("a task has run", () -> !ran.isEmpty());
        assertThat(ran).containsExactly("kept");
        assertThat(pool.remove(2, kept)).isFalse();
    }

    @Test
    void busyThreadsMakeThePoolGrowToItsLimitAndEachHasTheBlockingPolicy() throws IOException {
        AtomicInteger added = new AtomicInteger();
        WorkerPool pool = start(BlockingPolicy.BOUNDED, 3, (name, work) -> {
            added.incrementAndGet();
            return Threads.tryStart(name, work);
        });
        for (int i = 0; i < 10; i++) {
            pool.execute(i, reply -> {
                gate.acquireUninterruptibly();
                ran.add(BlockingPolicy.BOUNDED.isAllowed() + " " + BlockingPolicy.UNBOUNDED.isAllowed());
            });
        }
        Await.until("three tasks run at once", () -> gate.getQueueLength() == 3);
        gate.release(10);

        Await.until("all have run", () -> ran.size() == 10);
        assertThat(ran).containsOnly("true false");
        assertThat(added).hasValue(2);
    }

    @Test
    void noTaskIsLostOrRepeatedWhileThreadsFallIdleAndWake() throws IOException {
        WorkerPool pool = start(BlockingPolicy.UNBOUNDED, 4, Threads::tryStart);
        int each = 2000;
        AtomicIntegerArray runs = new AtomicIntegerArray(4 * each);
        Threads.together("caller", 4, caller -> () -> {
            Semaphore done = new Semaphore(0);
            for (int i = 0; i < each; i++) {
                int index = caller * each + i;
                pool.execute(caller, reply -> {
                    runs.incrementAndGet(index);
                    done.release();
                });
                done.acquireUninterruptibly();
            }
            return caller;
        });

        assertThat(IntStream.range(0, runs.length()).map(runs::get)).containsOnly(1);
    }
}
