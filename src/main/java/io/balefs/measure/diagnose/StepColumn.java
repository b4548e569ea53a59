package io.balefs.measure.diagnose;

import io.balefs.sys.ByteStrings;
import io.balefs.util.UserError;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What one column of a step-timer file holds, as guessed from its heading. Headings are written by hand, so many
 * spellings are accepted: "data_wait_ms", "Data Wait (ms)" and "dataTime" all name the data wait.
 *
 * @param phase the phase that the column times; null unless the role is {@link Role#PHASE}
 * @param unitSeconds the length of the heading's unit in seconds, or 0 if the heading names no unit
 * @param timed whether the heading says that the column is a time, by a unit or by a word such as "duration"
 */
record StepColumn(String heading, Role role, @Nullable Phase phase, double unitSeconds, boolean timed) {
    private static final Map<Pattern, Double> UNITS = Map.of(
            Pattern.compile("s|secs?|seconds?"), 1.0,
            Pattern.compile("ms|msecs?|millis|milliseconds?"), 1e-3,
            Pattern.compile("[uµμ]s|usecs?|micros|microseconds?"), 1e-6,
            Pattern.compile("ns|nanos|nanoseconds?"), 1e-9,
            Pattern.compile("mins?|minutes?"), 60.0);

    private static final Map<Pattern, Phase> PHASES = Map.of(
            Pattern.compile(
                            "data(wait(ing)?|load(er|ing)?(wait)?|fetch)?|(io|input|loader)(wait)?|load(ing)?|wait|fetch|(get|next|load|fetch)batch|batch(load|fetch|wait)(ing)?"),
                    Phase.DATA_WAIT,
            Pattern.compile("(gpu)?comput(e|ation)|gpu|(forward|fwd)?(backward|bwd)|forward|fwd"), Phase.COMPUTE,
            Pattern.compile("opt(im(i[sz]er)?)?(step)?"), Phase.OPTIMIZER,
            Pattern.compile(
                            "(exposed)?(comms?|communication|collectives?|allreduce|grad(ient)?sync|nccl|network)(wait|exposed)?"),
                    Phase.COLLECTIVES,
            Pattern.compile("(save)?(checkpoint(ing)?|ckpt)(save|write)?|save"), Phase.CHECKPOINT);

    /** Words that mark a heading as a timer without saying what is timed. */
    private static final Set<String> TIMER_WORDS = Set.of(
            "time",
            "times",
            "duration",
            "latency",
            "t",
            "in",
            "per",
            "train",
            "timer",
            "timers",
            "timing",
            "timings",
            "perf");
    /** A rate such as "samples/s" ends in a unit of time, but is not a timer. */
    private static final Pattern RATE = Pattern.compile("(?i).*(/ ?|per.?)(s|secs?|second)\\W*");
    /** Headings that name a point in time or a running total, not a part of one step. */
    private static final Pattern CLOCK =
            Pattern.compile(".*(stamp|start|end|eta|remaining|cumul|date|clock|uptime|since|epoch).*");

    private static final Pattern STEP_WORD =
            Pattern.compile("(global)?(step|iter|iteration|batch)(id|index|no|number)?");

    enum Role {
        /** The time of the whole step. */
        STEP_TOTAL,
        /**
         * A heading that says only "total" or "time". It is the time of the whole step unless another column is. It may
         * also be a clock that only rises, which {@link StepTimers} detects from the values.
         */
        TOTAL_OR_CLOCK,
        PHASE,
        /** A timer that matches no {@link Phase}. */
        UNKNOWN_TIMER,
        STEP_NUMBER,
        RANK,
        EPOCH,
        LABEL,
        NODES,
        OTHER
    }

    static StepColumn of(String heading) {
        if (RATE.matcher(heading).matches()) {
            return new StepColumn(heading, Role.OTHER, null, 0, false);
        }
        List<String> words = new ArrayList<>(ByteStrings.split(
                heading.replaceAll("(?<=\\p{Ll}{2})(?=\\p{Lu})", " ")
                        .toLowerCase(Locale.ROOT)
                        .replaceAll("[^\\p{L}\\d%]+", " "),
                ' '));
        double unit = 0;
        if (words.size() > 1
                && secondsPerUnit(words.get(0)) > 0
                && STEP_WORD.matcher(words.get(words.size() - 1)).matches()) {
            words.add(words.remove(0)); // as in ms/step
        }
        while (words.size() > 1 && secondsPerUnit(words.get(words.size() - 1)) > 0) {
            unit = secondsPerUnit(words.remove(words.size() - 1));
        }
        boolean timed = words.removeIf(TIMER_WORDS::contains) || unit > 0;
        String joined = String.join("", words);
        String key = joined.replaceFirst("(?<=.)time$", "");
        timed |= !key.equals(joined);
        for (Map.Entry<Pattern, Phase> phase : PHASES.entrySet()) {
            if (phase.getKey().matcher(key).matches() && (timed || !key.equals("gpu"))) {
                return new StepColumn(heading, Role.PHASE, phase.getValue(), unit, timed);
            }
        }
        Role role =
                switch (key) {
                    case "totalstep", "steptotal" -> Role.STEP_TOTAL;
                    case "total" -> Role.TOTAL_OR_CLOCK;
                    case "", "wall", "elapsed" -> timed ? Role.TOTAL_OR_CLOCK : Role.OTHER;
                    case "rank", "globalrank" -> Role.RANK;
                    case "epoch" -> timed ? Role.OTHER : Role.EPOCH;
                    case "label", "run" -> Role.LABEL;
                    case "nodes", "numnodes", "nnodes", "nodecount" -> Role.NODES;
                    default ->
                        STEP_WORD.matcher(key).matches()
                                ? timed ? Role.STEP_TOTAL : Role.STEP_NUMBER
                                : timed && !CLOCK.matcher(key).matches() ? Role.UNKNOWN_TIMER : Role.OTHER;
                };
        return new StepColumn(heading, role, null, unit, timed);
    }

    /** The length of a unit such as "ms" in seconds, or 0 if the word is not a unit of time. */
    static double secondsPerUnit(String word) {
        return UNITS.entrySet().stream()
                .filter(unit -> unit.getKey().matcher(word).matches())
                .mapToDouble(Map.Entry::getValue)
                .findAny()
                .orElse(0);
    }

    /**
     * Interprets a whole header, so that at most one column times the whole step. Two timers for the same phase are an
     * error, except for a forward and a backward pass, which add up to compute. Those two are ignored if another column
     * times compute as a whole.
     */
    static List<StepColumn> ofHeader(List<String> headings) throws UserError {
        List<StepColumn> columns =
                new ArrayList<>(headings.stream().map(StepColumn::of).toList());
        StepColumn stepTime = columns.stream()
                .filter(StepColumn::isStepTime)
                .max(Comparator.comparing((StepColumn column) -> column.role == Role.STEP_TOTAL)
                        .thenComparing(column ->
                                column.heading.toLowerCase(Locale.ROOT).contains("total")))
                .orElse(null);
        boolean hasCompute =
                columns.stream().anyMatch(column -> column.phase == Phase.COMPUTE && !column.isForwardOrBackward());
        columns.replaceAll(column -> (column.role == Role.TOTAL_OR_CLOCK && !column.equals(stepTime))
                        || (hasCompute && column.isForwardOrBackward())
                ? new StepColumn(column.heading, Role.OTHER, null, 0, false)
                : column);
        List<StepColumn> timers = columns.stream().filter(StepColumn::isTimer).toList();
        for (StepColumn one : timers) {
            for (StepColumn other : timers.subList(timers.indexOf(one) + 1, timers.size())) {
                if (one.role == other.role && one.phase == other.phase && !one.isForwardOrBackward()) {
                    throw new UserError("'" + one.heading + "' and '" + other.heading
                            + "' seem to be the same timer; rename or remove one");
                }
            }
        }
        return columns;
    }

    /** Whether a line with these headings could be a header: it has two timers, or a step time and any other column. */
    static boolean haveEnoughTimers(List<String> headings) {
        return headings.stream().map(StepColumn::of).filter(StepColumn::isTimer).count() >= 2
                || (headings.size() > 1
                        && headings.stream().map(StepColumn::of).anyMatch(column -> column.role == Role.STEP_TOTAL));
    }

    boolean isTimer() {
        return isStepTime() || role == Role.PHASE;
    }

    boolean isStepTime() {
        return role == Role.STEP_TOTAL || role == Role.TOTAL_OR_CLOCK;
    }

    private boolean isForwardOrBackward() {
        return phase == Phase.COMPUTE && heading.toLowerCase(Locale.ROOT).matches("(?s).*(ward|wd).*");
    }
}
