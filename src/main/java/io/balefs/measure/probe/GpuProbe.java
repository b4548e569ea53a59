package io.balefs.measure.probe;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The mean over some GPUs, which also keeps the figures of each. */
public final class GpuProbe implements Probe {
    private final List<Gpu> gpus;
    private final Map<String, Map<Metric, java.util.DoubleSummaryStatistics>> seen = new LinkedHashMap<>();
    private int readings;

    public GpuProbe(List<Gpu> gpus) {
        this.gpus = gpus;
    }

    @Override
    public synchronized Reading read() {
        List<Map<Metric, Double>> all = new ArrayList<>();
        for (Gpu gpu : gpus) {
            Gpu.Reading now = gpu.read();
            Map<Metric, Double> figures = new EnumMap<>(Metric.class);
            figures.compute(Metric.UTILIZATION_PERCENT, (figure, none) -> now.utilizationPercent());
            figures.compute(Metric.SM_ACTIVITY_PERCENT, (figure, none) -> now.smActivityPercent());
            figures.compute(Metric.GPU_MEMORY_BYTES, (figure, none) -> now.memoryBytes());
            figures.compute(Metric.GPU_POWER_WATTS, (figure, none) -> now.powerWatts());
            all.add(figures);
            // The first readings are of the time before the trial.
            if (readings >= Sampler.READINGS_BEFORE_THE_START) {
                figures.forEach((figure, value) -> seen.computeIfAbsent(gpu.uuid(), uuid -> new EnumMap<>(Metric.class))
                        .computeIfAbsent(figure, key -> new java.util.DoubleSummaryStatistics())
                        .accept(value));
            }
        }
        readings++;
        return new Reading(Map.of(), Metric.merge(all));
    }

    public synchronized boolean hasUtilization() {
        return seen.values().stream().anyMatch(figures -> figures.containsKey(Metric.UTILIZATION_PERCENT));
    }

    /** The trial with the means of each GPU. */
    public synchronized Trial addTo(Trial trial) {
        Map<String, Map<Metric, Double>> each = new LinkedHashMap<>();
        seen.forEach((uuid, figures) -> figures.forEach((figure, values) ->
                each.computeIfAbsent(uuid, key -> new EnumMap<>(Metric.class)).put(figure, values.getAverage())));
        return new Trial(trial.figures(), trial.timeline(), each);
    }
}
