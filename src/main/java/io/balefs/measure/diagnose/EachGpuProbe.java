package io.balefs.measure.diagnose;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads each GPU by itself for a {@link JobHistory}, and reports their mean to the sampler. */
final class EachGpuProbe implements Probe {
    private final List<GpuProbe> probes;
    private final JobHistory history;

    /** How often each metric of each GPU has been read. */
    @GuardedBy("this")
    private final Map<GpuProbe, Map<Metric, Integer>> counts = new LinkedHashMap<>();

    EachGpuProbe(List<Gpu> gpus, JobHistory history) {
        probes = gpus.stream().map(gpu -> new GpuProbe(List.of(gpu))).toList();
        this.history = history;
    }

    @Override
    public synchronized Reading read() {
        List<Map<Metric, Double>> readings = new ArrayList<>();
        for (GpuProbe probe : probes) {
            Map<Metric, Double> levels = probe.read().levels();
            Map<Metric, Integer> count = counts.computeIfAbsent(probe, key -> new EnumMap<>(Metric.class));
            levels.keySet().forEach(metric -> count.merge(metric, 1, Integer::sum));
            readings.add(levels);
        }
        history.setGpus(readings);
        return new Reading(Map.of(), Metric.merge(readings));
    }

    /** Leaves the readings so far uncounted. The sampler takes some before the trial starts, which are in no mean. */
    synchronized void startCounting() {
        counts.clear();
    }

    /** Returns the means of each GPU over the trial, by its UUID. A metric that was read only once is left out. */
    synchronized Map<String, Map<Metric, Double>> means(Trial trial) {
        Map<String, Map<Metric, Double>> means = new LinkedHashMap<>();
        counts.forEach((probe, count) -> probe.addTo(trial).gpus().forEach((uuid, figures) -> {
            Map<Metric, Double> repeated = new EnumMap<>(figures);
            repeated.keySet().removeIf(metric -> count.getOrDefault(metric, 0) < 2);
            if (!repeated.isEmpty()) {
                means.put(uuid, repeated);
            }
        }));
        return means;
    }
}
