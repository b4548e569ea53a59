package io.balefs.measure.sizing;

import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The results of sizing, each with its formula, followed by the checks and the assumptions. */
public final class SizingReport {
    private final List<Line> lines = new ArrayList<>();
    private final List<Check> checks = new ArrayList<>();
    private final Set<String> assumptions = new LinkedHashSet<>();
    private String advice = "";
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

    void advise(String kind, String sentence) {
        filesystem = kind;
        advice = sentence;
    }

    public boolean hasProblem() {
        return checks.stream().anyMatch(check -> check.binding && !check.passed);
    }

    public Map<String, Object> toJson() {
        Map<String, Object> json = new LinkedHashMap<>(Map.of("schema", Json.SCHEMA));
        Map<String, String> formulas = new LinkedHashMap<>();
        for (Line line : lines) {
            boolean whole =
                    Math.abs(line.value - Math.rint(line.value)) <= 1e-12 * line.value && line.value < Long.MAX_VALUE;
            json.put(line.key, whole ? (Object) Math.round(line.value) : (Object) line.value);
            formulas.put(line.key, line.formula);
        }
        if (filesystem != null) {
            json.put("filesystem", filesystem);
            json.put("advice", advice);
        }
        json.put("checks", checks);
        json.put("formulas", formulas);
        json.put("assumptions", assumptions);
        return json;
    }

    public List<String> toText() {
        List<String> text = new ArrayList<>(advice.isEmpty() ? List.of() : List.of(advice, ""));
        int width = lines.stream().mapToInt(line -> line.name.length()).max().orElse(1);
        lines.forEach(line -> text.add(line.name
                + " ".repeat(width - line.name.length())
                + String.format(Locale.ROOT, "  %10s  = %s", line.formattedValue(), line.formula)));
        if (!checks.isEmpty()) {
            text.add("");
            checks.forEach(check ->
                    text.add((check.passed ? "ok       " : check.binding ? "PROBLEM  " : "note     ") + check.message));
        }
        text.add("");
        assumptions.forEach(assumption -> text.add("- " + assumption));
        return text;
    }
}
