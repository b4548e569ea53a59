package io.balefs.measure.probe;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.report.Metric;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Finds out how much of its time a job spends waiting for storage, by sampling the {@link ThreadState} of each of its
 * threads. A thread of its own takes about 100 samples a second, or fewer if that would cost more than a twentieth of a
 * core. Other threads may read the results at any time.
 */
public final class ThreadSampler implements Probe, AutoCloseable {
    private static final long MIN_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
    private static final int PAUSE_FACTOR = 20;
    private static final long MAX_NANOS_PER_THREAD = 50_000;
    private static final double NEAR_SECONDS = 0.5;
    private static final Pattern MODEL_FILE =
            Pattern.compile("(?i).*(model|ckpt|checkpoint|weights).*|.*\\.(safetensors|distcp|gguf|pth)");

    private final JobProbe job;
    private volatile boolean closed;
    private final long startNanos = System.nanoTime();

    @GuardedBy("this")
    private final Map<ThreadActivity, Double> threadSeconds = new EnumMap<>(ThreadActivity.class);

    @GuardedBy("this")
    private final Map<String, ThreadTimes> liveThreads = new HashMap<>();

    @GuardedBy("this")
    private final Totals endedThreads = new Totals();

    @GuardedBy("this")
    private final List<Double> readingBySecond = new ArrayList<>();

    @GuardedBy("this")
    private final Map<String, DirectoryWait> readsByMount = new HashMap<>();

    @GuardedBy("this")
    private final Map<String, DirectoryWait> writesByMount = new HashMap<>();

    @GuardedBy("this")
    private double watchedSeconds;

    @GuardedBy("this")
    private double anyWaitingSeconds;

    @GuardedBy("this")
    private double modelReadSeconds;

    @GuardedBy("this")
    private long looks;

    /**
     * How a job's threads spent their time.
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
        public double seconds(ThreadActivity activity) {
            return threadSeconds.getOrDefault(activity, 0.0);
        }
    }

    /** The deepest directory that holds all the files of one mount for which the job waited, and the total wait. */
    public record DirectoryWait(MountedDirectory directory, double seconds) {
        /** Joins two waits on one mount. */
        private DirectoryWait plus(DirectoryWait other) {
            String common = commonDirectory(directory.path(), other.directory.path());
            return new DirectoryWait(new MountedDirectory(directory.mount(), common), seconds + other.seconds);
        }
    }

    /** The seconds that one thread spent in each state. */
    private static final class ThreadTimes {
        boolean isMainThread;
        double observed;
        double waiting;
        double running;
        ThreadActivity last = ThreadActivity.RESTING;

        /** The time during waits for storage and within {@code NEAR_SECONDS} after them. */
        double nearWaits;

        double runningNearWaits;
        double sinceWait = Double.POSITIVE_INFINITY;
    }

    /**
     * Sums over threads. A thread's share of waiting is weighted by the time that it waited, and likewise for running,
     * so idle threads do not dilute the result.
     */
    private static final class Totals {
        double mainThreadWaiting;
        double weightedWaiting;
        double weightedRunning;
        double weightedActiveWaiting;
        double weightedBusyWaiting;

        void add(ThreadTimes times) {
            mainThreadWaiting += times.isMainThread ? times.waiting : 0;
            weightedWaiting += times.waiting * times.waiting / times.observed;
            weightedRunning += times.running * times.running / times.observed;
            weightedBusyWaiting += times.waiting == 0 ? 0 : times.waiting * times.waiting / times.nearWaits;
            weightedActiveWaiting +=
                    times.waiting == 0 ? 0 : times.waiting * times.waiting / (times.waiting + times.runningNearWaits);
        }
    }

    private record Sample(
            ThreadState state,
            boolean isMainThread,
            @Nullable MountEntry mount) {}

    private ThreadSampler(JobProbe job) {
        this.job = job;
    }

    public static ThreadSampler start(JobProbe job) {
        ThreadSampler sampler = new ThreadSampler(job);
        Threads.start("balefs-threads", sampler::run);
        return sampler;
    }

