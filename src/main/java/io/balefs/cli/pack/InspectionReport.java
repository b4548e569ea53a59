package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.pack.Findings;
import io.balefs.pack.inspect.Inspection;
import io.balefs.pack.inspect.Inspection.Problem;
import io.balefs.util.Json;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * What {@code verify} and {@code unpack} report. The components are the keys of the JSON output.
 *
 * @param examples the first few paths of each kind that was counted
 */
public record InspectionReport(
        int schema,
        String pack,
        long entries,
        long added,
        long removed,
        long changed,
        long damaged,
        long notPacked,
        long failed,
        boolean standsAlone,
        Map<String, List<String>> examples) {
    /** Runs an inspection while showing its progress under a label, and reports what it found. */
    static InspectionReport run(String label, Inspection inspection) throws IOException {
        ProgressDisplay display = new ProgressDisplay(
                label, () -> ProgressDisplay.Reading.ofFiles(inspection.done(), inspection.total()));
        try (display) {
            inspection.run();
        }
        Findings<Problem> found = inspection.findings();
        Map<String, List<String>> examples = new LinkedHashMap<>();
        found.groups().forEach(group -> examples.put(group.kind().name().toLowerCase(Locale.ROOT), group.examples()));
        return new InspectionReport(
                Json.SCHEMA,
                inspection.pack(),
                inspection.total(),
                found.count(Problem.ADDED),
                found.count(Problem.REMOVED),
                found.count(Problem.CHANGED),
                found.count(Problem.DAMAGED),
                found.count(Problem.NOT_PACKED),
                found.count(Problem.FAILED),
                inspection.standsAlone(),
                examples);
    }

    void print(boolean json, Inspection inspection, String summary) throws IOException {
        if (json) {
            Console.json(this);
        } else {
            inspection
                    .findings()
                    .groups()
                    .forEach(group -> FindingsPrinter.print(group.kind().description(), group));
            Console.result(summary);
        }
    }
}
