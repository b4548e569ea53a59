package io.balefs.measure.sizing;

import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Illustrations;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The results of sizing, each with its formula, followed by the checks and the assumptions. */
public final class SizingReport {
    private final List<Line> lines = new ArrayList<>();
    private final List<Check> checks = new ArrayList<>();
    private final Set<String> assumptions = new LinkedHashSet<>();
    private String advice = "";
    private boolean leavesOutDataset;
    private @Nullable String filesystem;

    /** One result. {@code key} is its JSON key, and the unit in the key decides how the value is printed. */
    record Line(String key, String name, double value, String formula) {
        String formattedValue() {
            return key.endsWith("_percent")
                    ? HumanFormat.percent(value)
                    : key.endsWith("bytes_per_second") || key.endsWith("bytes_per_second_per_gpu")
                            ? HumanFormat.decimalSize(value) + "/s"
                            : key.contains("bytes") ? HumanFormat.decimalSize(value) : HumanFormat.number(value);
        }
    }

    /**
     * A check of the proposed storage. A binding check that fails makes the command fail; any other is only a rule of
     * thumb. The components are JSON keys.
     */
    record Check(String name, boolean passed, boolean binding, String message) {}

    /** Returns {@code value}, for use in the next formula. */
    double add(String key, String name, double value, String formula) {
        lines.add(new Line(key, name, value, formula));
        return value;
    }

    void check(String name, boolean passed, boolean binding, String message) {
        checks.add(new Check(name, passed, binding, message));
    }

    void assume(String sentence) {
        assumptions.add(sentence);
    }

    void noteDatasetLeftOut() {
        leavesOutDataset = true;
        assume("The hot tier leaves out the dataset; give --dataset-size.");
    }

    void advise(String kind, String sentence) {
        filesystem = kind;
        advice = sentence;
    }

    public boolean hasProblem() {
        return checks.stream().anyMatch(check -> check.binding && !check.passed);
    }

    /** The results as a report, whose findings hold every result and formula under its JSON key. */
    public RunBuilder toReport() {
        RunBuilder report = new RunBuilder("size");
        Map<String, String> formulas = new LinkedHashMap<>();
        for (Line line : lines) {
            boolean whole =
                    Math.abs(line.value - Math.rint(line.value)) <= 1e-12 * line.value && line.value < Long.MAX_VALUE;
            report.findings.put(line.key, whole ? (Object) Math.round(line.value) : (Object) line.value);
            formulas.put(line.key, line.formula);
            report.calculations.add(new Illustrations.Calculation(line.name, line.formattedValue(), line.formula));
        }
        if (filesystem != null) {
            report.findings.put("filesystem", filesystem);
            report.findings.put("advice", advice);
            report.verdict.add(advice);
        }
        report.findings.put("checks", checks);
        report.findings.put("formulas", formulas);
        report.findings.put("assumptions", assumptions);
        checks.forEach(check ->
                report.verdict.add((check.passed ? "OK: " : check.binding ? "Problem: " : "Note: ") + check.message));
        assumptions.forEach(report::note);
        report.summary = summarize();
        chart(
                report,
                "Bandwidth that the jobs need, in bytes a second",
                Metric.READ_BYTES_PER_SECOND,
                "read_bytes_per_second",
                "burst_write_bytes_per_second",
                "load_bytes_per_second");
        chart(
                report,
                "Metadata operations a second, without and with a pack",
                Metric.OPERATIONS_PER_SECOND,
                "metadata_operations_per_second",
                "packed_metadata_operations_per_second");
        chart(
                report,
                "Capacity",
                Metric.READ_BYTES_PER_SECOND,
                "hot_tier_bytes",
                "raw_capacity_bytes",
                "object_storage_bytes",
                "node_cache_bytes");
        return report;
    }

    private Optional<Line> line(String key) {
        return lines.stream().filter(line -> line.key.equals(key)).findFirst();
    }

    private Summary summarize() {
        long hosts = Math.round(line("storage_hosts").orElseThrow().value);
        String storage = line("usable_capacity_percent").isEmpty()
                ? HumanFormat.count(hosts, "NFS server", "NFS servers")
                : "a parallel filesystem with " + HumanFormat.count(hosts, "storage host", "storage hosts");
        String needs = line("peak_bytes_per_second")
                        .map(peak -> "The jobs need " + peak.formattedValue() + " at their peak")
                        .orElse("No rate was given, so bandwidth played no part")
                + line("hot_tier_bytes")
                        .map(hot -> ", and " + hot.formattedValue() + " of fast storage"
                                + (leavesOutDataset ? " besides the dataset" : ""))
                        .orElse("")
                + ".";
        String problems = checks.stream()
                .filter(check -> !check.passed)
                .map(check -> " " + check.message)
                .collect(Collectors.joining());
        return new Summary(
                hasProblem() ? Tone.BAD : Tone.NEUTRAL,
                hasProblem()
                        ? "Change the plan: the storage that you describe fails a check."
                        : line("usable_capacity_percent").isEmpty() && hosts > 1
                                ? "One NFS server is not enough: plan for " + storage + ", or allow the peak more time."
                                : "nfs".equals(filesystem)
                                                && line("usable_capacity_percent")
                                                        .isPresent()
                                        ? "Plain NFS will do. If you want more, plan for " + storage + "."
                                        : "either".equals(filesystem)
                                                ? "Try NFS first. If it is too slow, plan for " + storage + "."
                                                : "Plan for " + storage + ".",
                needs + problems,
                "Low. Nothing was measured: the figures follow from rules of thumb, so try a candidate before you buy.",
                List.of("balefs bench ladder DATASET --candidate NAME=COPY"));
    }

    /** Adds a chart of those of the results that there are. {@code unit} is a metric that is printed as they are. */
    private void chart(RunBuilder report, String title, Metric unit, String... keys) {
        List<Illustrations.Bar> bars = Stream.of(keys)
                .flatMap(key -> line(key).stream())
                .map(line -> new Illustrations.Bar(line.name.strip(), Tone.NEUTRAL, Estimate.exactly(line.value), ""))
                .toList();
        if (!bars.isEmpty()) {
            report.barCharts.add(new Illustrations.BarChart(title, "", unit, bars));
        }
    }
}
