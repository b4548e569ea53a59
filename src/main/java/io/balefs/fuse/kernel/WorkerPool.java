package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Reply;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.function.BiPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Threads for requests that have to wait. One thread starts with the lane. Others start when all are busy, and if the
 * system refuses them the tasks wait for the threads that exist. The thread that went idle last takes the next task,
 * because its stack and buffers are still in the processor's caches.
 *
 * <p>Callers take turns. One that has queued thousands of reads ahead delays another's request by a single task.
 */
final class WorkerPool {
    private final String name;
    private final BlockingPolicy policy;
    private final int maxThreads;
    private final BiPredicate<String, Runnable> tryStart;

    // Guarded by this. The backlog holds each caller's tasks, and its first caller has the next turn.
    private final Map<Integer, Deque<Task>> backlog = new LinkedHashMap<>();
    private final Deque<Worker> idle = new ArrayDeque<>();
    private int threads = 1;

    /** Work that must not throw. It is given its thread's buffer for replies. */
    interface Task {
        void run(Reply reply);
    }

    private WorkerPool(String name, BlockingPolicy policy, int maxThreads, BiPredicate<String, Runnable> tryStart) {
        this.name = name;
        this.policy = policy;
        this.maxThreads = maxThreads;
        this.tryStart = tryStart;
    }

    /** {@code tryStart} starts the threads after the first, as {@link Threads#tryStart} does. */
    static WorkerPool start(
            String name, BlockingPolicy policy, int maxThreads, BiPredicate<String, Runnable> tryStart) {
        WorkerPool pool = new WorkerPool(name, policy, maxThreads, tryStart);
        Reply reply = new Reply();
        Threads.start(name, () -> pool.work(reply));
        return pool;
    }

    /** Queues a task on behalf of the thread with the id {@code caller}. This never waits for a task. */
    void execute(int caller, Task task) {
        Worker worker;
        synchronized (this) {
            backlog.computeIfAbsent(caller, key -> new ArrayDeque<>(2)).add(task);
            worker = idle.poll();
            if (worker == null && threads < maxThreads && tryStart.test(name, this::workIfMemoryAllows)) {
                threads++;
            }
        }
        if (worker != null) {
            worker.called.release();
        }
    }

    /** Takes a task out of the backlog. Returns false if the task has started, or was never queued here. */
    synchronized boolean remove(int caller, Task task) {
        Deque<Task> tasks = backlog.get(caller);
        if (tasks == null || !tasks.remove(task)) {
            return false;
        }
        if (tasks.isEmpty()) {
            backlog.remove(caller);
        }
        return true;
    }

    /** Returns the next task, or null after putting the worker among the idle ones. */
    private synchronized @Nullable Task take(Worker worker) {
        if (backlog.isEmpty()) {
            idle.push(worker);
            return null;
        }
        Map.Entry<Integer, Deque<Task>> turn = backlog.entrySet().iterator().next();
        Integer caller = turn.getKey();
        Deque<Task> tasks = turn.getValue();
        Task task = tasks.remove();
        backlog.remove(caller);
        if (!tasks.isEmpty()) {
            backlog.put(caller, tasks);
        }
        return task;
    }

    private void workIfMemoryAllows() {
        Reply reply;
        try {
            reply = new Reply();
        } catch (OutOfMemoryError e) {
            return; // The address space is full. The lane's other threads take the work.
        }
        work(reply);
    }

    private void work(Reply reply) {
        policy.setForThread();
        Worker worker = new Worker(new Semaphore(0));
        while (true) {
            Task task = take(worker);
            if (task == null) {
                worker.called.acquireUninterruptibly();
            } else {
                task.run(reply);
            }
        }
    }

    private record Worker(Semaphore called) {}
}
