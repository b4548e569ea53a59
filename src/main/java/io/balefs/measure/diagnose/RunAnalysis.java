package io.balefs.measure.diagnose;

import com.fasterxml.jackson.annotation.JsonInclude;
import io.balefs.measure.report.Metric;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What one run shows by itself. It is saved in the report, so that a later diagnosis can compare other runs with it.
 *
 * @param firstEpoch whether the run's step timers cover only the first epoch
 * @param steps the number of steps on one rank; 0 if the run was only watched
 * @param figures the mean of each metric over the ranks
 * @param storagePercent the share of the step that data and checkpoints cost, including the time that other ranks wait
 *     for the slowest; null if neither was recorded
 * @param networkPercent the share of the exposed collectives, less that wait for the slowest rank; null if collectives
 *     were not recorded
 * @param starvedRank the rank that waits for data much longer than the best rank, if there is one
 * @param deviceEvents what the run's traces show of its devices; null, and not saved, if it has no trace
 * @param evidence sentences that support the finding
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
        @JsonInclude(JsonInclude.Include.NON_NULL) @Nullable DeviceCoverage deviceEvents,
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
                deviceEvents,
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

    /** The mean time of a step. For a run without steps, the time for which it was watched. 0 if neither is known. */
    double seconds() {
        return figures.getOrDefault(
                Metric.STEP_SECONDS, watched == null ? 0.0 : watched.figures().getOrDefault(Metric.SECONDS, 0.0));
    }
}
