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
import org.jspecify.annotations.Nullable;

/**
 * Runs all of a daemon's fetching ahead of readers on one set of threads. Each kind of fetching of each mount has a
 * {@link Queue}, which limits how many of its tasks run and how many wait. A free thread takes a task of the highest
 * priority, and queues of equal priority take turns.
 *
 * <p>A queue that has no task running may have a thread beyond the limit on threads. So a mount whose source has stalled
 * cannot stop the other mounts' fetching. The system can still refuse a thread, so no task may wait for a queued task.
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
        /** The other small files of a busy directory that is not packed. */
        DIRECTORIES,
        /** What {@code balefs warm} was asked for. */
        WARM
    }

    private final int maxThreads;

    /** Of two queues with equal priority, the earlier one has the next turn. */
    @GuardedBy("this")
    private final List<Queue> queues = new ArrayList<>();

    @GuardedBy("this")
    private int threads;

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
        synchronized (scheduler) {
            for (; scheduler.threads < essentialThreads; scheduler.threads++) {
                Threads.start(THREAD_NAME, scheduler::work);
            }
        }
        return scheduler;
    }

    /** A queue that runs at most {@code maxRunning} tasks at a time, and refuses tasks once {@code backlog} are waiting. */
    public synchronized Queue newQueue(Priority priority, int maxRunning, int backlog) {
        Queue queue = new Queue(priority, maxRunning, backlog);
        queues.add(queue);
        return queue;
    }

    /** The tasks of one kind for one mount. The scheduler's lock guards the collections. */
    public final class Queue implements AutoCloseable {
        private final Priority priority;
        private final int maxRunning;
        private final int backlog;
        private final Deque<Runnable> waiting = new ArrayDeque<>();
        private final Set<Thread> running = new HashSet<>();
        private volatile boolean closed;

        private Queue(Priority priority, int maxRunning, int backlog) {
            this.priority = priority;
            this.maxRunning = maxRunning;
            this.backlog = backlog;
        }

        /** Adds a task, which must not throw. Returns false if the queue is full or closed. This never blocks. */
        public boolean offer(Runnable task) {
            synchronized (PrefetchScheduler.this) {
                if (closed || running.size() + waiting.size() >= maxRunning + backlog) {
                    return false;
                }
                waiting.add(task);
                if (running.size() + waiting.size() <= maxRunning) {
                    findThread(this);
                }
                return true;
            }
        }

        public boolean isClosed() {
            return closed;
        }

        /** Drops the waiting tasks, and gives the running ones a moment to end. A task stuck on the source is left. */
        @Override
        public void close() {
            synchronized (PrefetchScheduler.this) {
                closed = true;
                waiting.clear();
                running.forEach(Thread::interrupt);
                long deadline = System.nanoTime() + CLOSE_WAIT_NANOS;
                try {
                    for (long left; !running.isEmpty() && (left = deadline - System.nanoTime()) > 0; ) {
                        TimeUnit.NANOSECONDS.timedWait(PrefetchScheduler.this, left);
                    }
                } catch (InterruptedException e) {
                    Thread.currentThread().interrupt();
                }
                queues.remove(this);
            }
        }
    }

    /** Wakes an idle thread for the task that a queue has just been given, or starts a thread if none is idle. */
    @GuardedBy("this")
    private void findThread(Queue queue) {
        int wanted = 0;
        for (Queue each : queues) {
            wanted += Math.min(each.maxRunning, each.running.size() + each.waiting.size());
        }
        boolean mayAdd = threads < maxThreads || (queue.running.isEmpty() && queue.waiting.size() == 1);
        if (wanted > threads && mayAdd && Threads.tryStart(THREAD_NAME, this::work)) {
            threads++;
        }
        notifyAll();
    }

    private void work() {
        try {
            for (Assignment next; (next = take()) != null; ) {
                try {
                    next.task.run();
                } finally {
                    finish(next.queue);
                }
            }
        } finally {
            synchronized (this) {
                threads--;
            }
        }
    }

    private record Assignment(Queue queue, Runnable task) {}

    /** Waits for the next task, and returns null once the scheduler is closed. */
    private synchronized @Nullable Assignment take() {
        while (!closed) {
            Queue best = null;
            for (Queue queue : queues) {
                boolean ready = !queue.waiting.isEmpty() && queue.running.size() < queue.maxRunning;
                best = ready && (best == null || goesBefore(queue, best)) ? queue : best;
            }
            if (best != null) {
                queues.remove(best);
                queues.add(best);
                best.running.add(Thread.currentThread());
                return new Assignment(best, best.waiting.remove());
            }
            try {
                wait();
            } catch (InterruptedException e) {
                // Only a closing queue interrupts these threads, and only while they run its tasks.
            }
        }
        return null;
    }

    /** A queue with no task running goes first, so that a low priority is slowed down but never stopped. */
    private static boolean goesBefore(Queue queue, Queue other) {
        return queue.running.isEmpty() != other.running.isEmpty()
                ? queue.running.isEmpty()
                : queue.priority.compareTo(other.priority) < 0;
    }

    private synchronized void finish(Queue queue) {
        queue.running.remove(Thread.currentThread());
        if (queue.closed) {
            Thread.interrupted(); // the interrupt was meant for the task that has just ended
            notifyAll();
        }
    }

    /** Ends the threads. The mounts close their queues first. */
    @Override
    public synchronized void close() {
        closed = true;
        notifyAll();
    }
}
