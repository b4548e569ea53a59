package io.balefs.measure.report;

import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Compares two saved reports case by case, for {@code balefs bench compare}. Reports of different kinds are refused.
 * Differences in settings, machines or method only produce a warning.
 */
public final class Comparison {

    private final Run before;
    private final Run after;
    private final Metric headline;
    private final RunBuilder report = new RunBuilder("bench compare");
    private final List<Change> changes = new ArrayList<>();

    /** How the headline figure of one case has changed. */
    private record Change(ReportRow first, ReportRow second, Estimate percent, Tone tone) {
        /** The colour of the change. It is amber if the runs are not comparable, or one trial gives no interval. */
        Tone colour(boolean comparable) {
            return comparable && percent.hasInterval() ? tone : Tone.UNSURE;
        }
    }

    private Comparison(Run before, Run after) {
        this.before = before;
        this.after = after;
        // A user's job can keep NVML's utilization high while it waits, so only its time is believed.
        boolean isTimedJob =
                Stream.of(before, after).allMatch(run -> run.settings().containsKey("command"));
        boolean hasSteadyState = Stream.of(before, after)
                .allMatch(run -> run.cases().stream().anyMatch(row -> row.has(Metric.STEADY_SECONDS)));
        headline = !isTimedJob ? before.headline() : hasSteadyState ? Metric.STEADY_SECONDS : Metric.SECONDS;
    }

    public static RunBuilder of(Run before, Run after) throws UserError {
        if (!before.kind().equals(after.kind())) {
            throw new UserError(
                    "these runs are not comparable: one is of " + before.kind() + " and the other of " + after.kind());
        }
        return new Comparison(before, after).write();
    }

    private RunBuilder write() throws UserError {
        if (before.simulated() || after.simulated()) {
            report.simulated("Some of these figures are simulated.");
        }
        Map<String, ReportRow> later = new LinkedHashMap<>();
        after.cases().forEach(row -> later.put(row.title(), row));
        for (ReportRow first : before.cases()) {
            ReportRow second = later.remove(first.title());
            if (second == null) {
                report.note(first.title() + " is only in the first run.");
            } else {
                first.trials().keySet().forEach(metric -> compare(first, second, metric));
            }
        }
        later.keySet().forEach(title -> report.note(title + " is only in the second run."));
        if (changes.isEmpty()) {
            throw new UserError("these runs are not comparable: they have no measurement in common");
        }
        boolean comparable = warn();
        report.findings.put("comparable", comparable);
        changes.forEach(change ->
                report.verdict.add(change.first.title() + ": " + word(change.tone) + "; " + describe(change) + "."));
        Change main = Collections.max(
                changes,
                Comparator.comparing((Change change) -> change.tone == Tone.BAD)
                        .thenComparing(change -> change.tone == Tone.GOOD)
                        .thenComparingDouble(change -> Math.abs(change.percent.mean())));
        report.summary = summarize(main, comparable);
        illustrate(main, comparable);
        return report;
    }

    private void compare(ReportRow first, ReportRow second, Metric metric) {
        List<Double> earlier = first.values(metric);
        List<Double> later = second.values(metric);
        if (earlier.isEmpty() || later.isEmpty() || Estimate.of(metric, earlier).mean() <= 0) {
            return;
        }
        Estimate percent = Estimate.change(metric, earlier, later);
        report.add(ReportRow.calculated(
                first.title() + ": " + metric.key(),
                Map.of(
                        Metric.BEFORE, Estimate.of(metric, earlier),
                        Metric.AFTER, Estimate.of(metric, later),
                        Metric.CHANGE_PERCENT, percent)));
        if (metric == headline) {
            Estimate gain = percent.map(change -> metric.isBetterHigher() ? change : -change);
            int sign = gain.sign(Speedup.MIN_CHANGE_PERCENT);
            boolean settled = gain.settles(Speedup.MIN_CHANGE_PERCENT, Speedup.MIN_CHANGE_PERCENT);
            Tone tone = sign > 0 ? Tone.GOOD : sign < 0 ? Tone.BAD : settled ? Tone.NEUTRAL : Tone.UNSURE;
            changes.add(new Change(first, second, percent, tone));
        }
    }

