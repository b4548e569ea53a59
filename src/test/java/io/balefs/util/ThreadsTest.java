package io.balefs.util;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import org.junit.jupiter.api.Test;

final class ThreadsTest {
    @Test
    void noThreadOfAStoppedPoolIsAlive() throws IOException {
        for (int round = 0; round < 20; round++) {
            ThreadPoolExecutor pool = Threads.pool("test", 4, 4);
            List<Thread> threads = new CopyOnWriteArrayList<>();
            for (int i = 0; i < 4; i++) {
                Threads.await(pool.submit(() -> threads.add(Thread.currentThread())));
            }
            Threads.drain(pool);
            assertThat(threads).hasSize(4).noneMatch(Thread::isAlive);
        }
    }

    @Test
    void stoppingReportsAStuckTaskAndCancelsTheTasksBehindIt() throws IOException {
        ThreadPoolExecutor pool = Threads.pool("test", 1, 2);
        Semaphore gate = new Semaphore(0);
        pool.execute(gate::acquireUninterruptibly);
        Await.until("the first task is stuck", gate::hasQueuedThreads);
        FutureTask<String> queued = new FutureTask<>(() -> "ran");
        pool.execute(queued);

        assertThat(Threads.stop(pool)).isFalse();
        gate.release();
        assertThatThrownBy(() -> Threads.await(queued)).isInstanceOf(InterruptedIOException.class);
        Await.until("the pool ends", () -> Threads.stop(pool));
    }
}
