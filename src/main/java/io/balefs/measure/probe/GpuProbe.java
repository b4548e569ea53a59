package io.balefs.measure.probe;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.ArrayList;
import java.util.DoubleSummaryStatistics;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads several GPUs and reports their mean. It also keeps the statistics of each GPU for {@link #addTo}. */
public final class GpuProbe implements Probe {
    private final List<Gpu> gpus;

    @GuardedBy("this")
    private final Map<String, Map<Metric, DoubleSummaryStatistics>> statsByUuid = new LinkedHashMap<>();

    @GuardedBy("this")
    private int readings;

    public GpuProbe(List<Gpu> gpus) {
        this.gpus = gpus;
    }

    @Override
    public synchronized Reading read() {
        List<Map<Metric, Double>> all = new ArrayList<>();
        for (Gpu gpu : gpus) {
            Gpu.Reading now = gpu.read();
            Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
            metrics.compute(Metric.UTILIZATION_PERCENT, (metric, none) -> now.utilizationPercent());
            metrics.compute(Metric.SM_ACTIVITY_PERCENT, (metric, none) -> now.smActivityPercent());
            metrics.compute(Metric.GPU_MEMORY_BYTES, (metric, none) -> now.memoryBytes());
            metrics.compute(Metric.GPU_POWER_WATTS, (metric, none) -> now.powerWatts());
            all.add(metrics);
            // The sampler's first readings describe the time before the trial.
            if (readings >= Sampler.READINGS_BEFORE_THE_START) {
                metrics.forEach((metric, value) -> statsByUuid
                        .computeIfAbsent(gpu.uuid(), uuid -> new EnumMap<>(Metric.class))
                        .computeIfAbsent(metric, key -> new DoubleSummaryStatistics())
                        .accept(value));
            }
        }
        readings++;
        return new Reading(Map.of(), Metric.merge(all));
    }

    public synchronized boolean hasUtilization() {
        return statsByUuid.values().stream().anyMatch(metrics -> metrics.containsKey(Metric.UTILIZATION_PERCENT));
    }

    /** Returns the trial with the means of each GPU added. */
    public synchronized Trial addTo(Trial trial) {
        Map<String, Map<Metric, Double>> each = new LinkedHashMap<>();
        statsByUuid.forEach((uuid, metrics) -> metrics.forEach((metric, values) ->
                each.computeIfAbsent(uuid, key -> new EnumMap<>(Metric.class)).put(metric, values.getAverage())));
        return new Trial(trial.figures(), trial.timeline(), each);
    }
}
