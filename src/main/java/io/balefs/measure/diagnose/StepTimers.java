package io.balefs.measure.diagnose;

import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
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
 * Adds up the rows of a step-timer file, which is a table of times that a training loop writes, for each run and rank
 * in the file.
 *
 * <p>A cell such as "1,234" may have a decimal comma or a thousands separator, and the cell that settles the question
 * may come many rows later. The file is therefore added up in both number styles at once, and a style is dropped at the
 * first cell that it cannot parse.
 */
final class StepTimers {
    private static final Pattern CELL = Pattern.compile("=?\"?\\+?(.*?)\"?\\h*([\\p{L}]+)?");
    private static final Pattern BLANK = Pattern.compile("(?i)|-|–|n/?a|nan|null|none");
    private static final Pattern FLAG = Pattern.compile("(?i)1|true|false|yes|no");
    private static final int MAX_REMARKS = 10;
    /** A group is the rows of one rank in one run. */
    private static final int MAX_GROUPS = 100_000;

    private static final int MAX_GROUPS_WITH_STALLS = 256;

    private final List<NumberStyle> styles =
            new ArrayList<>(List.of(new NumberStyle('.', ','), new NumberStyle(',', '.')));
    private final Set<String> headingsWithoutUnit = new TreeSet<>();
    private final Set<String> epochs = new HashSet<>();
    private final Set<String> remarks = new LinkedHashSet<>();
    private final Set<StepColumn> filledColumns = new HashSet<>();
    private final Set<StepColumn> emptyColumns = new LinkedHashSet<>();
    private boolean anyUnit;
    private @Nullable String firstCellWithComma;
    private long incompleteRows;

    /**
     * The ranks of one run. {@code firstEpoch} says that the file has an epoch column whose values are all 0 or all 1.
     */
    record TimedRun(RunLabel label, List<StepBreakdown> ranks, boolean firstEpoch) {}

    private record RunAndRank(RunLabel label, int rank) {}

    /** One way of writing numbers, with the totals that the file gives when it is read that way. */
    private static final class NumberStyle {
        final char decimalMark;
        final char thousandsMark;
        final Pattern number;
        final Map<RunAndRank, RankTotals> totals = new LinkedHashMap<>();

        NumberStyle(char decimalMark, char thousandsMark) {
            this.decimalMark = decimalMark;
            this.thousandsMark = thousandsMark;
            number = Pattern.compile("((\\d+|[1-9]\\d{0,2}([" + thousandsMark + "'’\\h]\\d{3})+)([" + decimalMark
                    + "]\\d*)?|[" + decimalMark + "]\\d+)([eE][-+]?\\d+)?");
        }

        double parse(String digits) {
            return number.matcher(digits).matches()
                    ? Double.parseDouble(digits.replaceAll("[" + thousandsMark + "'’\\h]", "")
                            .replace(decimalMark, '.'))
                    : Double.NaN;
        }
    }

    private StepTimers() {}

    static List<TimedRun> read(String path, Consumer<String> notes) throws IOException {
        StepTimers timers = new StepTimers();
        try {
            StepFile.read(path, timers::add, notes);
            return timers.finish(notes);
        } catch (IOException e) {
            throw new UserError("cannot read step timers " + path, e);
        }
    }

    private void add(List<StepColumn> columns, List<String> cells, long line) throws UserError {
        RunLabel label = RunLabel.NONE;
        int rank = StepBreakdown.UNKNOWN_RANK;
        StepRow row = new StepRow();
        for (int i = 0; i < columns.size(); i++) {
            StepColumn column = columns.get(i);
            String cell = i < cells.size() ? cells.get(i) : "";
            if (column.phase() == Phase.CHECKPOINT
                    && !column.timed()
                    && FLAG.matcher(cell).matches()) {
                remark("'" + column.heading() + "' in a step file is taken for a flag, not a timer.");
                continue;
            }
            switch (column.role()) {
                case STEP_TOTAL, TOTAL_OR_CLOCK, PHASE -> addTimer(row, column, cell);
                case UNKNOWN_TIMER -> {
                    remark("'" + column.heading() + "' in a step file is no known phase, so its time counts as other.");
                    if (!BLANK.matcher(cell).matches()) {
                        row.add(column, cell);
                    }
                }
                case RANK -> rank = wholeNumber(column, cell, line);
                case NODES -> label = label.with(new RunLabel(null, null, wholeNumber(column, cell, line)));
                case LABEL -> label = label.with(Objects.requireNonNullElse(RunLabel.parse(cell), RunLabel.NONE));
                case EPOCH -> epochs.add(epochs.size() < 2 ? cell.replaceFirst("[.,].*", "") : "more");
                default -> {}
            }
        }
        if (row.lacksStepLength()) {
            incompleteRows++;
            return;
        }
        for (NumberStyle style : List.copyOf(styles)) {
            try {
                add(style, new RunAndRank(label, rank), row, line);
            } catch (UserError e) {
                styles.remove(style);
                if (styles.isEmpty()) {
                    throw e;
                }
            }
        }
    }

