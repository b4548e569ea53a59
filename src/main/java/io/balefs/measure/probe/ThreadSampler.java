package io.balefs.measure.probe;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ObjDoubleConsumer;

/**
 * Samples the {@link ThreadState} of each of a job's threads, to find out how much of its time the job spends waiting
 * for storage. A thread of its own takes about 100 looks a second, or fewer if that would cost more than a twentieth of
 * a core.
 */
public final class ThreadSampler implements AutoCloseable {
    private static final long MIN_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
    private static final int PAUSE_FACTOR = 20;
    private static final long MAX_NANOS_PER_THREAD = 50_000;

    private final JobProbe job;
    private final ObjDoubleConsumer<List<ThreadSample>> listener;
    private final WaitDirectories directories = WaitDirectories.start();
    private volatile boolean closed;

    // Only the sampling thread uses these.
    private final JobMounts mounts = new JobMounts();
    private final Map<Long, Waiter> waiters = new HashMap<>();

    /**
     * How a set of threads spent their time, as {@link ThreadTally} works it out.
     *
     * @param looks the number of times that the threads were sampled
     * @param threadSeconds the time in each activity, summed over the threads
     * @param waitPercent the share of their time that the threads which use storage spent waiting for it
     * @param busyWaitPercent like {@code waitPercent}, but without the stretches in which a thread never waited
     * @param activeWaitPercent like {@code busyWaitPercent}, but also without the time in which a thread was idle
     * @param runPercent the share that the busy threads spent running
     * @param inline whether the waiting was done by a program's main thread, and not by workers that fetch ahead
     * @param earlyReads whether nearly all the waiting for reads came early, or was for files named like models
     */
    public record Summary(
            long looks,
            Map<ThreadActivity, Double> threadSeconds,
            double waitPercent,
            double busyWaitPercent,
            double activeWaitPercent,
            double runPercent,
            boolean inline,
            boolean earlyReads) {
        private static final int MIN_LOOKS = 30;

        public double seconds(ThreadActivity activity) {
            return threadSeconds.getOrDefault(activity, 0.0);
        }

        /** Whether the threads were sampled often enough for the shares to mean something. */
        public boolean hasEnoughLooks() {
            return looks >= MIN_LOOKS;
        }
    }

    /** What is remembered of a thread that has waited for storage. */
    private record Waiter(long owner, ThreadActivity lastWait) {}

    private record Seen(long pid, long thread, ThreadState state) {}

    private ThreadSampler(JobProbe job, ObjDoubleConsumer<List<ThreadSample>> listener) {
        this.job = job;
        this.listener = listener;
    }

    /** The sampling thread gives {@code listener} the samples of each look, and the seconds since the look before. */
    public static ThreadSampler start(JobProbe job, ObjDoubleConsumer<List<ThreadSample>> listener) {
        ThreadSampler sampler = new ThreadSampler(job, listener);
        Threads.start("balefs-threads", sampler::run);
        return sampler;
    }

    private void run() {
        for (long last = System.nanoTime(); !closed; ) {
            long start = System.nanoTime();
            List<Seen> seen = look();
            long now = System.nanoTime();
            report(seen, (now - last) / 1e9);
            last = now;
            // An uneven pause keeps the samples from falling in step with the job's loop.
            long pause =
                    Math.max(MIN_PAUSE_NANOS, PAUSE_FACTOR * Math.min(now - start, seen.size() * MAX_NANOS_PER_THREAD));
            LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(pause / 2, pause * 3 / 2));
        }
    }

    private List<Seen> look() {
        List<Seen> seen = new ArrayList<>();
        Set<Long> known = new HashSet<>(job.processes());
        Deque<Long> todo = new ArrayDeque<>(known);
        for (Long pid; (pid = todo.poll()) != null; ) {
            String tasks = "/proc/" + pid + "/task/";
            try (Fd directory = Fd.open(tasks, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                for (Name id : directory.names()) {
                    lookAt(pid, Long.parseLong(id.toString())).ifPresent(seen::add);
                }
                // Children are followed here too, because a shell's commands can end before JobProbe finds them.
                ByteStrings.split(FdStreams.readText(tasks + pid + "/children"), ' ').stream()
                        .map(Long::valueOf)
                        .filter(known::add)
                        .forEach(todo::add);
            } catch (IOException e) {
                // The process has just ended.
            }
        }
        return seen;
    }

    private Optional<Seen> lookAt(long pid, long thread) {
        String task = "/proc/" + pid + "/task/" + thread;
        try {
            Waiter known = waiters.get(thread);
            ThreadState state = ThreadState.of(task, known == null ? ThreadActivity.RESTING : known.lastWait);
            // The daemon of balefs run waits on the job's behalf.
            boolean isDaemon = state.activity() != ThreadActivity.RESTING
                    && FdStreams.readText(task + "/comm").startsWith("balefs-");
            return isDaemon ? Optional.empty() : Optional.of(new Seen(pid, thread, state));
        } catch (IOException e) {
            // The thread has just ended, or has closed the file that it waited for.
            return Optional.empty();
        }
    }

    private void report(List<Seen> seen, double seconds) {
        Set<Long> ended = new HashSet<>(waiters.keySet());
        List<ThreadSample> samples = new ArrayList<>();
        for (Seen one : seen) {
            ended.remove(one.thread);
            Waiter known = waiters.get(one.thread);
            ThreadActivity activity = one.state.activity();
            // Finding the owner takes several reads of /proc, and matters only for a thread that waits.
            long owner = known != null ? known.owner : activity.isStorage() ? job.ownerOf(one.pid) : one.pid;
            if (activity.isStorage()) {
                waiters.put(one.thread, new Waiter(owner, activity));
                addDirectory(one, seconds);
            }
            samples.add(new ThreadSample(one.thread, owner, one.thread == owner, activity, one.state.file()));
        }
        waiters.keySet().removeAll(ended);
        listener.accept(samples, seconds);
    }

    private void addDirectory(Seen wait, double seconds) {
        try {
            if (wait.state.file() != null) {
                directories.add(wait.state, mounts.of(wait.pid), seconds);
            }
        } catch (IOException e) {
            // The process has just ended.
        }
    }

    /** Returns the directory in which the job has waited longest so far, for writes or for everything else. */
    public Optional<DirectoryWait> busiest(boolean writes) {
        return directories.busiest(writes);
    }

    @Override
    public void close() {
        closed = true;
        directories.close();
    }
}
