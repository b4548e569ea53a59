package io.balefs.measure.report;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.Json;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A run that is being put together. Any thread may add a note. */
public final class RunBuilder {
    public final List<String> verdict = new ArrayList<>();
    public final Map<String, Object> findings = new LinkedHashMap<>();
    public final Map<String, String> subject = new LinkedHashMap<>();
    public final Map<String, String> settings = new LinkedHashMap<>();

    private final String kind;

    @GuardedBy("this")
    private final Set<String> notes = new LinkedHashSet<>();

    private final Map<List<String>, List<Trial>> trials = new LinkedHashMap<>();
    private final List<ReportRow> calculated = new ArrayList<>();
    private boolean simulated;
    private boolean failed;

    public RunBuilder(String kind) {
        this.kind = kind;
    }

    /** Adds a sentence, unless it is there already. */
    public synchronized void note(String sentence) {
        notes.add(sentence);
    }

    /** Marks the whole run as simulated, and says what of it is. */
    public void simulated(String what) {
        simulated = true;
        note(what);
    }

    /** Notes something that makes the command's exit status 1. */
    public void failed(String what) {
        failed = true;
        note(what);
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

    /** The repeats of a case, to add to. Cases are reported in the order in which they were first asked for. */
    public List<Trial> repeats(String name, String state) {
        return trials.computeIfAbsent(List.of(name, state), key -> new ArrayList<>());
    }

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

    public Run finish(Metric headline, Environment environment) {
        return new Run(
                Json.SCHEMA,
                kind,
                simulated,
                verdict,
                findings,
                notes(),
                subject,
                settings,
                environment,
                headline,
                cases());
    }
}
