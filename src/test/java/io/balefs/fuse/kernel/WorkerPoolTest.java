package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

final class WorkerPoolTest {
    private final Semaphore gate = new Semaphore(0);
    private final List<String> ran = new CopyOnWriteArrayList<>();

    /** The system refuses this lane every thread after its first, and that one waits at the gate. */
    private WorkerPool blockedLane() throws IOException {
        WorkerPool pool = WorkerPool.start("test", BlockingPolicy.UNBOUNDED, 8, (name, work) -> false);
        pool.execute(0, reply -> gate.acquireUninterruptibly());
        Await.until("the thread is at the gate", gate::hasQueuedThreads);
        return pool;
    }

    @Test
    void withoutMoreThreadsTasksQueueAndCallersTakeTurns() throws IOException {
        WorkerPool pool = blockedLane();
        for (String task : List.of("a1", "a2", "a3", "b1", "c1", "b2")) {
            pool.execute(task.charAt(0), reply -> ran.add(task));
        }
        gate.release();

        Await.until("all have run", () -> ran.size() == 6);
        assertThat(ran).containsExactly("a1", "b1", "c1", "a2", "b2", "a3");
    }

    @Test
    void aTaskEitherRunsOrIsRemoved() throws IOException {
        WorkerPool pool = blockedLane();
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
    void busyThreadsMakeTheLaneGrowToItsLimitAndEachHasItsPatience() throws IOException {
        AtomicInteger added = new AtomicInteger();
        WorkerPool pool = WorkerPool.start("test", BlockingPolicy.BOUNDED, 3, (name, work) -> {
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
        WorkerPool pool = WorkerPool.start("test", BlockingPolicy.UNBOUNDED, 4, Threads::tryStart);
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
