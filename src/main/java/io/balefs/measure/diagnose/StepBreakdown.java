package io.balefs.measure.diagnose;

import io.balefs.measure.report.Metric;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * How one rank spent its steps.
 *
 * @param percent of the steps' time; a phase that was not recorded is absent
 * @param hiddenPercent the part of the data wait during which the GPU still had work, where that is most of it
 * @param stallSeconds the seconds that each step lost to data and checkpoints; empty if there are too many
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

    /** The data wait that cost something. */
    double starvedPercent() {
        return Math.max(0, percentOf(Phase.DATA_WAIT) - hiddenPercent);
    }

    double stallPercent() {
        return starvedPercent() + percentOf(Phase.CHECKPOINT);
    }

    StepBreakdown withRank(int number) {
        return new StepBreakdown(number, steps, seconds, percent, hiddenPercent, stallSeconds);
    }

    /** Takes what it lacks from another record of the same run. */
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

    /** With the time that no phase accounts for, if it is known what computing took. */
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
