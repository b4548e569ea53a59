package io.balefs.measure.probe;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.time.Duration;
import java.util.ArrayList;
import java.util.DoubleSummaryStatistics;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;

/** Reads several GPUs and reports their mean. It also keeps the statistics of each GPU for {@link #addTo}. */
public final class GpuProbe implements Probe {
    /**
     * How far NVML's utilization can be behind. A reading describes the last whole sampling period, which lasts from
     * 1/6 s to 1 s and so may have begun 2 s ago.
     */
    public static final Duration MAX_LAG = Duration.ofSeconds(2);

    private final List<Gpu> gpus;
    private final Metric utilizationKey;
    private final BooleanSupplier utilizationCounts;

    @GuardedBy("this")
    private final Map<String, Map<Metric, DoubleSummaryStatistics>> statsByUuid = new LinkedHashMap<>();

    @GuardedBy("this")
    private int readings;

    public GpuProbe(List<Gpu> gpus) {
        this(gpus, Metric.UTILIZATION_PERCENT, () -> true);
    }

    private GpuProbe(List<Gpu> gpus, Metric utilizationKey, BooleanSupplier utilizationCounts) {
        this.gpus = gpus;
        this.utilizationKey = utilizationKey;
        this.utilizationCounts = utilizationCounts;
    }

    /**
     * A probe for a benchmark that times its own kernels. The GPUs' mean utilization is reported as NVML's figure,
     * beside the benchmark's own, and only from readings that cannot describe the first step or the time before it.
     */
    public static GpuProbe besideTimedKernel(List<Gpu> gpus, LongSupplier nanosSinceFirstStep) {
        return new GpuProbe(
                gpus, Metric.NVML_UTILIZATION_PERCENT, () -> nanosSinceFirstStep.getAsLong() >= MAX_LAG.toNanos());
    }

    @Override
    public synchronized Reading read() {
        List<Map<Metric, Double>> all = new ArrayList<>();
        boolean counts = utilizationCounts.getAsBoolean();
        for (Gpu gpu : gpus) {
            Gpu.Reading now = gpu.read();
            Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
            metrics.compute(Metric.UTILIZATION_PERCENT, (metric, none) -> counts ? now.utilizationPercent() : null);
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
        Map<Metric, Double> means = Metric.merge(all);
        Double utilization = means.remove(Metric.UTILIZATION_PERCENT);
        means.compute(utilizationKey, (metric, none) -> utilization);
        return new Reading(Map.of(), means);
    }

    /** Whether any GPU has been seen busy since the start. */
    public synchronized boolean hasSeenWork() {
        return statsByUuid.values().stream()
                .map(metrics -> metrics.get(Metric.UTILIZATION_PERCENT))
                .anyMatch(utilization -> utilization != null && utilization.getMax() > 0);
    }

    /** Returns the trial with the means of each GPU added. */
    public synchronized Trial addTo(Trial trial) {
        Map<String, Map<Metric, Double>> each = new LinkedHashMap<>();
        statsByUuid.forEach((uuid, metrics) -> metrics.forEach((metric, values) ->
                each.computeIfAbsent(uuid, key -> new EnumMap<>(Metric.class)).put(metric, values.getAverage())));
        return new Trial(trial.figures(), trial.timeline(), each);
    }
}
