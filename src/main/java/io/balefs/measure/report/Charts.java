package io.balefs.measure.report;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.ByteStrings;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;

/**
 * Calculates the charts of the HTML report. Coordinates are percentages of a chart's box. All the timelines of a report
 * share their scales, so that they can be compared by eye.
 */
final class Charts {
    private static final List<Metric> TIMELINE_METRICS = List.of(
            Metric.UTILIZATION_PERCENT,
            Metric.SAMPLES_PER_SECOND,
            Metric.STORAGE_WAIT_PERCENT,
            Metric.JOB_CPU_CORES,
            Metric.SOURCE_METADATA_REQUESTS_PER_SECOND,
            Metric.SOURCE_BYTES_PER_SECOND,
            Metric.READ_BYTES_PER_SECOND,
            Metric.WRITE_BYTES_PER_SECOND,
            Metric.STORAGE_NETWORK_BYTES_PER_SECOND,
            Metric.FABRIC_BYTES_PER_SECOND);

    private Charts() {}

    /** One bar for each case, which shows the headline metric and its confidence interval. */
    static List<Map<String, String>> bars(Run run) {
        Metric metric = run.headline();
        List<ReportRow> rows =
                run.cases().stream().filter(row -> row.has(metric)).toList();
        double least = Math.min(
                0, rows.stream().mapToDouble(row -> row.mean(metric)).min().orElse(0));
        double most = rows.stream()
                .mapToDouble(row -> row.mean(metric))
                .reduce(metric.isPercent() ? 100 : Double.MIN_NORMAL, Math::max);
        List<Map<String, String>> bars = new ArrayList<>();
        for (ReportRow row : rows) {
            Estimate value = requireNonNull(row.figures().get(metric));
            Estimate drawn = value.map(x -> Math.max(0, Math.min(100, 100 * (x - least) / (most - least))));
            double zero = -100 * least / (most - least);
            double low = Objects.requireNonNullElse(drawn.low(), drawn.mean());
            double high = Objects.requireNonNullElse(drawn.high(), drawn.mean());
            bars.add(Map.of(
                    "name", ByteStrings.printable(row.title()),
                    "state", row.state().equals("warm") ? "warm" : "cold",
                    "value", value.format(metric),
                    "left", coordinate(Math.min(zero, drawn.mean())),
                    "width", coordinate(Math.abs(drawn.mean() - zero)),
                    "low", coordinate(low),
                    "span", coordinate(high - low)));
        }
        return bars;
    }

    /** One chart for each case that has a timeline, with a panel for each metric. */
    static List<Map<String, Object>> timelines(Run run) {
        List<Trial.Point> all =
                run.cases().stream().flatMap(row -> row.timeline().stream()).toList();
        double seconds = all.stream().mapToDouble(Trial.Point::seconds).max().orElse(0);
        Map<Metric, List<Double>> values =
                Metric.collect(all.stream().map(Trial.Point::figures).toList());
        List<Map<String, Object>> charts = new ArrayList<>();
        for (ReportRow row : run.cases()) {
            List<Map<String, String>> panels = new ArrayList<>();
            for (Metric metric : TIMELINE_METRICS) {
                double top = values.getOrDefault(metric, List.of()).stream()
                        .reduce(metric.isPercent() ? 100.0 : 1.0, Math::max);
                String path = columnPath(row.timeline(), metric, seconds, metric.isPercent() ? 100 : top);
                if (!path.isEmpty()) {
                    panels.add(Map.of(
                            "label",
                            metric.label(),
                            "key",
                            metric.key(),
                            "top",
                            metric.format(metric.isPercent() ? 100 : top),
                            "path",
                            path));
                }
            }
            if (!panels.isEmpty()) {
                charts.add(Map.of(
                        "name",
                        ByteStrings.printable(row.title()),
                        "panels",
                        panels,
                        "ticks",
                        List.of("0", HumanFormat.seconds(seconds / 2), HumanFormat.seconds(seconds))));
            }
        }
        return charts;
    }

    /** An SVG path with a column for each sampling interval. An interval that lacks the metric leaves a gap. */
    private static String columnPath(List<Trial.Point> timeline, Metric metric, double seconds, double top) {
        StringBuilder path = new StringBuilder();
        double from = 0;
        for (Trial.Point point : timeline) {
            Double value = point.figures().get(metric);
            double to = 100 * point.seconds() / seconds;
            if (value != null) {
                path.append("M" + coordinate(from) + " 100V" + coordinate(100 - 100 * Math.min(1, value / top)) + "H"
                        + coordinate(to) + "V100z");
            }
            from = to;
        }
        return path.toString();
    }

    private static String coordinate(double value) {
        return String.format(Locale.ROOT, "%.2f", value);
    }
}
