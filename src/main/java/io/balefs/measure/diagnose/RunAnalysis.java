package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What one run shows by itself. It is saved, so that later runs can be read beside it.
 *
 * @param steps on one rank
 * @param figures the means over its ranks
 * @param storagePercent what data and checkpoints cost, with the time that peers wait for the slowest rank
 * @param networkPercent the exposed collectives, less that time
 */
record RunAnalysis(
        RunLabel label,
        boolean firstEpoch,
        long steps,
        Map<Metric, Double> figures,
        List<Rank> ranks,
        @Nullable Double storagePercent,
        @Nullable Double networkPercent,
        @Nullable Integer starvedRank,
        @Nullable JobObservation watched,
        Finding finding,
        List<String> evidence) {
    record Rank(int rank, Map<Metric, Double> figures) {}

    RunAnalysis withLabel(RunLabel more) {
        return new RunAnalysis(
                label.with(more),
                firstEpoch,
                steps,
                figures,
                ranks,
                storagePercent,
                networkPercent,
                starvedRank,
                watched,
                finding,
                evidence);
    }

    boolean wasCold() {
        return label.labelledCold() || (firstEpoch && !label.labelledWarm());
    }

    @Nullable
    Double get(Metric metric) {
        return figures.get(metric);
    }

    /** The time of a step, or failing that of all that was watched; 0 if neither is known. */
    double seconds() {
        return figures.getOrDefault(
                Metric.STEP_SECONDS, watched == null ? 0.0 : watched.figures().getOrDefault(Metric.SECONDS, 0.0));
    }
}
