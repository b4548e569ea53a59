package io.balefs.measure.report;

import com.fasterxml.jackson.annotation.JsonValue;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Collection;
import java.util.DoubleSummaryStatistics;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Every quantity that is measured. A constant's name in lower case is its JSON key, so the names never change. Tables
 * show their columns in the order of the constants.
 */
public enum Metric {
    UTILIZATION_PERCENT("utilization", Unit.PERCENT, Merge.MEAN),
    /** NVML's reading, where {@link #UTILIZATION_PERCENT} is the timed kernel's share of the time. */
    NVML_UTILIZATION_PERCENT("by NVML", Unit.PERCENT, Merge.MEAN),
    SAMPLES_PER_SECOND("samples/s", Unit.NUMBER, Merge.SUM),
    STEP_SECONDS("step", Unit.SECONDS, Merge.MEAN),
    DATA_WAIT_PERCENT("data wait", Unit.PERCENT, Merge.MEAN),
    COMPUTE_PERCENT("compute", Unit.PERCENT, Merge.MEAN),
    OPTIMIZER_PERCENT("optimizer", Unit.PERCENT, Merge.MEAN),
    EXPOSED_COMMUNICATION_PERCENT("collectives", Unit.PERCENT, Merge.MEAN),
    CHECKPOINT_PERCENT("checkpoint", Unit.PERCENT, Merge.MEAN),
    IDLE_PERCENT("other", Unit.PERCENT, Merge.MEAN),
    STORAGE_WAIT_PERCENT("storage wait", Unit.PERCENT, Merge.MEAN),
    JOBS("jobs", Unit.NUMBER, Merge.SUM),
    FAILURE_PERCENT("failed", Unit.PERCENT, Merge.MEAN),
    SM_ACTIVITY_PERCENT("SM activity", Unit.PERCENT, Merge.MEAN),
    GPU_POWER_WATTS("GPU watts", Unit.NUMBER, Merge.MEAN),
    GPU_MEMORY_BYTES("GPU memory", Unit.BYTES, Merge.MEAN),
    SECONDS("time", Unit.SECONDS, Merge.MAX),
    STARTUP_SECONDS("start-up", Unit.SECONDS, Merge.MAX),
    STEADY_SECONDS("steady state", Unit.SECONDS, Merge.MAX),
    /** Read calls on the files of a sample of the dataset's directories. Only timelines have this. */
    SAMPLED_READS_PER_SECOND("reads/s in sampled directories", Unit.NUMBER, Merge.SUM),
    OPERATIONS_PER_SECOND("operations/s", Unit.NUMBER, Merge.SUM),
    LATENCY_P50_SECONDS("median", Unit.SECONDS, Merge.MAX),
    LATENCY_P90_SECONDS("p90", Unit.SECONDS, Merge.MAX),
    LATENCY_P99_SECONDS("p99", Unit.SECONDS, Merge.MAX),
    LATENCY_MAX_SECONDS("slowest", Unit.SECONDS, Merge.MAX),
    FULL_SIZE_SECONDS("at full size", Unit.SECONDS, Merge.MAX),
    GPU_TIME_LOST_PERCENT("GPU time lost", Unit.PERCENT, Merge.MAX),
    STARTUP_SHARE_PERCENT("share of start-up", Unit.PERCENT, Merge.MAX),
    READ_BYTES_PER_SECOND("read/s", Unit.BYTES, Merge.SUM),
    WRITE_BYTES_PER_SECOND("written/s", Unit.BYTES, Merge.SUM),
    SOURCE_METADATA_REQUESTS("source requests", Unit.NUMBER, Merge.SUM),
    SOURCE_METADATA_REQUESTS_PER_SECOND("source requests/s", Unit.NUMBER, Merge.SUM),
    SOURCE_BYTES_PER_SECOND("source bytes/s", Unit.BYTES, Merge.SUM),
    SOURCE_METADATA_REQUESTS_IN_FLIGHT("source requests in flight", Unit.NUMBER, Merge.SUM),
    SOURCE_OPENS_PER_SECOND("source opens/s", Unit.NUMBER, Merge.SUM),
    LOOKUP_SECONDS("timed lookup", Unit.SECONDS, Merge.MAX),
    STORAGE_NETWORK_BYTES_PER_SECOND("storage network bytes/s", Unit.BYTES, Merge.SUM),
    FABRIC_BYTES_PER_SECOND("fabric bytes/s", Unit.BYTES, Merge.SUM),
    JOB_CPU_CORES("the job's cores", Unit.NUMBER, Merge.SUM),
    HOST_CPU_CORES("busy cores", Unit.NUMBER, Merge.SUM),
    HOST_CPU_SECONDS_PER_GIGABYTE("CPU s/GB", Unit.NUMBER, Merge.MEAN),
    BEFORE("before", Unit.NUMBER, Merge.MEAN),
    AFTER("after", Unit.NUMBER, Merge.MEAN),
    CHANGE_PERCENT("change", Unit.PERCENT, Merge.MEAN);

    private final String label;
    private final Unit unit;
    private final Merge merge;

    private enum Unit {
        NUMBER,
        PERCENT,
        SECONDS,
        BYTES
    }

    /** How the values of several ranks are combined into one. */
    private enum Merge {
        SUM,
        MEAN,
        MAX
    }

    Metric(String label, Unit unit, Merge merge) {
        this.label = label;
        this.unit = unit;
        this.merge = merge;
    }

    @JsonValue
    public String key() {
        return name().toLowerCase(Locale.ROOT);
    }

    public String label() {
        return label;
    }

    /** Whether the values lie between 0 and 100. */
    boolean isShare() {
        return unit == Unit.PERCENT && this != STARTUP_SHARE_PERCENT && this != CHANGE_PERCENT;
    }

    /** Whether this is a time or a speed. */
    boolean variesByFactors() {
        return isTime() || this == SAMPLES_PER_SECOND || this == OPERATIONS_PER_SECOND;
    }

    boolean isTime() {
        return unit == Unit.SECONDS;
    }

    /** Whether a report with this headline is better when the value is higher. Other headlines are times and waits. */
    boolean isBetterHigher() {
        return this == UTILIZATION_PERCENT || this == OPERATIONS_PER_SECOND;
    }

    public String format(double value) {
        return switch (unit) {
            case NUMBER -> HumanFormat.number(value);
            case PERCENT -> (this == CHANGE_PERCENT && value > 0 ? "+" : "") + HumanFormat.percent(value);
            case SECONDS -> HumanFormat.seconds(value);
            case BYTES -> HumanFormat.decimalSize(value);
        };
    }

    double merge(List<Double> values) {
        DoubleSummaryStatistics all =
                values.stream().mapToDouble(Double::doubleValue).summaryStatistics();
        return switch (merge) {
            case SUM -> all.getSum();
            case MEAN -> all.getAverage();
            case MAX -> all.getMax();
        };
    }

    /** Combines the values of several ranks. Each metric is merged over the maps that have it. */
    public static Map<Metric, Double> merge(Collection<Map<Metric, Double>> parts) {
        Map<Metric, Double> merged = new EnumMap<>(Metric.class);
        collect(parts).forEach((metric, values) -> merged.put(metric, metric.merge(values)));
        return merged;
    }

    /** Lists the values of each metric, from the maps that have it. */
    public static Map<Metric, List<Double>> collect(Collection<Map<Metric, Double>> parts) {
        Map<Metric, List<Double>> all = new EnumMap<>(Metric.class);
        parts.forEach(part -> part.forEach((metric, value) ->
                all.computeIfAbsent(metric, key -> new ArrayList<>()).add(value)));
        return all;
    }
}
