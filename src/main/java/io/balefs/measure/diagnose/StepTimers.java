package io.balefs.measure.diagnose;

import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Adds up the rows of a step-timer file, for each run and rank in it. Whether "1,234" has a decimal comma may show only
 * rows later, so the file is added up both ways, and each way is dropped at the first cell that it cannot read.
 */
final class StepTimers {
    private static final Pattern CELL = Pattern.compile("=?\"?\\+?(.*?)\"?\\h*([\\p{L}]+)?");
    private static final Pattern BLANK = Pattern.compile("(?i)|-|–|n/?a|nan|null|none");
    private static final Pattern FLAG = Pattern.compile("(?i)1|true|false|yes|no");
    private static final double MIN_TIMESTAMP = 1e8;
    private static final int MAX_REMARKS = 10;
    private static final int MAX_GROUPS = 100_000;

    private final List<Way> ways = new ArrayList<>(List.of(new Way('.', ','), new Way(',', '.')));
    private final Set<String> withoutUnit = new TreeSet<>();
    private final Set<String> epochs = new HashSet<>();
    private final Set<String> remarks = new LinkedHashSet<>();
    private boolean anyUnit;
    private @Nullable String withComma;
    private long incomplete;

    /** The ranks of one run. Rank -1 says that the file names none. */
    record Run(RunLabel label, List<StepBreakdown> ranks, boolean firstEpoch) {}

    private record Key(RunLabel label, int rank) {}

    private static final class Sums {
        final Map<Phase, Double> phases = new EnumMap<>(Phase.class);
        final List<Double> stalls = new ArrayList<>();
        long steps;
        double seconds;

        // Of a column that may be a clock.
        boolean rises = true;
        double first;
        double last;

        /** A clock's readings are not added up. Its span covers all steps but the first. */
        double stepSeconds(double inside) {
            double span = (last - first) * (double) steps / (double) (steps - 1);
            return rises
                            && (steps > 2 || (steps == 2 && first > MIN_TIMESTAMP))
                            && span >= 0.9 * inside
                            && (first > MIN_TIMESTAMP || last > 2 * first)
                    ? span
                    : seconds;
        }
    }

    private static final class Way {
        final char point;
        final char group;
        final Pattern number;
        final Map<Key, Sums> sums = new LinkedHashMap<>();

        Way(char point, char group) {
            this.point = point;
            this.group = group;
            number = Pattern.compile("((\\d+|[1-9]\\d{0,2}([" + group + "'’\\h]\\d{3})+)([" + point + "]\\d*)?|["
                    + point + "]\\d+)([eE][-+]?\\d+)?");
        }

        double read(String digits) {
            return number.matcher(digits).matches()
                    ? Double.parseDouble(
                            digits.replaceAll("[" + group + "'’\\h]", "").replace(point, '.'))
                    : Double.NaN;
        }
    }

    private StepTimers() {}

    static List<Run> read(String path, Consumer<String> notes) throws IOException {
        StepTimers timers = new StepTimers();
        try {
            StepFile.read(path, timers::add, notes);
            return timers.finish(notes);
        } catch (IOException e) {
            throw new UserError("cannot read step timers " + path, e);
        }
    }

