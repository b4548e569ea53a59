package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.report.Illustrations;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Speedup;
import io.balefs.measure.report.Summary;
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
 * Writes a ladder's conclusions into its report. The recommendation follows the cold trials, because a dataset that is
 * larger than memory is always cold.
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
        report.summary = chosen.map(this::recommend).orElseGet(this::recommendNoChange);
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

    private Summary recommend(ReportRow chosen) {
        String shortfall = chosen.has(Metric.UTILIZATION_PERCENT) && !cold.isEnough(chosen)
                ? " That is still below the target of " + HumanFormat.number(cold.targetPercent()) + " %."
                : "";
        boolean isClear = cold.overRaw(chosen).isSettled();
        return new Summary(
                isClear ? Tone.GOOD : Tone.UNSURE,
                rungOf(chosen).advice(),
                "With this setup, called " + chosen.name() + ", " + effect(cold, chosen) + "." + shortfall + " "
                        + savings.write(cold, chosen, report),
                isClear && !cold.isSettled()
                        ? "Medium. The gain is clear after " + cold.trials()
                                + " trials of each case, but more trials could change its size or the choice of rung. "
                                + Summary.RANGES
                        : Summary.confidenceOf(cold.trials(), isClear),
                rungOf(chosen).commands(plan));
    }

    /** The speed of a rung, and its utilization beside raw's. */
    private String effect(RungChoice choice, ReportRow rung) {
        String speed = "the job runs " + choice.overRaw(rung).against("on the raw path");
        return !rung.has(Metric.UTILIZATION_PERCENT) || !choice.raw().has(Metric.UTILIZATION_PERCENT)
                ? speed
                : utilizationName() + " goes from "
                        + HumanFormat.percent(choice.raw().mean(Metric.UTILIZATION_PERCENT)) + " to "
                        + HumanFormat.percent(rung.mean(Metric.UTILIZATION_PERCENT)) + ", and " + speed;
    }

    private String utilizationName() {
        return cold.raw().gpus().isEmpty() && report.isSimulated() ? "simulated GPU utilization" : "GPU utilization";
    }

    private Summary recommendNoChange() {
        savings.writeNone(report);
        String confidence = Summary.confidenceOf(cold.trials(), cold.isSettled());
        String coldReason = (cold.raw().has(Metric.UTILIZATION_PERCENT)
                        ? "Without balefs, " + utilizationName() + " is "
                                + cold.raw().format(Metric.UTILIZATION_PERCENT) + ". "
                        : "")
                + cold.fastest()
                        .map(best -> "In a first epoch the best other setup, called " + best.name() + ", is "
                                + cold.overRaw(best).against("the raw path") + ".")
                        .orElse("The command failed on every other setup.");
        Rung raw = rungOf(cold.raw());
        ReportRow warmChoice = warm == null ? null : warm.chosen().orElse(null);
        if (warm != null && warmChoice != null && cold.isSettled()) {
            return new Summary(
                    Tone.NEUTRAL,
                    "Change only jobs that read the dataset several times: a first epoch gains nothing.",
                    coldReason + " In a later epoch with the setup called " + warmChoice.name() + ", "
                            + effect(warm, warmChoice) + ", provided that the dataset fits in the node's caches.",
                    Summary.confidenceOf(cold.trials(), warm.isSettled()),
                    rungOf(warmChoice).commands(plan));
        }
        if (!cold.isSettled() && !cold.isEnough(cold.raw()) && !cold.allAreSlower()) {
            return new Summary(
                    Tone.UNSURE,
                    "Measure for longer before you change anything: no gain is clear yet.",
                    coldReason,
                    confidence,
                    List.of(longerLadder()));
        }
        return new Summary(
                cold.allAreSlower() ? Tone.BAD : Tone.NEUTRAL,
                raw.advice()
                        + (cold.allAreSlower()
                                ? " Every other setup is slower."
                                : cold.isEnough(cold.raw())
                                        ? " The storage keeps the GPUs busy."
                                        : " No other setup is faster."),
                coldReason,
                confidence,
                raw.commands(plan));
    }

    private String longerLadder() {
        List<String> words = new ArrayList<>(List.of("bench", "ladder", "--max-time", "1h"));
        words.addAll(plan.mountChoices().flags());
        plan.candidates().forEach((name, path) -> words.addAll(List.of("--candidate", name + "=" + path)));
        words.addAll(plan.command().isEmpty() ? plan.workload().flags() : List.of());
        words.addAll(plan.paths());
        words.addAll(plan.command().isEmpty() ? List.of() : List.of("--"));
        words.addAll(plan.command());
        return Summary.command(words);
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
            return "no gain. "
                    + (choice.isEnough(choice.raw())
                            ? "The raw path already reaches " + target + "."
                            : choice.isSettled()
                                    ? "No rung is faster than the raw path. " + nextStep()
                                    : "The trials vary too much to tell whether a rung is faster.");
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
