package io.balefs.measure.probe;

import static java.util.Objects.requireNonNull;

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

/** Looks at every thread of a job many times a second, or less often where that would take a twentieth of a core. */
public final class ThreadSampler implements Probe, AutoCloseable {
    private static final long MIN_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(10);
    private static final int PAUSE_FACTOR = 20;
    private static final double NEAR_SECONDS = 0.5;
    private static final Pattern MODEL_FILE =
            Pattern.compile("(?i).*(model|ckpt|checkpoint|weights).*|.*\\.(safetensors|distcp|gguf|pth)");

    private final JobProbe job;
    private final Thread thread;
    private final long startNanos = System.nanoTime();

    // Guarded by this. Times are in seconds.
    private final Map<ThreadActivity, Double> threadTime = new EnumMap<>(ThreadActivity.class);
    private final Map<String, Life> living = new HashMap<>();
    private final Totals ended = new Totals();
    private final List<Double> readingBySecond = new ArrayList<>();
    private final Map<Boolean, Map<String, Place>> places = Map.of(true, new HashMap<>(), false, new HashMap<>());
    private double watched;
    private double anyWaiting;
    private double readingModels;
    private long looks;

    /**
     * How a job's threads spent their time.
     *
     * @param threadSeconds summed over the threads
     * @param waitPercent the share of their time that the threads which use storage spent waiting for it
     * @param busyWaitPercent the same, leaving out the stretches in which a thread never waited
     * @param activeWaitPercent the same, also leaving out the time in which it rested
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

    /** The directory that holds all the files of one mount that the job waited to read or write. */
    public record Place(MountEntry mount, String directory, double seconds) {}

    private static final class Life {
        boolean leads;
        double seen;
        double waiting;
        double running;
        ThreadActivity last = ThreadActivity.RESTING;

        /** The time during waits and just after them. */
        double nearWaits;

        double runningNearWaits;
        double sinceWait = Double.POSITIVE_INFINITY;
    }

    /** Each thread's share counts by its own part of the time, so idle threads do not dilute it. */
    private static final class Totals {
        double waitingByLeaders;
        double weightedWaiting;
        double weightedRunning;
        double weightedActiveWaiting;
        double weightedBusyWaiting;

        void add(Life life) {
            waitingByLeaders += life.leads ? life.waiting : 0;
            weightedWaiting += life.waiting * life.waiting / life.seen;
            weightedRunning += life.running * life.running / life.seen;
            weightedBusyWaiting += life.waiting == 0 ? 0 : life.waiting * life.waiting / life.nearWaits;
            weightedActiveWaiting +=
                    life.waiting == 0 ? 0 : life.waiting * life.waiting / (life.waiting + life.runningNearWaits);
        }
    }

    private record Sight(
            ThreadState state, boolean leads, @Nullable MountEntry mount) {}

    public ThreadSampler(JobProbe job) {
        this.job = job;
        thread = Threads.start("balefs-threads", this::run);
    }