    private void run() {
        JobMounts mounts = new JobMounts();
        for (long last = System.nanoTime(); !closed; ) {
            long start = System.nanoTime();
            Map<String, Sample> samples = sampleJob(mounts);
            long now = System.nanoTime();
            add(samples, (now - last) / 1e9);
            last = now;
            // An uneven pause keeps the samples from falling in step with the job's loop.
            long pause = Math.max(
                    MIN_PAUSE_NANOS, PAUSE_FACTOR * Math.min(now - start, samples.size() * MAX_NANOS_PER_THREAD));
            LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(pause / 2, pause * 3 / 2));
        }
    }

    private Map<String, Sample> sampleJob(JobMounts mounts) {
        Map<String, Sample> samples = new HashMap<>();
        Set<Long> known = new HashSet<>(job.processes());
        Deque<Long> todo = new ArrayDeque<>(known);
        for (Long pid; (pid = todo.poll()) != null; ) {
            String tasks = "/proc/" + pid + "/task/";
            try (Fd directory = Fd.open(tasks, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                for (Name id : directory.names()) {
                    sampleThread(pid, tasks + id, mounts, samples);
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
        return samples;
    }

    private void sampleThread(long pid, String task, JobMounts mounts, Map<String, Sample> samples) {
        try {
            ThreadTimes times = timesOf(task);
            ThreadState state = ThreadState.of(task, times == null ? ThreadActivity.RESTING : times.last);
            if (state.activity() != ThreadActivity.RESTING
                    && FdStreams.readText(task + "/comm").startsWith("balefs-")) {
                return; // the daemon of balefs run waits on the job's behalf
            }
            boolean isMainThread = times != null ? times.isMainThread : task.endsWith("/" + pid) && !isWorker(pid);
            samples.put(
                    task,
                    new Sample(state, isMainThread, state.file() == null ? null : mounts.holding(pid, state.file())));
        } catch (IOException e) {
            // The thread has just ended, or has closed the file that it waited for.
        }
    }

    private synchronized @Nullable ThreadTimes timesOf(String task) {
        return liveThreads.get(task);
    }

    /** Whether a process is a data loader's worker, which is recognised by running the same program as its parent. */
    private boolean isWorker(long pid) {
        return pid != job.processes().get(0)
                && ProcessHandle.of(pid)
                        .filter(process -> process.parent()
                                .flatMap(parent -> parent.info().command())
                                .equals(process.info().command()))
                        .isPresent();
    }

    private synchronized void add(Map<String, Sample> samples, double seconds) {
        for (String task : List.copyOf(liveThreads.keySet())) {
            if (!samples.containsKey(task)) {
                endedThreads.add(requireNonNull(liveThreads.remove(task)));
            }
        }
        samples.forEach((task, sample) -> {
            ThreadActivity activity = sample.state.activity();
            ThreadTimes times = liveThreads.computeIfAbsent(task, key -> new ThreadTimes());
            times.isMainThread = sample.isMainThread;
            times.observed += seconds;
            times.running += activity == ThreadActivity.RUNNING ? seconds : 0;
            threadSeconds.merge(activity, seconds, Double::sum);
            times.sinceWait = activity.isStorage() ? 0 : times.sinceWait + seconds;
            if (times.sinceWait < NEAR_SECONDS) {
                times.nearWaits += seconds;
                times.runningNearWaits += activity == ThreadActivity.RUNNING ? seconds : 0;
            }
            if (activity.isStorage()) {
                times.waiting += seconds;
                times.last = activity;
                addFile(sample, seconds);
            }
        });
        looks++;
        watchedSeconds += seconds;
        anyWaitingSeconds += samples.values().stream()
                        .anyMatch(sample -> sample.state.activity().isStorage())
                ? seconds
                : 0;
    }

    @GuardedBy("this")
    private void addFile(Sample sample, double seconds) {
        String file = sample.state.file();
        if (sample.state.activity() == ThreadActivity.READING) {
            int second = (int) TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - startNanos);
            readingBySecond.addAll(Collections.nCopies(Math.max(0, second + 1 - readingBySecond.size()), 0.0));
            readingBySecond.set(second, readingBySecond.get(second) + seconds);
            modelReadSeconds +=
                    file != null && MODEL_FILE.matcher(LocalPaths.name(file)).matches() ? seconds : 0;
        }
        if (file != null && sample.mount != null && sample.state.activity() != ThreadActivity.METADATA) {
            (sample.state.activity() == ThreadActivity.WRITING ? writesByMount : readsByMount)
                    .merge(
                            sample.mount.mountPoint(),
                            new DirectoryWait(new MountedDirectory(sample.mount, LocalPaths.parent(file)), seconds),
                            DirectoryWait::plus);
        }
    }

    private static String commonDirectory(String one, String other) {
        return LocalPaths.isWithin(other, one) ? one : commonDirectory(LocalPaths.parent(one), other);
    }

    /** Returns the directory in which the job has waited longest, for writes or for reads. */
    public synchronized Optional<DirectoryWait> busiest(boolean writes) {
        return (writes ? writesByMount : readsByMount)
                .values().stream().max(Comparator.comparingDouble(DirectoryWait::seconds));
    }

    @Override
    public synchronized Reading read() {
        return Reading.ofTotals(Map.of(Metric.STORAGE_WAIT_PERCENT, 100 * anyWaitingSeconds));
    }

    public synchronized Summary summary() {
        Totals all = new Totals();
        liveThreads.values().forEach(all::add);
        double waiting = threadSeconds.entrySet().stream()
                .filter(time -> time.getKey().isStorage())
                .mapToDouble(Map.Entry::getValue)
                .sum();
        double running = threadSeconds.getOrDefault(ThreadActivity.RUNNING, 0.0);
        double reading = threadSeconds.getOrDefault(ThreadActivity.READING, 0.0);
        double early = readingBySecond.stream()
                .limit((long) (watchedSeconds * 0.6))
                .mapToDouble(Double::doubleValue)
                .sum();
        return new Summary(
                looks,
                new EnumMap<>(threadSeconds),
                waiting == 0
                        ? 0
                        : 100
                                * Math.min(
                                        anyWaitingSeconds / watchedSeconds,
                                        (all.weightedWaiting + endedThreads.weightedWaiting) / waiting),
                waiting == 0 ? 0 : 100 * (all.weightedBusyWaiting + endedThreads.weightedBusyWaiting) / waiting,
                waiting == 0 ? 0 : 100 * (all.weightedActiveWaiting + endedThreads.weightedActiveWaiting) / waiting,
                running == 0
                        ? 0
                        : 100
                                * Math.min(
                                        running / watchedSeconds,
                                        (all.weightedRunning + endedThreads.weightedRunning) / running),
                2 * (all.mainThreadWaiting + endedThreads.mainThreadWaiting) > waiting,
                reading > 0 && Math.max(early, modelReadSeconds) > 0.9 * reading);
    }

    @Override
    public void close() {
        closed = true;
    }
}
