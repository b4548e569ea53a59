package io.balefs.measure.diagnose;

import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/**
 * The timer cells of one row of a step-timer file.
 *
 * <p>The <i>main timers</i> are those that every step has: the whole step, the data wait and compute. The cells of the
 * other timers may be empty, because not every step runs the optimizer, a collective or a checkpoint.
 */
final class StepRow {
    private final Map<StepColumn, String> filled = new LinkedHashMap<>();
    private final Set<StepColumn> empty = new HashSet<>();

    void add(StepColumn column, String cell) {
        filled.put(column, cell);
    }

    void addEmpty(StepColumn column) {
        empty.add(column);
    }

    Set<StepColumn> emptyColumns() {
        return empty;
    }

    /** The cells that count. A timer of unknown meaning counts only where the step is the sum of its parts. */
    Map<StepColumn, String> timers() {
        Map<StepColumn, String> timers = new LinkedHashMap<>(filled);
        if (isOnlyCheckpoint()) {
            timers.keySet().removeIf(column -> column.phase() != Phase.CHECKPOINT);
        } else if (timesWholeStep()) {
            timers.keySet().removeIf(column -> !column.isTimer());
        }
        return timers;
    }

    /** Whether the row times a checkpoint and no step. It may also have a clock's reading. */
    boolean isOnlyCheckpoint() {
        return has(Phase.CHECKPOINT)
                && filled.keySet().stream()
                        .allMatch(column ->
                                column.phase() == Phase.CHECKPOINT || column.role() == StepColumn.Role.TOTAL_OR_CLOCK);
    }

    /** Whether empty cells leave the length of the step unknown, so that the row is of no use. */
    boolean lacksStepLength() {
        if (timesWholeStep() || isOnlyCheckpoint()) {
            return false;
        }
        return filled.isEmpty()
                || empty.stream().anyMatch(column -> isMain(column) && (!column.isStepTime() || !has(Phase.COMPUTE)));
    }

    static boolean isMain(StepColumn column) {
        return column.isStepTime() || column.phase() == Phase.DATA_WAIT || column.phase() == Phase.COMPUTE;
    }

    private boolean timesWholeStep() {
        return filled.keySet().stream().anyMatch(StepColumn::isStepTime);
    }

    private boolean has(Phase phase) {
        return filled.keySet().stream().anyMatch(column -> column.phase() == phase);
    }
}
