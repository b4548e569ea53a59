package io.balefs.measure.report;

import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * Compares two saved reports case by case, for {@code balefs bench compare}. Reports of different kinds are refused.
 * Differences in settings or machines only produce a warning.
 */
public final class Comparison {
    /** A smaller change is reported as no change, however significant it is statistically. */
    public static final double MIN_CHANGE_PERCENT = 3;

    private Comparison() {}

    public static RunBuilder of(Run before, Run after) throws UserError {
        if (!before.kind().equals(after.kind())) {
            throw new UserError(
                    "these runs are not comparable: one is of " + before.kind() + " and the other of " + after.kind());
        }
        RunBuilder report = new RunBuilder("bench compare");
        if (before.simulated() || after.simulated()) {
            report.simulated("Some of these figures are simulated.");
        }
        List<String> differences = new ArrayList<>();
        if (before.simulated() != after.simulated()) {
            differences.add("only one is simulated");
        }
        addDifferences(before.settings(), after.settings(), differences);
        addDifferences(before.environment().conditions(), after.environment().conditions(), differences);
        Map<String, ReportRow> later = new LinkedHashMap<>();
        after.cases().forEach(row -> later.put(row.title(), row));
        for (ReportRow first : before.cases()) {
            ReportRow second = later.remove(first.title());
            if (second == null) {
                report.note(first.title() + " is only in the first run.");
            } else {
                compare(first, second, before.headline(), report);
            }
        }
        later.keySet().forEach(title -> report.note(title + " is only in the second run."));
        if (report.verdict.isEmpty()) {
            throw new UserError("these runs are not comparable: they have no measurement in common");
        }
        if (!differences.isEmpty()) {
            report.verdict.add(0, "Warning: these runs are not comparable: " + String.join("; ", differences) + ".");
        }
        report.findings.put("comparable", differences.isEmpty());
        return report;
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

    private static void compare(ReportRow first, ReportRow second, Metric headline, RunBuilder report) {
        first.trials().forEach((metric, before) -> {
            List<Double> after = second.values(metric);
            if (before.isEmpty() || after.isEmpty() || Estimate.of(before).mean() <= 0) {
                return;
            }
            Estimate change = Estimate.change(before, after);
            report.add(ReportRow.calculated(
                    first.title() + ": " + metric.key(),
                    Map.of(
                            Metric.BEFORE,
                            Estimate.of(before),
                            Metric.AFTER,
                            Estimate.of(after),
                            Metric.CHANGE_PERCENT,
                            change)));
            if (change.low() == null) {
                report.note("A run with one repeat gives no interval, so its differences may be noise.");
            }
            if (metric == headline) {
                int gain = change.sign(MIN_CHANGE_PERCENT) * (metric == Metric.SECONDS ? -1 : 1);
                report.verdict.add(first.title() + ": " + (gain > 0 ? "faster" : gain < 0 ? "slower" : "no gain") + "; "
                        + metric.label() + " went from "
                        + metric.format(Estimate.of(before).mean()) + " to "
                        + metric.format(Estimate.of(after).mean()) + ", a change of "
                        + change.format(Metric.CHANGE_PERCENT) + ".");
            }
        });
    }
}
