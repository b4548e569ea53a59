package io.balefs.cache.prefetch;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Runs all of a daemon's fetching ahead of readers on one set of threads. Each kind of fetching of each mount has a
 * {@link Queue}, which limits how many of its tasks run and how many wait. A free thread takes a task of the highest
 * priority, and queues of equal priority take turns.
 *
 * <p>A queue that has no task running may have a thread beyond the limit on threads. So a mount whose source has stalled
 * cannot stop the other mounts' fetching. The system can still refuse a thread, so no task may wait for a queued task.
 *
 * <p>Any thread may call. {@link #dispatch} runs whenever a task arrives or ends, and hands each task to one worker, so
 * only that worker wakes. Outside that method, no worker is idle while a queue has a task that it may run.
 */
public final class PrefetchScheduler implements AutoCloseable {
    private static final String THREAD_NAME = "balefs-prefetch";
    private static final long CLOSE_WAIT_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** What is fetched, with the most urgent first. */
    public enum Priority {
        /** The next chunks of a large file that is being read in order. */
        READAHEAD,
        /** The chunks of a pack's shards that readers are using. */
        SHARDS,
        /** The staged files that are put into the kernel's cache. */
        KERNEL,
        /** The other small files of a busy directory that is not packed. */
        DIRECTORIES,
        /** What {@code balefs warm} was asked for. */
        WARM
    }

    private final int maxThreads;

    /** The open queues. Of two queues with equal priority, the earlier one has the next turn. */
    @GuardedBy("this")
    private final List<Queue> queues = new ArrayList<>();

    @GuardedBy("this")
    private final Set<Worker> workers = new HashSet<>();

    /** The workers that have no task. The worker that has been idle for the shortest time is first. */
    @GuardedBy("this")
    private final Deque<Worker> idle = new ArrayDeque<>();

    @GuardedBy("this")
    private boolean closed;

    private PrefetchScheduler(int maxThreads) {
        this.maxThreads = maxThreads;
    }

    public static PrefetchScheduler start(Tuning tuning) {
        return start(tuning.essentialPrefetchThreads(), tuning.prefetchThreads());
    }

    static PrefetchScheduler start(int essentialThreads, int maxThreads) {
        PrefetchScheduler scheduler = new PrefetchScheduler(maxThreads);
        try {
            for (int i = 0; i < essentialThreads; i++) {
                scheduler.startEssentialWorker();
            }
        } catch (RuntimeException e) {
            scheduler.close();
            throw e;
        }
        return scheduler;
    }

    private synchronized void startEssentialWorker() {
        Worker worker = new Worker();
        worker.thread = Threads.start(THREAD_NAME, worker);
        workers.add(worker);
        idle.push(worker);
    }

    /** A queue that runs at most {@code maxRunning} tasks at a time, and refuses tasks once {@code backlog} more are waiting. */
    public synchronized Queue newQueue(Priority priority, int maxRunning, int backlog) {
        Queue queue = new Queue(priority, maxRunning, backlog);
        if (closed) {
            queue.closed = true;
        } else {
            queues.add(queue);
        }
        return queue;
    }

    /**
     * The tasks of one kind for one mount. Error Prone cannot tell that a queue belongs to the scheduler that is locked,
     * so the scheduler's methods that touch queues suppress its check.
     */
    public final class Queue implements AutoCloseable {
        private final Priority priority;
        private final int maxRunning;
        private final long maxTasks;

        @GuardedBy("PrefetchScheduler.this")
        private final Deque<Runnable> waiting = new ArrayDeque<>();

        @GuardedBy("PrefetchScheduler.this")
        private final Set<Worker> running = new HashSet<>();

        private volatile boolean closed;

        private Queue(Priority priority, int maxRunning, int backlog) {
            this.priority = priority;
            this.maxRunning = maxRunning;
            this.maxTasks = (long) maxRunning + backlog;
        }

        /** Adds a task, and never blocks. Returns false if the queue is full or closed. What a task throws is only logged. */
        public boolean offer(Runnable task) {
            synchronized (PrefetchScheduler.this) {
                if (closed || running.size() + waiting.size() >= maxTasks) {
                    return false;
                }
                waiting.add(task);
                dispatch();
                return true;
            }
        }

        public boolean isClosed() {
            return closed;
        }

        /**
         * Drops the waiting tasks, interrupts the running tasks and gives them a second. A task stuck on the source is
         * left. A dropped task is not cancelled, so a thread that needs its result must be able to run the task itself.
         */
        @Override
        public void close() {
            stop(this);
            awaitTasks(this, System.nanoTime() + CLOSE_WAIT_NANOS);
        }
    }

    private record Assignment(Queue queue, Runnable task) {}

    /** One thread, which parks until it is given an assignment or is retired. */
    private final class Worker implements Runnable {
        /** Null until an optional thread has begun to run. A worker sets this field before it reads the other two. */
        private volatile @Nullable Thread thread;

        private volatile @Nullable Assignment assignment;
        private volatile boolean retired;

        @Override
        public void run() {
            Thread self = Thread.currentThread();
            thread = self;
            while (!retired) {
                Assignment mine = assignment;
                if (mine == null) {
                    LockSupport.park(this);
                    Thread.interrupted(); // While an interrupt is pending, park would return at once.
                    continue;
                }
                try {
                    if (!mine.queue.closed) {
                        mine.task.run();
                    }
                } catch (RuntimeException | Error e) {
                    // The thread goes on, because the system may not allow another in its place.
                    self.getUncaughtExceptionHandler().uncaughtException(self, e);
                } finally {
                    finish(this, mine.queue);
                }
            }
        }

        void retire() {
            retired = true;
            LockSupport.unpark(thread);
        }

        boolean isCurrentThread() {
            return Thread.currentThread().equals(thread);
        }
    }

    /** Hands out waiting tasks until no queue may run another, or no thread can be had. */
    @GuardedBy("this")
    @SuppressWarnings("GuardedBy")
    private void dispatch() {
        for (Queue queue; (queue = nextQueue()) != null; ) {
            int busy = workers.size() - idle.size();
            if (busy >= maxThreads && !queue.running.isEmpty()) {
                return;
            }
            Worker worker = idle.poll();
            if (worker == null) {
                worker = new Worker();
                if (!Threads.tryStart(THREAD_NAME, worker)) {
                    return;
                }
                workers.add(worker);
            }
            queues.remove(queue);
            queues.add(queue);
            queue.running.add(worker);
            worker.assignment = new Assignment(queue, queue.waiting.remove());
            if (!worker.isCurrentThread()) {
                LockSupport.unpark(worker.thread);
            }
        }
    }

    @GuardedBy("this")
    @SuppressWarnings("GuardedBy")
    private @Nullable Queue nextQueue() {
        Queue best = null;
        for (Queue queue : queues) {
            boolean ready = !queue.waiting.isEmpty() && queue.running.size() < queue.maxRunning;
            best = ready && (best == null || goesBefore(queue, best)) ? queue : best;
        }
        return best;
    }

    /** A queue with no task running goes first, so that a low priority is slowed down but never stopped. */
    @GuardedBy("this")
    @SuppressWarnings("GuardedBy")
    private boolean goesBefore(Queue queue, Queue other) {
        return queue.running.isEmpty() != other.running.isEmpty()
                ? queue.running.isEmpty()
                : queue.priority.compareTo(other.priority) < 0;
    }

    @SuppressWarnings("GuardedBy")
    private synchronized void finish(Worker worker, Queue queue) {
        Thread.interrupted(); // An interrupt was meant for the task that has just ended.
        worker.assignment = null;
        queue.running.remove(worker);
        idle.push(worker);
        dispatch();
        if ((closed || workers.size() > maxThreads) && idle.remove(worker)) {
            workers.remove(worker);
            worker.retire();
        }
        if (queue.closed) {
            notifyAll(); // Only threads in awaitTasks wait on this monitor.
        }
    }

    /** A task that closes its own queue is neither interrupted nor waited for. */
    @SuppressWarnings("GuardedBy")
    private synchronized void stop(Queue queue) {
        queue.closed = true;
        queue.waiting.clear();
        queues.remove(queue);
        for (Worker worker : queue.running) {
            Thread thread = worker.thread;
            if (thread != null && !worker.isCurrentThread()) {
                thread.interrupt();
            }
        }
    }

    @SuppressWarnings("GuardedBy")
    private synchronized void awaitTasks(Queue queue, long deadlineNanos) {
        try {
            long leftNanos;
            while (!queue.running.stream().allMatch(Worker::isCurrentThread)
                    && (leftNanos = deadlineNanos - System.nanoTime()) > 0) {
                TimeUnit.NANOSECONDS.timedWait(this, leftNanos);
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Closes the queues that are still open, and gives the threads a second to end. A thread stuck on the source ends later. */
    @Override
    public void close() {
        long deadlineNanos = System.nanoTime() + CLOSE_WAIT_NANOS;
        List<Worker> ending;
        synchronized (this) {
            closed = true;
            ending = List.copyOf(workers);
            for (Queue queue : List.copyOf(queues)) {
                stop(queue);
            }
            for (Worker worker; (worker = idle.poll()) != null; ) {
                workers.remove(worker);
                worker.retire();
            }
        }
        try {
            for (Worker worker : ending) {
                Thread thread;
                while ((thread = worker.thread) == null && deadlineNanos - System.nanoTime() > 0) {
                    Thread.sleep(1); // The thread has been started and has yet to run.
                }
                if (thread != null && !worker.isCurrentThread()) {
                    TimeUnit.NANOSECONDS.timedJoin(thread, deadlineNanos - System.nanoTime());
                }
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }
}