    private void run() {
        JobMounts mounts = new JobMounts();
        for (long last = System.nanoTime(); !Thread.currentThread().isInterrupted(); ) {
            long start = System.nanoTime();
            Map<String, Sight> sights = look(mounts);
            long now = System.nanoTime();
            add(sights, (now - last) / 1e9);
            last = now;
            // An uneven pause keeps the looks from falling in step with the job's loop.
            long pause = Math.max(MIN_PAUSE_NANOS, PAUSE_FACTOR * Math.min(now - start, sights.size() * 50_000L));
            LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(pause / 2, pause * 3 / 2));
        }
    }

    private Map<String, Sight> look(JobMounts mounts) {
        Map<String, Sight> sights = new HashMap<>();
        Set<Long> known = new HashSet<>(job.processes());
        Deque<Long> todo = new ArrayDeque<>(known);
        for (Long pid; (pid = todo.poll()) != null; ) {
            String tasks = "/proc/" + pid + "/task/";
            try (Fd directory = Fd.open(tasks, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                for (Name id : directory.names()) {
                    see(pid, tasks + id, mounts, sights);
                }
                // A shell's commands can be over before the next reading would find them.
                ByteStrings.split(FdStreams.readText(tasks + pid + "/children"), ' ').stream()
                        .map(Long::valueOf)
                        .filter(known::add)
                        .forEach(todo::add);
            } catch (IOException e) {
                // It has just ended.
            }
        }
        return sights;
    }

    private void see(long pid, String task, JobMounts mounts, Map<String, Sight> sights) {
        try {
            Life life = lifeOf(task);
            ThreadState state = ThreadState.of(task, life == null ? ThreadActivity.RESTING : life.last);
            if (state.activity() != ThreadActivity.RESTING
                    && FdStreams.readText(task + "/comm").startsWith("balefs-")) {
                return; // the daemon of balefs run waits on the job's behalf
            }
            boolean leads = life != null ? life.leads : task.endsWith("/" + pid) && !isWorker(pid);
            sights.put(task, new Sight(state, leads, state.file() == null ? null : mounts.holding(pid, state.file())));
        } catch (IOException e) {
            // It has just ended, or closed that file.
        }
    }

    private synchronized @Nullable Life lifeOf(String task) {
        return living.get(task);
    }

    /** A loader's workers run the program that their parent does. */
    private boolean isWorker(long pid) {
        return pid != job.processes().get(0)
                && ProcessHandle.of(pid)
                        .filter(process -> process.parent()
                                .flatMap(parent -> parent.info().command())
                                .equals(process.info().command()))
                        .isPresent();
    }

    private synchronized void add(Map<String, Sight> sights, double seconds) {
        living.entrySet().removeIf(life -> {
            boolean gone = !sights.containsKey(life.getKey());
            if (gone) {
                ended.add(life.getValue());
            }
            return gone;
        });
        sights.forEach((task, sight) -> {
            ThreadActivity activity = sight.state.activity();
            Life life = living.computeIfAbsent(task, key -> new Life());
            life.leads = sight.leads;
            life.seen += seconds;
            life.running += activity == ThreadActivity.RUNNING ? seconds : 0;
            threadTime.merge(activity, seconds, Double::sum);
            life.sinceWait = activity.isStorage() ? 0 : life.sinceWait + seconds;
            if (life.sinceWait < NEAR_SECONDS) {
                life.nearWaits += seconds;
                life.runningNearWaits += activity == ThreadActivity.RUNNING ? seconds : 0;
            }
            if (activity.isStorage()) {
                life.waiting += seconds;
                life.last = activity;
                addFile(sight, seconds);
            }
        });
        looks++;
        watched += seconds;
        anyWaiting += sights.values().stream()
                        .anyMatch(sight -> sight.state.activity().isStorage())
                ? seconds
                : 0;
    }

    private void addFile(Sight sight, double seconds) {
        String file = sight.state.file();
        if (sight.state.activity() == ThreadActivity.READING) {
            int second = (int) TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - startNanos);
            readingBySecond.addAll(Collections.nCopies(Math.max(0, second + 1 - readingBySecond.size()), 0.0));
            readingBySecond.set(second, readingBySecond.get(second) + seconds);
            readingModels +=
                    file != null && MODEL_FILE.matcher(LocalPaths.name(file)).matches() ? seconds : 0;
        }
        if (file != null && sight.mount != null && sight.state.activity() != ThreadActivity.METADATA) {
            requireNonNull(places.get(sight.state.activity() == ThreadActivity.WRITING))
                    .merge(
                            sight.mount.mountPoint(),
                            new Place(sight.mount, LocalPaths.parent(file), seconds),
                            (a, b) -> new Place(
                                    a.mount, commonDirectory(a.directory, b.directory), a.seconds + b.seconds));
        }
    }

    private static String commonDirectory(String one, String other) {
        return LocalPaths.isWithin(other, one) ? one : commonDirectory(LocalPaths.parent(one), other);
    }

    /** Where the job has waited longest, for writes or for the rest. */
    public synchronized Optional<Place> busiest(boolean writes) {
        return requireNonNull(places.get(writes)).values().stream().max(Comparator.comparingDouble(Place::seconds));
    }

    @Override
    public synchronized Reading read() {
        return Reading.ofTotals(Map.of(Metric.STORAGE_WAIT_PERCENT, 100 * anyWaiting));
    }

    public synchronized Summary summary() {
        Totals all = new Totals();
        living.values().forEach(all::add);
        double waiting = threadTime.entrySet().stream()
                .filter(time -> time.getKey().isStorage())
                .mapToDouble(Map.Entry::getValue)
                .sum();
        double running = threadTime.getOrDefault(ThreadActivity.RUNNING, 0.0);
        double reading = threadTime.getOrDefault(ThreadActivity.READING, 0.0);
        double early = readingBySecond.stream()
                .limit((long) (watched * 0.6))
                .mapToDouble(Double::doubleValue)
                .sum();
        return new Summary(
                looks,
                new EnumMap<>(threadTime),
                waiting == 0
                        ? 0
                        : 100 * Math.min(anyWaiting / watched, (all.weightedWaiting + ended.weightedWaiting) / waiting),
                waiting == 0 ? 0 : 100 * (all.weightedBusyWaiting + ended.weightedBusyWaiting) / waiting,
                waiting == 0 ? 0 : 100 * (all.weightedActiveWaiting + ended.weightedActiveWaiting) / waiting,
                running == 0
                        ? 0
                        : 100 * Math.min(running / watched, (all.weightedRunning + ended.weightedRunning) / running),
                2 * (all.waitingByLeaders + ended.waitingByLeaders) > waiting,
                reading > 0 && Math.max(early, readingModels) > 0.9 * reading);
    }

    @Override
    public void close() {
        thread.interrupt();
    }
}