    private void add(List<Column> columns, List<String> cells, long line) throws UserError {
        RunLabel label = RunLabel.NONE;
        int rank = -1;
        Map<Column, String> timers = new LinkedHashMap<>();
        boolean hasWhole = columns.stream().anyMatch(Column::isWhole);
        for (int i = 0; i < columns.size(); i++) {
            Column column = columns.get(i);
            String cell = i < cells.size() ? cells.get(i) : "";
            boolean blank = BLANK.matcher(cell).matches();
            if (column.phase() == Phase.CHECKPOINT
                    && !column.timed()
                    && FLAG.matcher(cell).matches()) {
                remark("'" + column.heading() + "' in a step file is taken for a flag, not a timer.");
                continue;
            }
            switch (column.role()) {
                case TOTAL, TIME, PHASE -> timers.put(column, blank ? "" : cell);
                case EXTRA -> {
                    remark("'" + column.heading() + "' in a step file is no known phase, so its time counts as other.");
                    if (!hasWhole) {
                        timers.put(column, blank ? "" : cell);
                    }
                }
                case RANK -> rank = whole(column, cell, line);
                case NODES -> label = label.with(new RunLabel(null, null, whole(column, cell, line)));
                case LABEL -> label = label.with(Objects.requireNonNullElse(RunLabel.parse(cell), RunLabel.NONE));
                case EPOCH -> epochs.add(epochs.size() < 2 ? cell.replaceFirst("[.,].*", "") : "more");
                default -> {}
            }
        }
        // Not every step has an optimizer, collectives or a checkpoint, and a checkpoint may have a row to itself.
        boolean savesOnly = timers.entrySet().stream()
                        .allMatch(timer ->
                                timer.getValue().isEmpty() != (timer.getKey().phase() == Phase.CHECKPOINT)
                                        || timer.getKey().role() == Column.Role.TIME)
                && timers.keySet().stream().anyMatch(column -> column.phase() == Phase.CHECKPOINT);
        if (savesOnly) {
            timers.keySet().removeIf(column -> column.phase() != Phase.CHECKPOINT);
        }
        if (timers.isEmpty()
                || timers.entrySet().stream()
                        .anyMatch(timer -> timer.getValue().isEmpty()
                                && (timer.getKey().isWhole()
                                        || timer.getKey().phase() == Phase.DATA_WAIT
                                        || timer.getKey().phase() == Phase.COMPUTE))) {
            incomplete++;
            return;
        }
        for (Way way : List.copyOf(ways)) {
            try {
                add(way, new Key(label, rank), timers, line);
            } catch (UserError e) {
                ways.remove(way);
                if (ways.isEmpty()) {
                    throw e;
                }
            }
        }
    }

    private void remark(String sentence) {
        if (remarks.size() < MAX_REMARKS) {
            remarks.add(sentence);
        }
    }

    private static int whole(Column column, String cell, long line) throws UserError {
        if (!cell.matches("\\d{1,7}([.,]0*)?")) {
            throw new UserError(
                    "line " + line + ": '" + cell + "' under " + column.heading() + " is not a whole number");
        }
        return Integer.parseInt(cell.replaceFirst("[.,].*", ""));
    }

    private void add(Way way, Key key, Map<Column, String> timers, long line) throws UserError {
        if (way.sums.size() > MAX_GROUPS) {
            throw new UserError("it has more than " + HumanFormat.count(MAX_GROUPS) + " ranks and runs");
        }
        Sums sums = way.sums.computeIfAbsent(key, absent -> new Sums());
        double total = -1;
        double parts = 0;
        double stall = 0;
        for (Map.Entry<Column, String> timer : timers.entrySet()) {
            double seconds = timer.getValue().isEmpty() ? 0 : seconds(way, timer.getKey(), timer.getValue(), line);
            Phase phase = timer.getKey().phase();
            if (timer.getKey().isWhole()) {
                total = seconds;
                sums.rises &= timer.getKey().role() == Column.Role.TIME && (sums.steps == 0 || seconds >= sums.last);
                sums.first = sums.steps == 0 ? seconds : sums.first;
                sums.last = seconds;
            } else if (phase == null) {
                parts += seconds;
            } else {
                sums.phases.merge(phase, seconds, Double::sum);
                parts += seconds;
                stall += phase == Phase.DATA_WAIT || phase == Phase.CHECKPOINT ? seconds : 0;
            }
        }
        if (timers.keySet().stream().allMatch(column -> column.phase() == Phase.CHECKPOINT)) {
            sums.stalls.clear();
            return;
        }
        if (total < 0 && !sums.phases.containsKey(Phase.COMPUTE)) {
            throw new UserError(
                    "it times neither the whole step nor its compute, so shares cannot be worked out; add a column such as step_ms");
        }
        sums.seconds += total < 0 ? parts : total;
        if (sums.steps++ < StepBreakdown.MAX_STALLS && way.sums.size() <= 256) {
            sums.stalls.add(stall);
        }
    }

