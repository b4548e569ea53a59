package io.balefs.measure.report;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * Knows which figures of a saved result meant something else when the result was saved. A result's {@code method} is
 * raised whenever a rung or a figure changes its meaning.
 */
final class MethodChanges {
    /** The method of a result that names none. */
    static final int FIRST = 1;

    static final int CURRENT = 2;

    private static final Map<String, String> FIRST_RUNGS = Map.of(
            "packed", "a mount that still asked the source about every file",
            "metadata-cache", "a mount with a pack, which is now called packed");

    private MethodChanges() {}

    /** A clause for each difference between this result's method and the current one that bears on its figures. */
    static List<String> of(Run run) {
        List<String> changes = new ArrayList<>();
        if (run.method() > FIRST) {
            return changes;
        }
        run.cases().stream()
                .map(ReportRow::name)
                .distinct()
                .filter(FIRST_RUNGS::containsKey)
                .forEach(rung -> changes.add("the rung " + rung + " meant " + FIRST_RUNGS.get(rung)));
        boolean usedBuiltInLoader = run.settings().containsKey("loader");
        if (usedBuiltInLoader
                && run.cases().stream().anyMatch(row -> !row.gpus().isEmpty())) {
            changes.add("utilization was NVML's figure, with its lag, and not the timed kernel's share");
        }
        if (usedBuiltInLoader && !"1".equals(run.settings().get("accelerators"))) {
            changes.add("accelerators did not wait for each other after a step");
        }
        if (run.settings().containsKey("command")) {
            changes.add("utilization and samples/s included the command's start-up");
        }
        return changes;
    }
}