    private void addTimer(StepRow row, StepColumn column, String cell) {
        if (BLANK.matcher(cell).matches()) {
            row.addEmpty(column);
            emptyColumns.add(column);
        } else {
            row.add(column, cell);
            filledColumns.add(column);
        }
    }

    private void remark(String sentence) {
        if (remarks.size() < MAX_REMARKS) {
            remarks.add(sentence);
        }
    }

    private static int wholeNumber(StepColumn column, String cell, long line) throws UserError {
        if (!cell.matches("\\d{1,7}([.,]0*)?")) {
            throw new UserError(
                    "line " + line + ": '" + cell + "' under " + column.heading() + " is not a whole number");
        }
        return Integer.parseInt(cell.replaceFirst("[.,].*", ""));
    }

    private void add(NumberStyle style, RunAndRank key, StepRow row, long line) throws UserError {
        if (style.totals.size() > MAX_GROUPS) {
            throw new UserError("it has more than " + HumanFormat.count(MAX_GROUPS) + " ranks and runs");
        }
        Map<StepColumn, Double> timers = new LinkedHashMap<>();
        for (Map.Entry<StepColumn, String> timer : row.timers().entrySet()) {
            timers.put(timer.getKey(), seconds(style, timer.getKey(), timer.getValue(), line));
        }
        boolean keepsStalls = style.totals.size() < MAX_GROUPS_WITH_STALLS;
        style.totals.computeIfAbsent(key, absent -> new RankTotals(keepsStalls)).add(row, timers);
    }

    private double seconds(NumberStyle style, StepColumn column, String cell, long line) throws UserError {
        Matcher parts = CELL.matcher(cell);
        String digits = parts.matches() ? parts.group(1) : "";
        double value = style.parse(digits);
        double unit = digits.isEmpty() || parts.group(2) == null
                ? column.unitSeconds()
                : StepColumn.secondsPerUnit(parts.group(2).toLowerCase(Locale.ROOT));
        if (!Double.isFinite(value) || (unit == 0 && parts.group(2) != null)) {
            boolean otherStyle = Double.isFinite(new NumberStyle(
                                    /* decimalMark= */ style.thousandsMark, /* thousandsMark= */ style.decimalMark)
                            .parse(digits))
                    && Double.isNaN(value);
            throw new UserError("line " + line + ": '" + cell + "' under " + column.heading()
                    + (otherStyle
                            ? " has another decimal mark than the cells before it"
                            : " is not a time of 0 or more"));
        }
        if (firstCellWithComma == null && digits.contains(",")) {
            firstCellWithComma = "line " + line + ": '" + cell + "'";
        }
        anyUnit |= unit > 0;
        if (unit == 0 && value > 0) {
            headingsWithoutUnit.add(column.heading());
        }
        return value * (unit == 0 ? 1 : unit);
    }

    private List<TimedRun> finish(Consumer<String> notes) throws UserError {
        if (styles.size() > 1 && firstCellWithComma != null) {
            throw new UserError(
                    firstCellWithComma
                            + " could have a decimal comma or a thousands separator, and no other cell settles it; write it with a decimal point");
        }
        if (styles.get(0).totals.isEmpty()) {
            throw new UserError("it has no rows with all their timers");
        }
        if (anyUnit && !headingsWithoutUnit.isEmpty()) {
            throw new UserError("'" + headingsWithoutUnit.iterator().next()
                    + "' names no unit, though other timers do; add _ms or _s to its name");
        }
        emptyColumns.removeAll(filledColumns);
        emptyColumns.forEach(
                column -> remark("'" + column.heading() + "' in a step file is empty, so it is not recorded."));
        remarks.forEach(notes);
        if (!anyUnit) {
            notes.accept(
                    "A step file names no unit, so its times are taken as seconds. The shares do not depend on that.");
        }
        incompleteRows += styles.get(0).totals.values().stream()
                .mapToLong(RankTotals::incompleteRows)
                .sum();
        if (incompleteRows > 0) {
            notes.accept(
                    "Rows of a step file that lack a timer are left out: " + HumanFormat.count(incompleteRows) + ".");
        }
        boolean firstEpoch = epochs.equals(Set.of("0")) || epochs.equals(Set.of("1"));
        Map<RunLabel, List<StepBreakdown>> runs = new LinkedHashMap<>();
        for (Map.Entry<RunAndRank, RankTotals> group : styles.get(0).totals.entrySet()) {
            RunLabel label = group.getKey().label;
            runs.computeIfAbsent(label, key -> new ArrayList<>())
                    .add(group.getValue().breakdown(group.getKey().rank, notes));
        }
        return runs.entrySet().stream()
                .map(run -> new TimedRun(run.getKey(), run.getValue(), firstEpoch))
                .toList();
    }
}
