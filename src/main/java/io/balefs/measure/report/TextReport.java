package io.balefs.measure.report;

import io.balefs.sys.ByteStrings;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.text.WordUtils;

/** Renders a report as lines of text. Only the headline metric shows its interval, to keep the table narrow. */
public record TextReport(Run run, int width) {
    /** The width of output that does not go to a terminal. */
    public static final int ANY_WIDTH = Integer.MAX_VALUE / 2;

    private static final int MAX_COLUMNS = 6;

    /**
     * While the table is too wide, these columns are dropped in this order. The JSON and the HTML page still have them.
     */
    private static final List<Metric> DETAILS = List.of(
            Metric.HOST_CPU_CORES,
            Metric.GPU_MEMORY_BYTES,
            Metric.HOST_CPU_SECONDS_PER_GIGABYTE,
            Metric.GPU_POWER_WATTS,
            Metric.SOURCE_BYTES_PER_SECOND,
            Metric.SOURCE_METADATA_REQUESTS_PER_SECOND,
            Metric.READ_BYTES_PER_SECOND,
            Metric.SECONDS,
            Metric.STARTUP_SECONDS,
            Metric.STEADY_SECONDS,
            Metric.SOURCE_METADATA_REQUESTS,
            Metric.SM_ACTIVITY_PERCENT);

    /** Sentences are wrapped to the width. Commands are not, so that they can be copied. */
    public List<String> lines() {
        Summary summary = run.summary();
        List<String> lines = new ArrayList<>(wrap(
                Stream.of(summary.recommendation(), summary.reason(), "Confidence: " + summary.confidence(), "Next:")));
        summary.commands().forEach(command -> lines.add("  " + command));
        Stream.of(
                        wrap(run.verdict().stream()),
                        calculations(),
                        cases(),
                        wrap(run.illustrations().terms().entrySet().stream()
                                .map(term -> term.getKey() + ": " + term.getValue() + ".")),
                        wrap(run.notes().stream().map(note -> "- " + note)))
                .filter(section -> !section.isEmpty())
                .forEach(section -> {
                    lines.add("");
                    lines.addAll(section);
                });
        return lines;
    }

    private List<String> wrap(Stream<String> sentences) {
        return sentences
                .flatMap(text -> WordUtils.wrap(ByteStrings.printable(text), width - 4, "\n  ", false, " (?!%)")
                        .lines())
                .toList();
    }

    /** A formula that does not fit beside its result goes below it. */
    private List<String> calculations() {
        List<Illustrations.Calculation> all = run.illustrations().calculations();
        List<String> results = table(
                all.stream().map(line -> List.of(line.name(), line.value())).toList());
        List<String> lines = new ArrayList<>();
        for (int i = 0; i < all.size(); i++) {
            String formula = "= " + all.get(i).formula();
            if (results.get(i).length() + 2 + formula.length() <= width) {
                lines.add(results.get(i) + "  " + formula);
            } else {
                lines.add(results.get(i));
                wrap(Stream.of(formula)).forEach(line -> lines.add("  " + line));
            }
        }
        return lines;
    }

    private List<String> cases() {
        List<Metric> columns = new ArrayList<>(run.columns());
        for (Metric detail : DETAILS) {
            if (detail != run.headline()
                    && (columns.size() > MAX_COLUMNS || cases(columns).get(0).length() > width)) {
                columns.remove(detail);
            }
        }
        return run.cases().isEmpty() ? List.of() : cases(columns);
    }

    private List<String> cases(List<Metric> columns) {
        List<List<String>> rows = new ArrayList<>();
        rows.add(Stream.concat(
                        Stream.of(run.simulated() ? "simulated" : ""),
                        columns.stream().map(Metric::label))
                .toList());
        for (ReportRow row : run.cases()) {
            List<String> cells = new ArrayList<>(List.of(ByteStrings.printable(row.title())));
            for (Metric metric : columns) {
                cells.add(
                        !row.has(metric)
                                ? "n/a"
                                : metric == run.headline() ? row.format(metric) : metric.format(row.mean(metric)));
            }
            rows.add(cells);
        }
        return table(rows);
    }

    private static List<String> table(List<List<String>> rows) {
        List<StringBuilder> lines =
                rows.stream().map(row -> new StringBuilder()).toList();
        for (int i = 0; !rows.isEmpty() && i < rows.get(0).size(); i++) {
            int column = i;
            int widest = rows.stream()
                    .mapToInt(row -> row.get(column).length())
                    .max()
                    .orElseThrow();
            for (int row = 0; row < rows.size(); row++) {
                String cell = rows.get(row).get(column);
                String padding = " ".repeat(widest - cell.length());
                lines.get(row).append(column == 0 ? cell + padding : "  " + padding + cell);
            }
        }
        return lines.stream().map(StringBuilder::toString).toList();
    }
}
