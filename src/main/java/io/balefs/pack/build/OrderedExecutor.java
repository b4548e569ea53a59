package io.balefs.pack.build;

import io.balefs.sys.IoSupplier;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;

/** Threads for requests to the source, with a bound on the work that waits. One thread hands it out. */
public final class OrderedExecutor implements AutoCloseable {
    static final int AHEAD = 1024;

    private static final int THREADS = 24;

    private final ExecutorService threads = Threads.pool("balefs-pack", THREADS, AHEAD);
    private final Deque<IoSupplier<?>> running = new ArrayDeque<>();

    public interface Task {
        void run() throws IOException;
    }

    public void submit(Task task) throws IOException {
        submit(
                () -> {
                    task.run();
                    return true;
                },
                done -> {});
    }

    /** The results are taken on the calling thread, in the order in which the work was handed out. */
    <T> void submit(IoSupplier<T> work, ScratchDb.Visitor<T> take) throws IOException {
        Future<T> result = threads.submit(work::run);
        running.add(() -> {
            take.visit(Threads.await(result));
            return true;
        });
        if (running.size() >= AHEAD) {
            running.remove().run();
        }
    }

    /** Waits for everything that has been handed out. */
    public void finish() throws IOException {
        while (!running.isEmpty()) {
            running.remove().run();
        }
    }

    @Override
    public void close() throws IOException {
        Threads.drain(threads);
    }
}
