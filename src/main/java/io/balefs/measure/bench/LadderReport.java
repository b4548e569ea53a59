package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.report.Illustrations;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Writes a ladder's conclusions into its report. The findings follow the cold trials, because a dataset that is larger
 * than memory is always cold.
 */
final class LadderReport {
    private static final String COLD =
            "A rung is one way of reading the dataset. Cold means a first epoch, or any epoch of a dataset that is too large for the node's caches.";
    private static final String WARM =
            "Warm means a later epoch, with whatever the first one left in the node's caches.";

    private final RunBuilder report;
    private final LadderPlan plan;
    private final Map<String, Rung> rungs = new LinkedHashMap<>();
    private final Savings savings;
    private final RungChoice cold;

    /** Null if the command failed in every warm trial on the raw path. */
    private final @Nullable RungChoice warm;

    LadderReport(RunBuilder report, LadderPlan plan, List<Rung> ladder, Savings savings) {
        this.report = report;
        this.plan = plan;
        this.savings = savings;
        ladder.forEach(rung -> rungs.put(rung.name(), rung));
        cold = RungChoice.among(report.cases(), "cold", plan.goal().targetPercent());
        warm = report.repeats(Rung.RAW, "warm").isEmpty()
                ? null
                : RungChoice.among(report.cases(), "warm", plan.goal().targetPercent());
    }

    void write() {
        Optional<ReportRow> chosen = cold.chosen();
        report.findings.put("target_percent", cold.targetPercent());
        report.findings.put("outcome", chosen.isPresent() ? "gain" : cold.allAreSlower() ? "slower" : "no gain");
        report.findings.put("recommended_rung", chosen.map(ReportRow::name).orElse(Rung.RAW));
        report.summary = new LadderSummary(report, plan, rungs, savings, cold, warm).choose();
        report.findings.put("rungs", rowsOf(cold).map(LadderReport::means).toList());
        report.targetPercent = cold.targetPercent();
        rowsOf(cold).forEach(row -> report.terms.put(row.name(), rungOf(row).explanation()));
        report.plot(Rung.RAW, Tone.NEUTRAL, cold.raw());
        chosen.or(cold::fastest)
                .ifPresent(row -> report.plot(row.name(), cold.overRaw(row).tone(), row));
        describe("Cold", COLD, cold);
        if (warm != null) {
            describe("Warm", WARM, warm);
        }
    }

    private static Stream<ReportRow> rowsOf(RungChoice choice) {
        return Stream.concat(Stream.of(choice.raw()), choice.rungs().stream());
    }

    private Rung rungOf(ReportRow row) {
        return requireNonNull(rungs.get(row.name()));
    }

    private static Map<String, Object> means(ReportRow rung) {
        Map<String, Object> stats = new LinkedHashMap<>(Map.of("name", rung.name()));
        rung.figures().forEach((metric, estimate) -> stats.put(metric.key(), estimate.mean()));
        return stats;
    }

    /** Adds a line of the verdict, and a chart of all the rungs. */
    private void describe(String state, String caption, RungChoice choice) {
        List<String> slower = choice.rungs().stream()
                .filter(rung -> choice.overRaw(rung).isSlower())
                .map(rung -> " " + rung.name() + " is " + choice.overRaw(rung).against(Rung.RAW) + ".")
                .toList();
        report.verdict.add(state + ": " + judge(choice)
                + choice.chosen().map(rung -> startup(choice.raw(), rung)).orElse("") + String.join("", slower));
        Metric metric = rowsOf(choice).allMatch(row -> row.has(Metric.UTILIZATION_PERCENT))
                ? Metric.UTILIZATION_PERCENT
                : Metric.STEADY_SECONDS;
        List<Illustrations.Bar> bars = new ArrayList<>(List.of(
                new Illustrations.Bar(Rung.RAW, Tone.NEUTRAL, choice.raw().get(metric), "")));
        for (ReportRow rung : choice.rungs()) {
            Speedup speedup = choice.overRaw(rung);
            bars.add(new Illustrations.Bar(rung.name(), speedup.tone(), rung.get(metric), speedup.brief()));
        }
        String title =
                state + ": " + (metric == Metric.UTILIZATION_PERCENT ? "GPU utilization" : "time without start-up")
                        + " on each rung";
        report.barCharts.add(new Illustrations.BarChart(title, caption, metric, bars));
    }

    /** Speeds leave start-up out, and a rung can change that too. */
    private static String startup(ReportRow raw, ReportRow rung) {
        return raw.has(Metric.STARTUP_SECONDS) && rung.has(Metric.STARTUP_SECONDS)
                ? " Start-up, which is left out, takes " + HumanFormat.seconds(raw.mean(Metric.STARTUP_SECONDS))
                        + " on raw and " + HumanFormat.seconds(rung.mean(Metric.STARTUP_SECONDS)) + " on " + rung.name()
                        + "."
                : "";
    }

    private String judge(RungChoice choice) {
        String target = HumanFormat.number(choice.targetPercent()) + " %";
        ReportRow chosen = choice.chosen().orElse(null);
        if (chosen == null) {
            if (choice.rungs().isEmpty() || report.isInDoubt()) {
                return "the trials do not show whether a rung is faster.";
            }
            if (choice.isEnough(choice.raw())) {
                return "no gain. The raw path already reaches " + target + ".";
            }
            return choice.isSettled()
                    ? "no gain. No rung is faster than the raw path. " + nextStep()
                    : "the trials vary too much to tell whether a rung is faster.";
        }
        String speed = ", and is " + choice.overRaw(chosen).against(Rung.RAW) + ".";
        if (!chosen.has(Metric.UTILIZATION_PERCENT)) {
            return chosen.name() + " is the cheapest of the fastest rungs" + speed;
        }
        return choice.isEnough(chosen)
                ? chosen.name() + " is the cheapest rung that reaches " + target + speed
                : "no rung reaches " + target + ". " + chosen.name() + " is the best for its cost" + speed + " "
                        + nextStep();
    }

    private String nextStep() {
        return "Next, try " + (plan.candidates().isEmpty() ? "faster metadata storage" : "distributed metadata")
                + " as a --candidate, unless the loader itself is the limit.";
    }
}
