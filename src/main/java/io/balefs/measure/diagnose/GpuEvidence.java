package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Interprets the means of each of a job's GPUs. The thresholds are rules of thumb.
 *
 * <p><i>Utilization</i> is the share of time in which any kernel runs. A GPU that waits for a slower rank does so
 * inside a collective's kernel, and so reads fully busy. Only the slow rank's GPU reads idle, which is why the least
 * busy GPU counts here and never the mean. <i>SM activity</i> is the share of the GPU's multiprocessors that have work.
 * A waiting collective occupies few of them, and draws little power.
 *
 * <p>The figures are those of whole GPUs, whichever job runs on them. Where some GPUs are unused, the job does not fill
 * the node, so the busy ones may be another job's.
 */
final class GpuEvidence {
    private static final double BUSY_PERCENT = 85;

    /** A collective alone stays below this SM activity. */
    private static final double MIN_WORKING_SM_PERCENT = 40;

    /** A GPU lags if its SM activity or its power is below this share of the highest. */
    private static final double LAGGING_SHARE = 0.75;

    /** A GPU below this utilization is taken to be no part of the job, unless all of them are. */
    private static final double MIN_USED_PERCENT = 0.5;

    private final List<Map<Metric, Double>> gpus;
    private final boolean hasUnused;

    enum State {
        /** No GPU's utilization is known. */
        UNKNOWN,
        /** At least one GPU is idle for a notable share of the time. */
        IDLE,
        /** All read busy, but SM activity or power suggests that some are waiting in collectives. */
        MAY_BE_WAITING,
        /** All read busy, and there is no SM activity to check that against. */
        READ_BUSY,
        /** All read busy, and have more SM activity than collectives alone give. */
        WORKING,
        /** No GPU is unused, and all have so much SM activity that none can have waited for long. */
        SATURATED
    }

    GpuEvidence(List<Map<Metric, Double>> means) {
        List<Map<Metric, Double>> used = means.stream()
                .filter(gpu -> gpu.getOrDefault(Metric.UTILIZATION_PERCENT, 0.0) >= MIN_USED_PERCENT)
                .toList();
        gpus = used.isEmpty() ? means : used;
        hasUnused = gpus.size() < means.size();
    }

    /** Whether a GPU was left out because it did no work, while others did. */
    boolean hasUnused() {
        return hasUnused;
    }

    /** The utilization of the busiest GPU; 0 if that is not known. */
    double busiestPercent() {
        return Math.max(0, values(Metric.UTILIZATION_PERCENT).getMax());
    }

    int count() {
        return gpus.size();
    }

    /** The lowest mean of a metric among the GPUs, or null if none has it. */
    @Nullable
    Double lowest(Metric metric) {
        DoubleSummaryStatistics values = values(metric);
        return values.getCount() == 0 ? null : values.getMin();
    }

    /** The share of the time in which the least busy GPU ran no kernel; 0 if that is not known. */
    double idlePercent() {
        return 100 - Objects.requireNonNullElse(lowest(Metric.UTILIZATION_PERCENT), 100.0);
    }

    State state() {
        Double utilization = lowest(Metric.UTILIZATION_PERCENT);
        Double activity = lowest(Metric.SM_ACTIVITY_PERCENT);
        if (utilization == null) {
            return State.UNKNOWN;
        }
        if (utilization < BUSY_PERCENT) {
            return State.IDLE;
        }
        if (activity == null) {
            return anyLags(Metric.GPU_POWER_WATTS) ? State.MAY_BE_WAITING : State.READ_BUSY;
        }
        if (activity < MIN_WORKING_SM_PERCENT || anyLags(Metric.SM_ACTIVITY_PERCENT)) {
            return State.MAY_BE_WAITING;
        }
        return activity >= BUSY_PERCENT && !hasUnused ? State.SATURATED : State.WORKING;
    }

    private boolean anyLags(Metric metric) {
        DoubleSummaryStatistics values = values(metric);
        return values.getCount() > 1 && values.getMin() < LAGGING_SHARE * values.getMax();
    }

    private DoubleSummaryStatistics values(Metric metric) {
        return gpus.stream()
                .map(gpu -> gpu.get(metric))
                .filter(Objects::nonNull)
                .mapToDouble(Double::doubleValue)
                .summaryStatistics();
    }
}
