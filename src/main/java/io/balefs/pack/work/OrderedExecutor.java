package io.balefs.pack.work;

import io.balefs.sys.IoAction;
import io.balefs.sys.IoSupplier;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import org.apache.commons.io.function.IOConsumer;

/**
 * Runs requests to a filesystem on a pool of threads, and hands their results back in the order of submission. Only the
 * thread that started it may call it. Once the backlog is full, {@link #submit} waits for the oldest task, so the
 * memory held by waiting work is bounded. A task's failure is thrown by the call that takes its result.
 */
public final class OrderedExecutor implements AutoCloseable {
    private final ExecutorService threads;
    private final int backlog;

    /** One action for each submitted task, oldest first. It waits for the task and hands over the result. */
    private final Deque<IoAction> pending = new ArrayDeque<>();

    private OrderedExecutor(ExecutorService threads, int backlog) {
        this.threads = threads;
        this.backlog = backlog;
    }

    public static OrderedExecutor start() {
        return start(Tuning.CURRENT.packThreads(), Tuning.CURRENT.packBacklog());
    }

    public static OrderedExecutor start(int threads, int backlog) {
        return new OrderedExecutor(Threads.pool("balefs-pack", threads, backlog), backlog);
    }

    public void submit(IoAction task) throws IOException {
        submit(
                () -> {
                    task.run();
                    return true;
                },
                done -> {});
    }

    /** Runs {@code work} on the pool. {@code take} gets its result on the calling thread, in this or a later call. */
    public <T> void submit(IoSupplier<T> work, IOConsumer<T> take) throws IOException {
        Future<T> result = threads.submit(work::run);
        pending.add(() -> take.accept(Threads.await(result)));
        if (pending.size() >= backlog) {
            pending.remove().run();
        }
    }

    /** Waits for every task that has been submitted. More may be submitted afterwards. */
    public void finish() throws IOException {
        while (!pending.isEmpty()) {
            pending.remove().run();
        }
    }

    /** Drops the tasks that have not started, interrupts the others, and waits for them to end. */
    @Override
    public void close() throws IOException {
        Threads.drain(threads);
    }
}
