package io.balefs.fuse.kernel;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import java.io.InterruptedIOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import java.util.function.BiPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Threads for requests that have to wait, all with one {@link BlockingPolicy}. One worker starts with the pool. Others
 * start when all are busy, and if the system refuses them the tasks wait for the workers that exist. The worker that
 * went idle last takes the next task, because its stack and buffers are still in the processor's caches.
 *
 * <p>Each task belongs to a caller, which is the application thread that made the request. Callers take turns, so a
 * caller that has queued thousands of reads delays another caller's request by a single task. Any thread may call.
 */
final class WorkerPool {
    private final String name;
    private final BlockingPolicy policy;
    private final int maxThreads;
    private final JoinableThreads threads;

    /** The queued tasks of each caller, by the caller's thread id. The first caller in the map has the next turn. */
    @GuardedBy("this")
    private final Map<Integer, Deque<Task>> backlog = new LinkedHashMap<>();

    /** The semaphore that each idle worker sleeps on. */
    @GuardedBy("this")
    private final Deque<Semaphore> idleWorkers = new ArrayDeque<>();

    @GuardedBy("this")
    private int threadCount = 1;

    /** Set while holding this pool's monitor, so that no task is queued after the last worker has left. */
    private volatile boolean stopped;

    /** Work that must not throw. It is given its worker's buffer for replies. */
    interface Task {
        void run(Reply reply);
    }

    private WorkerPool(String name, BlockingPolicy policy, int maxThreads, JoinableThreads threads) {
        this.name = name;
        this.policy = policy;
        this.maxThreads = maxThreads;
        this.threads = threads;
    }

    /** {@code tryStart} starts the threads after the first, as {@link Threads#tryStart} does. */
    static WorkerPool start(
            String name, BlockingPolicy policy, int maxThreads, BiPredicate<String, Runnable> tryStart) {
        WorkerPool pool = new WorkerPool(name, policy, maxThreads, new JoinableThreads(tryStart));
        Reply reply = new Reply();
        pool.threads.start(name, () -> pool.work(reply));
        return pool;
    }

    /**
     * Queues a task on behalf of the thread with the id {@code caller}. This never waits for a task. Returns false, and
     * queues nothing, if the pool has been stopped.
     */
    boolean execute(int caller, Task task) {
        Semaphore idleWorker;
        synchronized (this) {
            if (stopped) {
                return false;
            }
            backlog.computeIfAbsent(caller, key -> new ArrayDeque<>(2)).add(task);
            idleWorker = idleWorkers.poll();
            if (idleWorker == null && threadCount < maxThreads && threads.tryStart(name, this::workIfMemoryAllows)) {
                threadCount++;
            }
        }
        if (idleWorker != null) {
            idleWorker.release();
        }
        return true;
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

    /** Refuses new tasks. The workers run the tasks that are queued already, and then end. */
    synchronized void stop() {
        stopped = true;
        idleWorkers.forEach(Semaphore::release);
        idleWorkers.clear();
    }

    boolean isStopped() {
        return stopped;
    }

    /** Returns whether every worker has ended by the deadline. Call {@link #stop} first. */
    boolean join(long deadlineNanos) throws InterruptedIOException {
        return threads.join(deadlineNanos);
    }

    private void workIfMemoryAllows() {
        Reply reply;
        try {
            reply = new Reply();
        } catch (OutOfMemoryError e) {
            return; // The address space is full. The pool's other workers take the tasks.
        }
        work(reply);
    }

    private void work(Reply reply) {
        policy.setForThread();
        Semaphore wakeUp = new Semaphore(0);
        try (reply) {
            for (Task task; (task = awaitTask(wakeUp)) != null; ) {
                task.run(reply);
            }
        }
    }

    /** Returns null once the pool has been stopped and its backlog is empty. */
    private @Nullable Task awaitTask(Semaphore wakeUp) {
        while (true) {
            synchronized (this) {
                if (!backlog.isEmpty()) {
                    return takeNextTurn();
                }
                if (stopped) {
                    return null;
                }
                idleWorkers.push(wakeUp);
            }
            wakeUp.acquireUninterruptibly();
        }
    }

    /** Takes the first caller's oldest task, and moves that caller to the end of the backlog. */
    @GuardedBy("this")
    private Task takeNextTurn() {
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
}
