package io.balefs.measure.probe;

import static java.util.stream.Collectors.toSet;

import io.balefs.sys.LocalPaths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * Adds up the samples of a set of threads, to find the shares of their time that they spend waiting for storage and
 * running. One thread at a time may use an instance.
 */
public final class ThreadTally {
    private static final double NEAR_SECONDS = 0.5;
    private static final int NEAR_LOOKS = 10;

    private static final Pattern MODEL_FILE =
            Pattern.compile("(?i).*(model|ckpt|checkpoint|weights).*|.*\\.(safetensors|distcp|gguf|pth)");

    private final Map<ThreadActivity, Double> threadSeconds = new EnumMap<>(ThreadActivity.class);
    private final Map<Long, ThreadTimes> liveThreads = new HashMap<>();
    private final Totals endedThreads = new Totals();
    private final List<Double> readingBySecond = new ArrayList<>();
    private double watchedSeconds;
    private double anyWaitingSeconds;
    private double modelReadSeconds;
    private long looks;

    /** The seconds that one thread spent in each state. */
    private static final class ThreadTimes {
        boolean isMainThread;
        double observed;
        double waiting;
        double running;

        /** The time during waits for storage and {@link #isNearWait near} them. */
        double nearWaits;

        double runningNearWaits;
        double sinceWait = Double.POSITIVE_INFINITY;

        void add(ThreadActivity activity, double seconds) {
            observed += seconds;
            waiting += activity.isStorage() ? seconds : 0;
            running += activity == ThreadActivity.RUNNING ? seconds : 0;
            sinceWait = activity.isStorage() ? 0 : sinceWait + seconds;
            if (isNearWait(sinceWait, seconds)) {
                nearWaits += seconds;
                runningNearWaits += activity == ThreadActivity.RUNNING ? seconds : 0;
            }
        }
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

    /**
     * Whether a thread's last wait is so recent that the thread is taken to be still at its reading. A job with very
     * many threads is looked at seldom, so the limit always spans several looks.
     */
    public static boolean isNearWait(double secondsSinceWait, double lookSeconds) {
        return secondsSinceWait < Math.max(NEAR_SECONDS, NEAR_LOOKS * lookSeconds);
    }

    /** Adds one look, which stands for {@code seconds}. A thread that has no sample in it has ended. */
    public void add(List<ThreadSample> samples, double seconds) {
        Set<Long> sampled = samples.stream().map(ThreadSample::thread).collect(toSet());
        liveThreads.forEach((thread, times) -> {
            if (!sampled.contains(thread)) {
                endedThreads.add(times);
            }
        });
        liveThreads.keySet().retainAll(sampled);
        for (ThreadSample sample : samples) {
            ThreadTimes times = liveThreads.computeIfAbsent(sample.thread(), key -> new ThreadTimes());
            times.isMainThread = sample.isMainThread();
            times.add(sample.activity(), seconds);
            threadSeconds.merge(sample.activity(), seconds, Double::sum);
            if (sample.activity() == ThreadActivity.READING) {
                addRead(sample, seconds);
            }
        }
        looks++;
        watchedSeconds += seconds;
        anyWaitingSeconds +=
                samples.stream().anyMatch(sample -> sample.activity().isStorage()) ? seconds : 0;
    }

    private void addRead(ThreadSample sample, double seconds) {
        int second = (int) watchedSeconds;
        readingBySecond.addAll(Collections.nCopies(Math.max(0, second + 1 - readingBySecond.size()), 0.0));
        readingBySecond.set(second, readingBySecond.get(second) + seconds);
        String file = sample.file();
        modelReadSeconds +=
                file != null && MODEL_FILE.matcher(LocalPaths.name(file)).matches() ? seconds : 0;
    }

    public double watchedSeconds() {
        return watchedSeconds;
    }

    /** The time in which at least one of the threads waited for storage. */
    public double anyWaitingSeconds() {
        return anyWaitingSeconds;
    }

    /** The shares are of at least {@code minSeconds}, so that a short burst is not taken for a lasting state. */
    public ThreadSampler.Summary summary(double minSeconds) {
        Totals live = new Totals();
        liveThreads.values().forEach(live::add);
        double seconds = Math.max(watchedSeconds, minSeconds);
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
        return new ThreadSampler.Summary(
                looks,
                new EnumMap<>(threadSeconds),
                Math.min(
                        percent(anyWaitingSeconds, seconds),
                        percent(live.weightedWaiting + endedThreads.weightedWaiting, waiting)),
                percent(live.weightedBusyWaiting + endedThreads.weightedBusyWaiting, waiting),
                percent(live.weightedActiveWaiting + endedThreads.weightedActiveWaiting, waiting),
                Math.min(
                        percent(running, seconds),
                        percent(live.weightedRunning + endedThreads.weightedRunning, running)),
                2 * (live.mainThreadWaiting + endedThreads.mainThreadWaiting) > waiting,
                reading > 0 && Math.max(early, modelReadSeconds) > 0.9 * reading);
    }

    private static double percent(double part, double whole) {
        return whole == 0 ? 0 : 100 * part / whole;
    }
}