    /** Adds the warnings to the verdict, and returns whether the runs are comparable. */
    private boolean warn() {
        List<String> differences = new ArrayList<>();
        if (before.simulated() != after.simulated()) {
            differences.add("only one is simulated");
        }
        if (before.failed() || after.failed()) {
            differences.add("something failed in the " + (before.failed() ? "first" : "second") + " run");
        }
        if (!Objects.equals(before.subject().get("command"), after.subject().get("command"))) {
            differences.add("they watched different commands");
        }
        addDifferences(before.settings(), after.settings(), differences);
        addDifferences(before.environment().conditions(), after.environment().conditions(), differences);
        Run older = before.method() <= after.method() ? before : after;
        String outdated = String.join("; ", MethodChanges.of(older));
        boolean sameMethod = before.method() == after.method();
        if (!outdated.isEmpty() && !sameMethod) {
            differences.add("an older balefs saved the " + (before.method() < after.method() ? "first" : "second")
                    + " run, in which " + outdated);
        }
        if (!differences.isEmpty()) {
            report.verdict.add("Warning: these runs are not comparable: " + String.join("; ", differences) + ".");
        }
        if (!outdated.isEmpty() && sameMethod) {
            report.verdict.add("Warning: an older balefs saved both runs, in which " + outdated + ".");
        }
        return differences.isEmpty();
    }

    private static void addDifferences(
            Map<String, String> before, Map<String, String> after, List<String> differences) {
        Set<String> names = new LinkedHashSet<>(before.keySet());
        names.addAll(after.keySet());
        for (String name : names) {
            if (!Objects.equals(before.get(name), after.get(name))) {
                differences.add(name + " was " + before.getOrDefault(name, "not set") + " and is "
                        + after.getOrDefault(name, "not set"));
            }
        }
    }

    private static String word(Tone tone) {
        return switch (tone) {
            case GOOD -> "faster";
            case BAD -> "slower";
            case NEUTRAL -> "no gain";
            case UNSURE -> "no clear difference";
        };
    }

    private String describe(Change change) {
        return headline.label() + " went from " + headline.format(change.first.mean(headline)) + " to "
                + headline.format(change.second.mean(headline)) + ", a change of "
                + change.percent.format(Metric.CHANGE_PERCENT::format);
    }

    private Summary summarize(Change main, boolean comparable) {
        int trials = Math.min(
                main.first.values(headline).size(), main.second.values(headline).size());
        String reason = "For " + main.first.title() + ", " + describe(main) + ".";
        String confidence = Summary.confidenceOf(trials, main.tone != Tone.UNSURE);
        List<String> measureAgain = List.of(
                switch (after.kind()) {
                    case "demo" -> "balefs demo";
                    case "diagnose" -> "balefs diagnose -- COMMAND";
                    default ->
                        "balefs " + after.kind() + " --repeats " + Summary.moreRepeats(trials)
                                + " SAME_ARGUMENTS_AS_BEFORE";
                });
        if (!comparable) {
            return new Summary(
                    Tone.UNSURE,
                    "Measure both setups again under the same conditions before you choose one.",
                    reason,
                    "Low. The runs differ in more than their storage, as the warning says.",
                    measureAgain);
        }
        boolean mixed = main.tone == Tone.BAD && changes.stream().anyMatch(change -> change.tone == Tone.GOOD);
        String recommendation =
                switch (main.colour(true)) {
                    case GOOD -> "Keep the second setup: it is faster.";
                    case BAD ->
                        mixed
                                ? "Choose by the case that is most like your job: the second setup is slower in some cases and faster in others."
                                : "Keep the first setup: the second is slower.";
                    case NEUTRAL -> "Keep whichever setup costs less: neither is faster.";
                    case UNSURE -> "Run more trials before you choose: these runs do not settle which setup is faster.";
                };
        boolean unsure = main.colour(true) == Tone.UNSURE;
        return new Summary(
                unsure || mixed ? Tone.UNSURE : main.tone,
                recommendation,
                reason,
                confidence,
                unsure ? measureAgain : List.of("balefs diagnose -- COMMAND"));
    }

    private void illustrate(Change main, boolean comparable) {
        report.plot("before: " + main.first.title(), Tone.NEUTRAL, main.first);
        report.plot("after: " + main.first.title(), main.colour(comparable), main.second);
        List<Illustrations.Bar> bars = new ArrayList<>();
        for (Change change : changes) {
            String title = change.first.title();
            bars.add(new Illustrations.Bar(
                    title + ", before", Tone.NEUTRAL, Estimate.of(headline, change.first.values(headline)), ""));
            bars.add(new Illustrations.Bar(
                    title + ", after",
                    change.colour(comparable),
                    Estimate.of(headline, change.second.values(headline)),
                    word(change.tone)));
        }
        report.barCharts.add(new Illustrations.BarChart("Before and after: " + headline.label(), "", headline, bars));
    }
}
