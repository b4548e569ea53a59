package io.balefs.measure.bench;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Writes the conclusions of {@code bench load} into its report.
 *
 * @param directory where the model is
 * @param startup the whole time that a replica may take to start, if the user has one
 */
record LoadReport(
        RunBuilder report, String directory, @Nullable Duration startup) {
    private static final int BUDGET_PERCENT = 20;

    /**
     * Adds the result of one number of loaders, which has a row for each method. The first call decides the summary.
     */
    void addLoaders(String loaders, List<ReportRow> methods) {
        List<ReportRow> byTime = methods.stream()
                .sorted(Comparator.comparingDouble(row -> row.mean(Metric.SECONDS)))
                .toList();
        ReportRow best = byTime.get(0);
        if (report.verdict.isEmpty()) {
            report.findings.put("load_seconds", best.mean(Metric.SECONDS));
            if (startup != null) {
                report.findings.put("within_budget", !isOverBudget(best));
            }
            report.summary = summarize(loaders, byTime);
            illustrate(byTime);
        }
        report.verdict.add("With " + loaders + ", " + best.name() + " is fastest: "
                + HumanFormat.seconds(best.mean(Metric.SECONDS)) + "."
                + (startup == null
                        ? ""
                        : " That is " + HumanFormat.percent(best.mean(Metric.STARTUP_SHARE_PERCENT))
                                + " of a start-up of " + HumanFormat.seconds(startup.toNanos() / 1e9) + ", "
                                + (isOverBudget(best) ? "over" : "within") + " the budget of " + BUDGET_PERCENT
                                + " %."));
    }

    private Summary summarize(String loaders, List<ReportRow> byTime) {
        ReportRow best = byTime.get(0);
        Optional<Speedup> lead = byTime.stream()
                .skip(1)
                .findFirst()
                .map(next -> new Speedup(Estimate.ratio(next.values(Metric.SECONDS), best.values(Metric.SECONDS))));
        boolean methodIsSettled = lead.map(Speedup::isSettled)
                .orElseGet(() -> best.get(Metric.SECONDS).hasNarrowInterval());
        boolean settled = toneOf(best) != Tone.UNSURE && (isOverBudget(best) || methodIsSettled);
        return new Summary(
                settled ? toneOf(best) : Tone.UNSURE,
                isOverBudget(best)
                        ? "Keep the model on each node's local disk, or get more read bandwidth: loading takes too long."
                        : "Load the model this way: " + best.name() + ".",
                "With " + loaders + ", " + best.name() + " takes " + best.format(Metric.SECONDS)
                        + lead.map(speedup -> ", and is "
                                        + speedup.against(byTime.get(1).name()))
                                .orElse("") + "."
                        + (startup == null
                                ? ""
                                : " Loading is " + best.format(Metric.STARTUP_SHARE_PERCENT)
                                        + " of the start-up, against a budget of " + BUDGET_PERCENT + " %."),
                Summary.confidenceOf(best.values(Metric.SECONDS).size(), settled),
                List.of(
                        isOverBudget(best)
                                ? Summary.command("run", directory, "--", "COMMAND")
                                : "balefs size --serving --replicas N --model-size SIZE"));
    }

    private void illustrate(List<ReportRow> byTime) {
        ReportRow slowest = byTime.get(byTime.size() - 1);
        if (byTime.size() > 1) {
            report.plot(slowest.name(), Tone.NEUTRAL, slowest);
        }
        report.plot(byTime.get(0).name(), report.summary.tone(), byTime.get(0));
        report.chart("Time to load the model", Metric.SECONDS, report.cases(), this::toneOf);
    }

    private boolean isOverBudget(ReportRow row) {
        return startup != null && row.mean(Metric.STARTUP_SHARE_PERCENT) > BUDGET_PERCENT;
    }

    private Tone toneOf(ReportRow row) {
        if (startup == null) {
            return Tone.NEUTRAL;
        }
        return !row.get(Metric.STARTUP_SHARE_PERCENT).settles(BUDGET_PERCENT, 1)
                ? Tone.UNSURE
                : isOverBudget(row) ? Tone.BAD : Tone.GOOD;
    }
}
