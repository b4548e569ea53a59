package io.balefs.measure.report;

import io.balefs.sys.ByteStrings;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Renders a report as lines for a terminal. Only the headline metric shows its interval, to keep the table narrow. */
public final class TextReport {
    private static final int MAX_COLUMNS = 6;

    /**
     * While the table has too many columns, these are dropped in this order. The JSON and the HTML page still have
     * them.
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
            Metric.STEADY_SECONDS);

    private TextReport() {}

    public static List<String> lines(Run run) {
        List<String> lines = new ArrayList<>(summary(run.summary()));
        Stream.of(
                        run.verdict(),
                        calculations(run),
                        cases(run),
                        terms(run),
                        run.notes().stream().map(note -> "- " + note).toList())
                .filter(section -> !section.isEmpty())
                .forEach(section -> {
                    lines.add("");
                    lines.addAll(section);
                });
        return lines;
    }

    private static List<String> summary(Summary summary) {
        List<String> lines = new ArrayList<>(
                List.of(summary.recommendation(), summary.reason(), "Confidence: " + summary.confidence(), "Next:"));
        summary.commands().forEach(command -> lines.add("  " + command));
        return lines;
    }

    private static List<String> calculations(Run run) {
        List<Illustrations.Calculation> all = run.illustrations().calculations();
        List<String> results = table(
                all.stream().map(line -> List.of(line.name(), line.value())).toList());
        return IntStream.range(0, all.size())
                .mapToObj(i -> results.get(i) + "  = " + all.get(i).formula())
                .toList();
    }

    private static List<String> terms(Run run) {
        return run.illustrations().terms().entrySet().stream()
                .map(term -> term.getKey() + ": " + term.getValue() + ".")
                .toList();
    }

    private static List<String> cases(Run run) {
        List<Metric> columns = new ArrayList<>(run.columns());
        for (Metric detail : DETAILS) {
            if (columns.size() > MAX_COLUMNS && detail != run.headline()) {
                columns.remove(detail);
            }
        }
        List<List<String>> rows = new ArrayList<>();
        rows.add(Stream.concat(
                        Stream.of(run.simulated() ? "simulated" : ""),
                        columns.stream().map(Metric::label))
                .toList());
        for (ReportRow row : run.cases()) {
            List<String> cells = new ArrayList<>(List.of(ByteStrings.printable(row.title())));
            for (Metric metric : columns) {
                Estimate estimate = row.figures().get(metric);
                cells.add(
                        estimate == null
                                ? "n/a"
                                : metric == run.headline()
                                        ? estimate.format(metric::format)
                                        : metric.format(estimate.mean()));
            }
            rows.add(cells);
        }
        return run.cases().isEmpty() ? List.of() : table(rows);
    }

    private static List<String> table(List<List<String>> rows) {
        List<StringBuilder> lines =
                rows.stream().map(row -> new StringBuilder()).toList();
        for (int i = 0; !rows.isEmpty() && i < rows.get(0).size(); i++) {
            int column = i;
            int width = rows.stream()
                    .mapToInt(row -> row.get(column).length())
                    .max()
                    .orElseThrow();
            for (int row = 0; row < rows.size(); row++) {
                String cell = rows.get(row).get(column);
                String padding = " ".repeat(width - cell.length());
                lines.get(row).append(column == 0 ? cell + padding : "  " + padding + cell);
            }
        }
        return lines.stream().map(StringBuilder::toString).toList();
    }
}
