package io.balefs.measure.diagnose;

import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * The sums of the rows that a step-timer file has for one rank in one run.
 *
 * <p>A main timer (see {@link StepRow}) that is empty in every row was not recorded. One that is empty in only some
 * rows makes those rows incomplete, and they are left out.
 */
final class RankTotals {
    private static final double MIN_UNIX_TIME_SECONDS = 1e8;

    private final boolean keepsStalls;
    private final Set<StepColumn> filledMainTimers = new HashSet<>();

    /** The columns that are empty in a row that has been counted. */
    private final Set<StepColumn> emptyColumns = new HashSet<>();

    private final Map<Phase, Double> phaseSeconds = new EnumMap<>(Phase.class);
    private final List<Double> stallSeconds = new ArrayList<>();
    private long incompleteRows;
    private long steps;
    private double seconds;

    // These follow the step-time column, to detect one that holds a clock's readings instead of durations.
    private boolean mayBeClock = true;
    private double firstSeconds;
    private double lastSeconds;

    /** {@code keepsStalls} says whether to remember what each single step lost to data and checkpoints. */
    RankTotals(boolean keepsStalls) {
        this.keepsStalls = keepsStalls;
    }

    /** Adds a row, whose {@link StepRow#timers} have the given values in seconds. */
    void add(StepRow row, Map<StepColumn, Double> timers) throws UserError {
        if (row.isOnlyCheckpoint()) {
            timers.values().forEach(saving -> phaseSeconds.merge(Phase.CHECKPOINT, saving, Double::sum));
            stallSeconds.clear();
            return;
        }
        if (!Collections.disjoint(row.emptyColumns(), filledMainTimers)) {
            incompleteRows++;
            return;
        }
        timers.keySet().stream().filter(StepRow::isMain).forEach(filledMainTimers::add);
        if (!Collections.disjoint(emptyColumns, filledMainTimers)) {
            leaveOutEarlierRows();
        }
        emptyColumns.addAll(row.emptyColumns());
        addStep(timers);
    }

    private void leaveOutEarlierRows() {
        incompleteRows += steps;
        emptyColumns.clear();
        phaseSeconds.clear();
        stallSeconds.clear();
        steps = 0;
        seconds = 0;
        mayBeClock = true;
    }

    private void addStep(Map<StepColumn, Double> timers) throws UserError {
        Double total = null;
        double parts = 0;
        double stall = 0;
        for (Map.Entry<StepColumn, Double> timer : timers.entrySet()) {
            double value = timer.getValue();
            Phase phase = timer.getKey().phase();
            if (timer.getKey().isStepTime()) {
                total = value;
                mayBeClock &=
                        timer.getKey().role() == StepColumn.Role.TOTAL_OR_CLOCK && (steps == 0 || value >= lastSeconds);
                firstSeconds = steps == 0 ? value : firstSeconds;
                lastSeconds = value;
            } else if (phase == null) {
                parts += value;
            } else {
                phaseSeconds.merge(phase, value, Double::sum);
                parts += value;
                stall += phase == Phase.DATA_WAIT || phase == Phase.CHECKPOINT ? value : 0;
            }
        }
        if (total == null && !phaseSeconds.containsKey(Phase.COMPUTE)) {
            throw new UserError(
                    "it times neither the whole step nor its compute, so shares cannot be worked out; add a column such as step_ms");
        }
        seconds += total == null ? parts : total;
        if (steps++ < StepBreakdown.MAX_STEPS_WITH_STALLS && keepsStalls) {
            stallSeconds.add(stall);
        }
    }

    long incompleteRows() {
        return incompleteRows;
    }

    /**
     * The total time of the steps. If the step-time column is a clock, its readings must not be added up. The time from
     * the first reading to the last covers all steps but the first, and is scaled up to include that step. A single
     * reading of a clock times nothing, so the step is then the sum of its phases.
     *
     * @param phaseTotal the time of the phases inside the steps
     */
    private double stepSeconds(double phaseTotal) throws UserError {
        boolean isUnixTime = mayBeClock && firstSeconds > MIN_UNIX_TIME_SECONDS;
        if (isUnixTime && lastSeconds == firstSeconds) {
            if (!phaseSeconds.containsKey(Phase.COMPUTE)) {
                throw new UserError(
                        "its clock has only one reading, which does not time a step; add a column such as step_ms");
            }
            return phaseTotal;
        }
        double span = (lastSeconds - firstSeconds) * (double) steps / (double) (steps - 1);
        boolean isElapsedTime = mayBeClock && steps > 2 && span >= 0.9 * phaseTotal && lastSeconds > 2 * firstSeconds;
        return isUnixTime || isElapsedTime ? span : seconds;
    }

    StepBreakdown breakdown(int rank, Consumer<String> notes) throws UserError {
        double phaseTotal =
                phaseSeconds.values().stream().mapToDouble(Double::doubleValue).sum();
        double saving = phaseSeconds.getOrDefault(Phase.CHECKPOINT, 0.0);
        double timed = stepSeconds(phaseTotal - saving);
        if (timed == 0) {
            throw new UserError("its steps take no time");
        }
        // Many training loops stop the step's timer before they save a checkpoint.
        boolean savesOutside = phaseTotal > 1.02 * timed && phaseTotal - saving <= 1.02 * timed;
        double total = timed + (savesOutside ? saving : 0);
        Map<Phase, Double> percent = new EnumMap<>(Phase.class);
        for (Map.Entry<Phase, Double> phase : phaseSeconds.entrySet()) {
            if (phase.getValue() > 1.02 * total) {
                throw new UserError(
                        "its " + phase.getKey().metric.label()
                                + " adds up to more than its steps; the step's timer must cover it, and the units must be right");
            }
            percent.put(phase.getKey(), Math.min(100, 100 * phase.getValue() / total));
        }
        if (savesOutside) {
            notes.accept("A step file's checkpoints lie outside its step timer, and are added to it.");
        } else if (phaseTotal > 1.05 * total) {
            notes.accept("A step file's phases add up to more than its steps, so some of them overlap.");
        }
        return new StepBreakdown(
                rank, steps, total, percent, 0, stallSeconds.size() == steps ? stallSeconds : List.of());
    }
}
