package io.balefs.measure.bench;

import io.balefs.measure.report.Comparison;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.util.HumanFormat;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Recommends a rung. Cold and warm trials are judged separately. The cold verdict comes first, because a dataset that
 * is larger than memory is always cold.
 */
public final class LadderVerdict {
    private static final int HOURS_PER_DAY = 24;

    private final RunBuilder report;
    private final Goal goal;
    private final int gpus;
    private final boolean triedCandidates;
    private final boolean bySamples;

    /**
     * The utilization that the user wants, and what is needed to put a price on a gain.
     *
     * @param gpus how many GPUs run this job; 0 for as many as were measured
     * @param price the price of one GPU for an hour; 0 if not known
     */
    public record Goal(double targetPercent, int gpus, double price) {}

    /**
     * A gain is judged by samples/s if {@code bySamples}, and otherwise by the time taken. It is never judged by
     * utilization, because a GPU that waits in a collective counts as busy.
     */
    LadderVerdict(RunBuilder report, Goal goal, int measuredGpus, boolean triedCandidates, boolean bySamples) {
        this.report = report;
        this.goal = goal;
        this.gpus = goal.gpus > 0 ? goal.gpus : measuredGpus;
        this.triedCandidates = triedCandidates;
        this.bySamples = bySamples;
    }

    void write() {
        report.findings.put("target_percent", goal.targetPercent);
        for (String state : List.of("cold", "warm")) {
            List<ReportRow> rungs = report.cases().stream()
                    .filter(row -> row.state().equals(state))
                    .toList();
            if (!rungs.isEmpty() && rungs.get(0).name().equals(Rung.RAW)) {
                report.verdict.add((state.equals("cold") ? "Cold: " : "Warm: ")
                        + judge(rungs.get(0), rungs.subList(1, rungs.size())));
            }
        }
        if (report.cases().stream().anyMatch(row -> row.values(Metric.SECONDS).size() == 1)) {
            report.verdict.add("One trial gives no interval, so any difference may be noise; add --repeats.");
        }
        report.findings.put(
                "rungs",
                report.cases().stream()
                        .filter(row -> row.state().equals("cold"))
                        .map(LadderVerdict::summary)
                        .toList());
    }

    private static Map<String, Object> summary(ReportRow rung) {
        Map<String, Object> stats = new LinkedHashMap<>(Map.of("name", rung.name()));
        rung.figures().forEach((metric, estimate) -> stats.put(metric.key(), estimate.mean()));
        return stats;
    }

    private String judge(ReportRow raw, List<ReportRow> others) {
        List<ReportRow> faster = others.stream()
                .filter(rung -> gain(raw, rung).sign(Comparison.MIN_CHANGE_PERCENT) > 0)
                .toList();
        List<String> slower = others.stream()
                .filter(rung -> gain(raw, rung).sign(Comparison.MIN_CHANGE_PERCENT) < 0)
                .map(rung -> rung.name() + " (by "
                        + HumanFormat.percent(-gain(raw, rung).mean()) + ")")
                .toList();
        String slowerNote = slower.isEmpty() ? "" : " These are slower than raw: " + String.join(", ", slower) + ".";
        if (faster.isEmpty()) {
            recordFindings(!others.isEmpty() && slower.size() == others.size() ? "slower" : "no gain", Rung.RAW, 0);
            boolean unsure =
                    others.stream().anyMatch(rung -> gain(raw, rung).mean() > 4 * Comparison.MIN_CHANGE_PERCENT);
            return "no gain. "
                    + (reaches(raw)
                            ? "The raw path already gives " + utilization(raw) + "."
                            : unsure
                                    ? "Some rungs look faster, but the trials vary too much to tell; add --repeats."
                                    : "No rung is faster than the raw path"
                                            + (raw.has(Metric.UTILIZATION_PERCENT)
                                                    ? ", which gives " + utilization(raw)
                                                    : "")
                                            + ". " + nextRung())
                    + slowerNote;
        }
        ReportRow best = faster.stream()
                .max(Comparator.comparingDouble(rung -> gain(raw, rung).mean()))
                .orElseThrow();
        Optional<ReportRow> enough = faster.stream().filter(this::reaches).findFirst();
        ReportRow chosen = enough.orElseGet(() -> faster.stream()
                .filter(rung -> gain(rung, best).mean() < Comparison.MIN_CHANGE_PERCENT)
                .findFirst()
                .orElseThrow());
        double speedup = 1 + gain(raw, chosen).mean() / 100;
        double hours = HOURS_PER_DAY * gpus * (1 - 1 / speedup);
        recordFindings("gain", chosen.name(), hours);
        String effect = HumanFormat.number(speedup) + " times as fast as raw";
        String text = !chosen.has(Metric.UTILIZATION_PERCENT) || !raw.has(Metric.UTILIZATION_PERCENT)
                ? chosen.name() + " is the cheapest of the fastest rungs, " + effect + "."
                : (enough.isPresent()
                                ? chosen.name() + " is the cheapest rung that reaches "
                                        + HumanFormat.percent(goal.targetPercent) + ": "
                                : "no rung reaches " + HumanFormat.percent(goal.targetPercent)
                                        + ". The best for its cost is " + chosen.name() + ": ")
                        + utilization(chosen) + " against " + HumanFormat.percent(raw.mean(Metric.UTILIZATION_PERCENT))
                        + ", "
                        + effect + ".";
        return text
                + hoursReturned(hours)
                + (enough.isEmpty() && chosen.has(Metric.UTILIZATION_PERCENT) ? " " + nextRung() : "")
                + slowerNote;
    }

    private Estimate gain(ReportRow base, ReportRow rung) {
        return Estimate.change(speeds(base), speeds(rung));
    }

    private List<Double> speeds(ReportRow rung) {
        return bySamples
                ? rung.values(Metric.SAMPLES_PER_SECOND)
                : rung.values(Metric.SECONDS).stream()
                        .map(seconds -> 1 / seconds)
                        .toList();
    }

    private boolean reaches(ReportRow rung) {
        return rung.has(Metric.UTILIZATION_PERCENT) && rung.mean(Metric.UTILIZATION_PERCENT) >= goal.targetPercent;
    }

    private String utilization(ReportRow rung) {
        return HumanFormat.percent(rung.mean(Metric.UTILIZATION_PERCENT))
                + (rung.gpus().isEmpty() && report.isSimulated() ? " simulated" : "") + " utilization";
    }

    private String hoursReturned(double hours) {
        if (gpus == 0) {
            return " Give --gpus to see the GPU hours that this returns.";
        }
        return " That returns " + HumanFormat.number(hours) + " GPU hours a day on "
                + HumanFormat.count(gpus, "GPU", "GPUs")
                + (goal.price > 0
                        ? ", worth " + HumanFormat.number(hours * goal.price) + " at " + HumanFormat.number(goal.price)
                                + " an hour."
                        : ".");
    }

    private String nextRung() {
        return triedCandidates
                ? "Next, try distributed metadata as a --candidate, unless the loader itself is the limit."
                : "Next, try faster metadata storage as a --candidate, unless the loader itself is the limit.";
    }

    /** Only the first call has an effect, so the findings describe the cold verdict. */
    private void recordFindings(String outcome, String rung, double hours) {
        report.findings.putIfAbsent("outcome", outcome);
        report.findings.putIfAbsent("recommended_rung", rung);
        if (gpus > 0) {
            report.findings.putIfAbsent("gpu_hours_returned_per_day", hours);
            if (goal.price > 0) {
                report.findings.putIfAbsent("money_returned_per_day", hours * goal.price);
            }
        }
    }
}
