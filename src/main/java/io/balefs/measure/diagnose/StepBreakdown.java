package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * How one rank spent its steps.
 *
 * @param rank the rank's number, or {@link #UNKNOWN_RANK}
 * @param seconds the total time of all the steps
 * @param percent each phase's share of that time; a phase that was not recorded is absent
 * @param hiddenPercent the share of that time in which the rank waited for data while its GPU still had work; 0 unless
 *     this is most of the data wait
 * @param stallSeconds the time that each step lost to data and checkpoints; empty if that is not known for every step,
 *     as when there are more than {@link #MAX_STEPS_WITH_STALLS}
 */
record StepBreakdown(
        int rank,
        long steps,
        double seconds,
        Map<Phase, Double> percent,
        double hiddenPercent,
        List<Double> stallSeconds) {
    /** The rank of a breakdown whose file names none. */
    static final int UNKNOWN_RANK = -1;

    static final int MAX_STEPS_WITH_STALLS = 2000;

    boolean namesRank() {
        return rank > UNKNOWN_RANK;
    }

    double percentOf(Phase phase) {
        return percent.getOrDefault(phase, 0.0);
    }

    /** The data wait that delayed the step, which excludes the hidden part. */
    double starvedPercent() {
        return Math.max(0, percentOf(Phase.DATA_WAIT) - hiddenPercent);
    }

    double stallPercent() {
        return starvedPercent() + percentOf(Phase.CHECKPOINT);
    }

    StepBreakdown withRank(int number) {
        return new StepBreakdown(number, steps, seconds, percent, hiddenPercent, stallSeconds);
    }

    /**
     * Adds the phases that this breakdown lacks, from another source for the same run. The stalls of single steps are
     * dropped if that adds data wait or checkpoint time, because they would be incomplete.
     */
    StepBreakdown completedBy(Map<Phase, Double> other) {
        Map<Phase, Double> all = new EnumMap<>(Phase.class);
        all.putAll(other);
        all.putAll(percent);
        boolean sameStalls = all.get(Phase.DATA_WAIT) == null || percent.containsKey(Phase.DATA_WAIT);
        return new StepBreakdown(
                rank,
                steps,
                seconds,
                all,
                hiddenPercent,
                sameStalls && percentOf(Phase.CHECKPOINT) == all.getOrDefault(Phase.CHECKPOINT, 0.0)
                        ? stallSeconds
                        : List.of());
    }

    /**
     * The phases as metrics, with the time of a step. If compute was recorded, the time that no phase accounts for is
     * given as idle.
     */
    Map<Metric, Double> metrics() {
        Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
        percent.forEach((phase, share) -> metrics.put(phase.metric, share));
        if (percent.containsKey(Phase.COMPUTE)) {
            metrics.put(
                    Metric.IDLE_PERCENT,
                    Math.max(
                            0,
                            100
                                    - percent.values().stream()
                                            .mapToDouble(Double::doubleValue)
                                            .sum()));
        }
        metrics.put(Metric.STEP_SECONDS, seconds / steps);
        return metrics;
    }

    /** Each phase's mean over the ranks that recorded it. */
    static Map<Phase, Double> meanPercent(List<StepBreakdown> ranks) {
        Map<Phase, Double> means = new EnumMap<>(Phase.class);
        for (Phase phase : Phase.values()) {
            ranks.stream()
                    .filter(rank -> rank.percent.containsKey(phase))
                    .mapToDouble(rank -> rank.percentOf(phase))
                    .average()
                    .ifPresent(mean -> means.put(phase, mean));
        }
        return means;
    }
}
