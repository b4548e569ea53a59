package io.balefs.measure.diagnose;

import static java.util.stream.Collectors.groupingBy;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSample;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.probe.ThreadTally;
import io.balefs.measure.report.Metric;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Adds up samples of a job's threads and GPUs to a {@link WatchedPeriod}. One thread at a time may use an instance. */
final class PeriodTally {
    /**
     * Workers are judged from their first wait, because they start late. But they are judged over at least this share
     * of the period, so that a last burst of reading does not stand for all of it.
     */
    private static final double MIN_WORKER_SHARE = 0.25;

    /** A group that has ended is forgotten if it waited for less than this share of the period. That bounds memory. */
    private static final double MIN_KEPT_SHARE = 0.01;

    private static final ThreadSample NO_RANK_WAITS = new ThreadSample(0, 0, true, ThreadActivity.RESTING, null);

    private final ThreadTally all = new ThreadTally();
    private final ThreadTally anyRank = new ThreadTally();
    private final Map<Group, ThreadTally> groups = new HashMap<>();
    private final List<Map<Metric, Mean>> gpus = new ArrayList<>();

    private record Group(long owner, boolean isMainThread) {}

    /** A mean in which each value is weighted by the time for which it held. */
    private static final class Mean {
        double sum;
        double seconds;
    }

    /** Adds one look at the threads, which stands for {@code seconds}, with the latest reading of each GPU. */
    void add(List<ThreadSample> samples, List<Map<Metric, Double>> gpuReadings, double seconds) {
        all.add(samples, seconds);
        anyRank.add(List.of(mainThreadsAsOne(samples)), seconds);
        Map<Group, List<ThreadSample>> byGroup =
                samples.stream().collect(groupingBy(sample -> new Group(sample.owner(), sample.isMainThread())));
        byGroup.forEach((group, members) -> {
            if (members.stream().anyMatch(sample -> sample.activity().isStorage())) {
                groups.computeIfAbsent(group, key -> new ThreadTally());
            }
        });
        groups.entrySet()
                .removeIf(group -> !byGroup.containsKey(group.getKey())
                        && group.getValue().anyWaitingSeconds() < MIN_KEPT_SHARE * all.watchedSeconds());
        groups.forEach((group, tally) -> tally.add(byGroup.getOrDefault(group, List.of()), seconds));
        for (int gpu = 0; gpu < gpuReadings.size(); gpu++) {
            addGpu(gpu, gpuReadings.get(gpu), seconds);
        }
    }

    private static ThreadSample mainThreadsAsOne(List<ThreadSample> samples) {
        return samples.stream()
                .filter(sample -> sample.isMainThread() && sample.activity().isStorage())
                .findFirst()
                .map(waiting -> new ThreadSample(0, 0, true, waiting.activity(), waiting.file()))
                .orElse(NO_RANK_WAITS);
    }

    private void addGpu(int index, Map<Metric, Double> reading, double seconds) {
        if (index == gpus.size()) {
            gpus.add(new EnumMap<>(Metric.class));
        }
        reading.forEach((metric, value) -> {
            Mean mean = gpus.get(index).computeIfAbsent(metric, key -> new Mean());
            mean.sum += value * seconds;
            mean.seconds += seconds;
        });
    }

    double anyWaitingSeconds() {
        return all.anyWaitingSeconds();
    }

    WatchedPeriod period() {
        double seconds = all.watchedSeconds();
        List<ThreadSampler.Summary> summaries = new ArrayList<>();
        groups.forEach((group, tally) ->
                summaries.add(tally.summary(group.isMainThread ? seconds : MIN_WORKER_SHARE * seconds)));
        List<Map<Metric, Double>> means = new ArrayList<>();
        for (Map<Metric, Mean> gpu : gpus) {
            Map<Metric, Double> figures = new EnumMap<>(Metric.class);
            gpu.forEach((metric, mean) -> figures.put(metric, mean.sum / mean.seconds));
            means.add(figures);
        }
        return new WatchedPeriod(
                seconds, all.summary(seconds), summaries, anyRank.summary(seconds), new GpuEvidence(means));
    }
}
