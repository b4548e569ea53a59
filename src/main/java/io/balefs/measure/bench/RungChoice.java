package io.balefs.measure.bench;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.Speedup;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Chooses a rung from the cold trials of a ladder, or from the warm ones. A gain is judged by speed, and never by
 * utilization, because a GPU that waits in a collective counts as busy.
 *
 * @param rungs the rungs other than raw, from the cheapest to the most costly
 */
record RungChoice(ReportRow raw, List<ReportRow> rungs, double targetPercent) {
    /** A gain is known well enough once the top of its interval is at most this many times the bottom. */
    private static final double MAX_INTERVAL_FACTOR = 1.25;

    /** A utilization that is known to within this many points needs no more trials, even if it lies at the target. */
    static final double UTILIZATION_TOLERANCE = 2;

    /** The first of the cases in this state must be raw. */
    static RungChoice among(List<ReportRow> cases, String state, double targetPercent) {
        List<ReportRow> rows =
                cases.stream().filter(row -> row.state().equals(state)).toList();
        return new RungChoice(rows.get(0), rows.subList(1, rows.size()), targetPercent);
    }

    Speedup overRaw(ReportRow rung) {
        return speedup(raw, rung);
    }

    /** The job does the same work on every rung, so its speed follows from the time of its steady state. */
    private static Speedup speedup(ReportRow from, ReportRow to) {
        return new Speedup(Estimate.ratio(from.values(Metric.STEADY_SECONDS), to.values(Metric.STEADY_SECONDS)));
    }

    /** Empty only if the command failed on every rung but raw. */
    Optional<ReportRow> fastest() {
        return fastestOf(rungs);
    }

    private Optional<ReportRow> fastestOf(List<ReportRow> some) {
        return some.stream()
                .max(Comparator.comparingDouble(rung -> overRaw(rung).ratio().mean()));
    }

    /**
     * The cheapest rung that is faster than raw and is enough, or else the cheapest of the fastest. Empty if none is
     * faster.
     */
    Optional<ReportRow> chosen() {
        List<ReportRow> faster =
                rungs.stream().filter(rung -> overRaw(rung).isFaster()).toList();
        return fastestOf(faster)
                .flatMap(best -> faster.stream()
                        .filter(this::isEnough)
                        .findFirst()
                        .or(() -> faster.stream()
                                .filter(rung -> speedup(rung, best).percent().mean() < Speedup.MIN_CHANGE_PERCENT)
                                .findFirst()));
    }

    /**
     * Whether a rung reaches the target. If another rung is faster by more than the idle time would allow, the GPUs
     * were spinning while they waited, and the utilization is not believed.
     */
    boolean isEnough(ReportRow rung) {
        double mostGain = 100 / targetPercent * (1 + Speedup.MIN_CHANGE_PERCENT / 100);
        return rung.has(Metric.UTILIZATION_PERCENT)
                && rung.mean(Metric.UTILIZATION_PERCENT) >= targetPercent
                && rungs.stream().allMatch(other -> speedup(rung, other).ratio().least() <= mostGain);
    }

    boolean allAreSlower() {
        return !rungs.isEmpty() && rungs.stream().allMatch(rung -> overRaw(rung).isSlower());
    }

    /** Whether more trials are unlikely to change the choice, or the size of its gain by much. */
    boolean isSettled() {
        ReportRow chosen = chosen().orElse(null);
        if (chosen == null) {
            return rungs.stream().allMatch(rung -> overRaw(rung).isSettled());
        }
        Speedup gain = overRaw(chosen);
        List<ReportRow> cheaper = rungs.subList(0, rungs.indexOf(chosen));
        List<ReportRow> dearer = rungs.subList(cheaper.size() + 1, rungs.size());
        return gain.isSettled()
                && gain.ratio().most() <= MAX_INTERVAL_FACTOR * gain.ratio().least()
                && settlesTarget(chosen)
                && cheaper.stream()
                        .allMatch(rung ->
                                settlesTarget(rung) && speedup(rung, chosen).isSettled())
                && (isEnough(chosen)
                        || dearer.stream()
                                .allMatch(rung -> speedup(chosen, rung).isSettled()));
    }

    private boolean settlesTarget(ReportRow rung) {
        return !rung.has(Metric.UTILIZATION_PERCENT)
                || rung.get(Metric.UTILIZATION_PERCENT).settles(targetPercent, UTILIZATION_TOLERANCE);
    }

    /** The number of trials of the case that has the fewest. */
    int trials() {
        return Stream.concat(Stream.of(raw), chosen().map(Stream::of).orElseGet(rungs::stream))
                .mapToInt(row -> row.values(Metric.SECONDS).size())
                .min()
                .orElseThrow();
    }
}
