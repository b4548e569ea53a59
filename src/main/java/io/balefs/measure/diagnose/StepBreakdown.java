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
 * @param stalls the seconds that each step lost to data and checkpoints; empty if there are too many
 */
record StepBreakdown(
        int rank, long steps, double seconds, Map<Phase, Double> percent, double hiddenPercent, List<Double> stalls) {
    static final int MAX_STALLS = 2000;

    double of(Phase phase) {
        return percent.getOrDefault(phase, 0.0);
    }

    /** The data wait that cost something. */
    double starvedPercent() {
        return Math.max(0, of(Phase.DATA_WAIT) - hiddenPercent);
    }

    double stallPercent() {
        return starvedPercent() + of(Phase.CHECKPOINT);
    }

    StepBreakdown asRank(int number) {
        return new StepBreakdown(number, steps, seconds, percent, hiddenPercent, stalls);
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
                sameStalls && of(Phase.CHECKPOINT) == all.getOrDefault(Phase.CHECKPOINT, 0.0) ? stalls : List.of());
    }

    /** With the time that no phase accounts for, if it is known what computing took. */
    Map<Metric, Double> figures() {
        Map<Metric, Double> figures = new EnumMap<>(Metric.class);
        percent.forEach((phase, share) -> figures.put(phase.figure, share));
        if (percent.containsKey(Phase.COMPUTE)) {
            figures.put(
                    Metric.IDLE_PERCENT,
                    Math.max(
                            0,
                            100
                                    - percent.values().stream()
                                            .mapToDouble(Double::doubleValue)
                                            .sum()));
        }
        figures.put(Metric.STEP_SECONDS, seconds / steps);
        return figures;
    }

    /** Each phase's mean over the ranks that recorded it. */
    static Map<Phase, Double> mean(List<StepBreakdown> ranks) {
        Map<Phase, Double> means = new EnumMap<>(Phase.class);
        for (Phase phase : Phase.values()) {
            ranks.stream()
                    .filter(rank -> rank.percent.containsKey(phase))
                    .mapToDouble(rank -> rank.of(phase))
                    .average()
                    .ifPresent(mean -> means.put(phase, mean));
        }
        return means;
    }
}
