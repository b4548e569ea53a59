package io.balefs.cache.prefetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.prefetch.PrefetchScheduler.Priority;
import io.balefs.cache.prefetch.PrefetchScheduler.Queue;
import io.balefs.util.Await;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
final class PrefetchSchedulerTest {
    private final PrefetchScheduler scheduler = PrefetchScheduler.start(1, 3);
    private final Semaphore gate = new Semaphore(0);
    private final List<Thread> stalled = new CopyOnWriteArrayList<>();
    private final List<String> ran = new CopyOnWriteArrayList<>();

    @AfterEach
    void close() {
        gate.release(100);
        scheduler.close();
    }

    /** Like a call to a stalled source, this task ignores interrupts. */
    private void stall() {
        stalled.add(Thread.currentThread());
        gate.acquireUninterruptibly();
    }

    private void stallThreads(Queue queue, int count) throws IOException {
        int expected = stalled.size() + count;
        for (int i = 0; i < count; i++) {
            assertThat(queue.offer(this::stall)).isTrue();
        }
        Await.until("the tasks stall", () -> stalled.size() == expected);
    }

    @Test
    void aQueueLimitsItsRunningAndItsWaitingTasks() throws IOException {
        Queue queue = scheduler.newQueue(Priority.SHARDS, 2, 1);
        stallThreads(queue, 2);
        assertThat(queue.offer(() -> ran.add("waited"))).isTrue();
        assertThat(queue.offer(() -> ran.add("refused"))).isFalse();
        assertThat(ran).isEmpty();

        gate.release();
        Await.until("the tasks run", () -> ran.contains("waited"));
    }

    @Test
    void aFreeThreadServesTheHigherPriorityFirst() throws IOException {
        Queue low = scheduler.newQueue(Priority.WARM, 9, 9);
        Queue high = scheduler.newQueue(Priority.READAHEAD, 9, 9);
        Semaphore third = new Semaphore(0);
        stallThreads(low, 1);
        stallThreads(high, 1);
        low.offer(third::acquireUninterruptibly);
        low.offer(() -> ran.add("low"));
        high.offer(() -> ran.add("high"));

        third.release();
        Await.until("the tasks run", () -> ran.size() == 2);
        assertThat(ran).containsExactly("high", "low");
    }

    @Test
    void aStalledQueueDoesNotStopAnotherEvenAfterItIsClosed() throws IOException {
        Queue stuck = scheduler.newQueue(Priority.READAHEAD, 9, 9);
        stallThreads(stuck, 3);
        Queue healthy = scheduler.newQueue(Priority.WARM, 9, Integer.MAX_VALUE);
        healthy.offer(() -> ran.add("first"));
        healthy.offer(() -> ran.add("second"));
        Await.until("the tasks run", () -> ran.size() == 2);

        stuck.close();
        healthy.offer(() -> ran.add("third"));
        Await.until("the tasks run", () -> ran.size() == 3);
        assertThat(ran).containsExactly("first", "second", "third");
    }

    @Test
    void aTaskThatThrowsIsReportedAndTheNextTaskRuns() throws IOException {
        Queue queue = scheduler.newQueue(Priority.SHARDS, 1, 9);
        queue.offer(() -> {
            Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> ran.add(failure.getMessage()));
            throw new IllegalStateException("thrown");
        });
        queue.offer(() -> ran.add("next"));
        Await.until("the tasks run", () -> ran.size() == 2);
        assertThat(ran).containsExactly("thrown", "next");
    }

    @Test
    void closingAQueueInterruptsOnlyItsRunningTaskAndDropsTheOthers() throws IOException, InterruptedException {
        Queue queue = scheduler.newQueue(Priority.SHARDS, 1, 9);
        CountDownLatch started = new CountDownLatch(1);
        queue.offer(() -> {
            started.countDown();
            while (!Thread.currentThread().isInterrupted()) {
                LockSupport.park();
            }
            ran.add("interrupted");
        });
        queue.offer(() -> ran.add("dropped"));
        started.await();
        queue.close();
        assertThat(queue.offer(() -> ran.add("refused"))).isFalse();
        Await.until("the tasks run", () -> !ran.isEmpty());

        scheduler.newQueue(Priority.SHARDS, 1, 9).offer(() -> ran.add("pending: " + Thread.interrupted()));
        Await.until("the tasks run", () -> ran.size() == 2);
        assertThat(ran).containsExactly("interrupted", "pending: false");
    }

    @Test
    void aTaskMayCloseItsOwnQueue() {
        Queue queue = scheduler.newQueue(Priority.WARM, 1, 1);
        CompletableFuture<Boolean> interrupted = new CompletableFuture<>();
        queue.offer(() -> {
            queue.close();
            interrupted.complete(Thread.interrupted());
        });
        assertThat(interrupted.join()).isFalse();
    }

    @Test
    void closingTheSchedulerEndsItsThreadsAndClosesEveryQueue() throws IOException {
        Queue queue = scheduler.newQueue(Priority.SHARDS, 3, 9);
        stallThreads(queue, 3);
        gate.release(3);
        scheduler.close();

        Await.until("the threads end", () -> stalled.stream().noneMatch(Thread::isAlive));
        assertThat(queue.isClosed()).isTrue();
        assertThat(scheduler.newQueue(Priority.SHARDS, 1, 1).offer(this::stall)).isFalse();
    }

    @Test
    void noWakeUpIsLostWhileTasksOfferMoreTasks() throws InterruptedException {
        List<Queue> queues = new ArrayList<>();
        for (Priority priority : Priority.values()) {
            queues.add(scheduler.newQueue(priority, 2, Integer.MAX_VALUE));
        }
        CountDownLatch done = new CountDownLatch(5000);
        for (int i = 0; i < 5000; i++) {
            Queue second = queues.get(i % 3);
            assertThat(queues.get(i % 4).offer(() -> second.offer(done::countDown)))
                    .isTrue();
        }
        done.await();
    }
}
