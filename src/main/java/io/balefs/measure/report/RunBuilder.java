package io.balefs.measure.report;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Json;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * A report that is being put together. Any thread may add a note. Everything else belongs to the thread that runs the
 * command.
 */
public final class RunBuilder {
    public final List<String> verdict = new ArrayList<>();
    public final Map<String, Object> findings = new LinkedHashMap<>();
    public final Map<String, String> subject = new LinkedHashMap<>();
    public final Map<String, String> settings = new LinkedHashMap<>();

    /** Every command sets this before {@link #finish}. */
    public Summary summary = Summary.NONE;

    // These become the report's illustrations.
    private final List<Illustrations.Line> lines = new ArrayList<>();
    public final List<Illustrations.BarChart> barCharts = new ArrayList<>();
    public final List<Illustrations.Calculation> calculations = new ArrayList<>();
    public final Map<String, String> terms = new LinkedHashMap<>();
    public @Nullable Double targetPercent;

    private final String kind;

    @GuardedBy("this")
    private final Set<String> notes = new LinkedHashSet<>();

    private final Map<List<String>, List<Trial>> trials = new LinkedHashMap<>();
    private final List<ReportRow> calculated = new ArrayList<>();
    private boolean simulated;
    private boolean failed;
    private String doubt = "";

    public RunBuilder(String kind) {
        this.kind = kind;
    }

    /** Adds a sentence, unless it is there already. */
    public synchronized void note(String sentence) {
        notes.add(sentence);
    }

    /** Marks the whole report as simulated, with a note that says which part is. */
    public void simulated(String what) {
        simulated = true;
        note(what);
    }

    /**
     * Notes something that undermines the verdict. The summary then gives the first such sentence as its low
     * confidence.
     */
    public void doubt(String sentence) {
        doubt = doubt.isEmpty() ? sentence : doubt;
        note(sentence);
    }

    /** The first sentence that was given to {@link #doubt}, or empty. */
    public String firstDoubt() {
        return doubt;
    }

    public boolean isInDoubt() {
        return !doubt.isEmpty();
    }

    /** Notes something that makes the command's exit status 1, and puts the verdict in doubt. */
    public void failed(String what) {
        failed = true;
        doubt(what);
    }

    public boolean isSimulated() {
        return simulated;
    }

    public boolean hasFailed() {
        return failed;
    }

    public synchronized List<String> notes() {
        return List.copyOf(notes);
    }

    /**
     * The list of a case's trials, to which the caller adds. Cases are reported in the order in which they were first
     * asked for.
     */
    public List<Trial> repeats(String name, String state) {
        return trials.computeIfAbsent(List.of(name, state), key -> new ArrayList<>());
    }

    /** Adds a finished row. Such rows follow the cases made by {@link #repeats}. */
    public void add(ReportRow row) {
        calculated.add(row);
    }

    public List<ReportRow> cases() {
        List<ReportRow> cases = new ArrayList<>();
        trials.forEach((key, repeats) -> {
            if (!repeats.isEmpty()) {
                cases.add(ReportRow.of(key.get(0), key.get(1), repeats));
            }
        });
        cases.addAll(calculated);
        return cases;
    }

    /**
     * Adds a line for a case to the charts over time, if the case has a timeline. The line is the trial of median
     * length, or the last trial if the row comes from elsewhere.
     */
    public void plot(String name, Tone tone, ReportRow row) {
        if (row.timeline().isEmpty()) {
            return;
        }
        List<Double> seconds = row.values(Metric.SECONDS);
        List<Trial> own = trials.getOrDefault(List.of(row.name(), row.state()), List.of());
        lines.add(own.stream()
                .sorted(Comparator.comparingDouble(trial -> trial.get(Metric.SECONDS)))
                .skip(own.size() / 2)
                .findFirst()
                .map(median -> new Illustrations.Line(name, tone, median.get(Metric.SECONDS), median.timeline()))
                .orElse(new Illustrations.Line(name, tone, seconds.get(seconds.size() - 1), row.timeline())));
    }

    /** Adds a chart with a bar for each of these cases that has the metric. */
    public void chart(String title, Metric metric, List<ReportRow> rows, Function<ReportRow, Tone> tone) {
        List<Illustrations.Bar> bars = rows.stream()
                .filter(row -> row.has(metric))
                .map(row -> new Illustrations.Bar(row.title(), tone.apply(row), row.get(metric), ""))
                .toList();
        if (!bars.isEmpty()) {
            barCharts.add(new Illustrations.BarChart(title, "", metric, bars));
        }
    }

    public Run finish(Metric headline, Environment environment) {
        Summary qualified = isInDoubt() ? summary.doubted(doubt) : summary;
        return new Run(
                Json.SCHEMA,
                kind,
                MethodChanges.CURRENT,
                simulated,
                failed,
                simulated ? qualified.simulated() : qualified,
                verdict,
                findings,
                notes(),
                subject,
                settings,
                environment,
                headline,
                cases(),
                new Illustrations(lines, targetPercent, barCharts, calculations, terms));
    }
}