    private double seconds(Way way, Column column, String cell, long line) throws UserError {
        Matcher parts = CELL.matcher(cell);
        String digits = parts.matches() ? parts.group(1) : "";
        double value = way.read(digits);
        double unit = digits.isEmpty() || parts.group(2) == null
                ? column.unitSeconds()
                : Column.unit(parts.group(2).toLowerCase(Locale.ROOT));
        if (!Double.isFinite(value) || (unit == 0 && parts.group(2) != null)) {
            boolean otherWay = Double.isFinite(new Way(/* point= */ way.group, /* group= */ way.point).read(digits))
                    && Double.isNaN(value);
            throw new UserError("line " + line + ": '" + cell + "' under " + column.heading()
                    + (otherWay
                            ? " has another decimal mark than the cells before it"
                            : " is not a time of 0 or more"));
        }
        if (withComma == null && digits.contains(",")) {
            withComma = "line " + line + ": '" + cell + "'";
        }
        anyUnit |= unit > 0;
        if (unit == 0 && value > 0) {
            withoutUnit.add(column.heading());
        }
        return value * (unit == 0 ? 1 : unit);
    }

    private List<Run> finish(Consumer<String> notes) throws UserError {
        if (ways.size() > 1 && withComma != null) {
            throw new UserError(
                    withComma
                            + " could have a decimal comma or a thousands separator, and no other cell settles it; write it with a decimal point");
        }
        if (ways.get(0).sums.isEmpty()) {
            throw new UserError("it has no rows with all their timers");
        }
        if (anyUnit && !withoutUnit.isEmpty()) {
            throw new UserError("'" + withoutUnit.iterator().next()
                    + "' names no unit, though other timers do; add _ms or _s to its name");
        }
        remarks.forEach(notes);
        if (!anyUnit) {
            notes.accept(
                    "A step file names no unit, so its times are taken as seconds. The shares do not depend on that.");
        }
        if (incomplete > 0) {
            notes.accept("Rows of a step file that lack a timer are left out: " + HumanFormat.count(incomplete) + ".");
        }
        boolean firstEpoch = epochs.equals(Set.of("0")) || epochs.equals(Set.of("1"));
        Map<RunLabel, List<StepBreakdown>> runs = new LinkedHashMap<>();
        for (Map.Entry<Key, Sums> group : ways.get(0).sums.entrySet()) {
            RunLabel label = group.getKey().label;
            runs.computeIfAbsent(label, key -> new ArrayList<>())
                    .add(split(group.getKey().rank, group.getValue(), notes));
        }
        return runs.entrySet().stream()
                .map(run -> new Run(run.getKey(), run.getValue(), firstEpoch))
                .toList();
    }

    private static StepBreakdown split(int rank, Sums sums, Consumer<String> notes) throws UserError {
        double inside =
                sums.phases.values().stream().mapToDouble(Double::doubleValue).sum();
        double saving = sums.phases.getOrDefault(Phase.CHECKPOINT, 0.0);
        double timed = sums.stepSeconds(inside - saving);
        if (timed == 0) {
            throw new UserError("its steps take no time");
        }
        // Many loops stop the step's timer before they save.
        boolean savesOutside = inside > 1.02 * timed && inside - saving <= 1.02 * timed;
        double seconds = timed + (savesOutside ? saving : 0);
        Map<Phase, Double> percent = new EnumMap<>(Phase.class);
        for (Map.Entry<Phase, Double> phase : sums.phases.entrySet()) {
            if (phase.getValue() > 1.02 * seconds) {
                throw new UserError(
                        "its " + phase.getKey().figure.label()
                                + " adds up to more than its steps; the step's timer must cover it, and the units must be right");
            }
            percent.put(phase.getKey(), Math.min(100, 100 * phase.getValue() / seconds));
        }
        if (savesOutside) {
            notes.accept("A step file's checkpoints lie outside its step timer, and are added to it.");
        } else if (inside > 1.05 * seconds) {
            notes.accept("A step file's phases add up to more than its steps, so some of them overlap.");
        }
        return new StepBreakdown(
                rank, sums.steps, seconds, percent, 0, sums.stalls.size() == sums.steps ? sums.stalls : List.of());
    }
}
