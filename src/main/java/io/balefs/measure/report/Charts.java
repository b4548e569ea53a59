package io.balefs.measure.report;

import io.balefs.sys.ByteStrings;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalDouble;
import java.util.stream.IntStream;

/**
 * Lays out the charts of the HTML report, as the values that its template needs. Coordinates are percentages of a
 * chart's plotting area, so a chart fits any width and its text keeps its size.
 */
final class Charts {
    /** The metrics that are drawn over time, and their titles. The first one that a report has is its main picture. */
    private static final List<Map.Entry<Metric, String>> OVER_TIME = List.of(
            Map.entry(Metric.UTILIZATION_PERCENT, "GPU utilization"),
            Map.entry(Metric.SAMPLED_READS_PER_SECOND, "Reads a second, in a sample of the dataset's directories"),
            Map.entry(Metric.STORAGE_WAIT_PERCENT, "Share of the time spent waiting for storage"),
            Map.entry(Metric.NVML_UTILIZATION_PERCENT, "Utilization as NVML reports it"),
            Map.entry(Metric.SM_ACTIVITY_PERCENT, "Activity of the GPUs' streaming multiprocessors (SMs)"),
            Map.entry(Metric.SAMPLES_PER_SECOND, "Samples a second"),
            Map.entry(Metric.WRITE_BYTES_PER_SECOND, "Bytes written a second"),
            Map.entry(Metric.READ_BYTES_PER_SECOND, "Bytes read a second"),
            Map.entry(Metric.SOURCE_METADATA_REQUESTS_PER_SECOND, "Metadata requests to the source a second"),
            Map.entry(Metric.SOURCE_BYTES_PER_SECOND, "Bytes from the source a second"),
            Map.entry(Metric.JOB_CPU_CORES, "Cores that the job keeps busy"),
            Map.entry(Metric.STORAGE_NETWORK_BYTES_PER_SECOND, "Bytes on the storage network a second"),
            Map.entry(Metric.FABRIC_BYTES_PER_SECOND, "Bytes on the training fabric a second"));

    /** A longer timeline is averaged over this many slices, which keeps single steps from blurring its line. */
    private static final int MAX_SLICES = 100;

    private final Illustrations illustrations;
    private final boolean simulated;

    /** A stretch of a timeline, with the mean of each metric. */
    private record Slice(double fromSeconds, double toSeconds, Map<Metric, Double> means) {}

    Charts(Run run) {
        illustrations = run.illustrations();
        simulated = run.simulated();
    }

    /** A chart for each metric that the lines have. All the lines of a chart share its axes. */
    List<Map<String, Object>> overTime() {
        Map<Illustrations.Line, List<Slice>> lines = new LinkedHashMap<>();
        illustrations.lines().forEach(line -> lines.put(line, slices(line)));
        Axis time = Axis.of(
                Metric.SECONDS,
                lines.keySet().stream().mapToDouble(Charts::endSeconds).max().orElse(0));
        List<Map<String, Object>> charts = new ArrayList<>();
        for (Map.Entry<Metric, String> titled : OVER_TIME) {
            Metric metric = titled.getKey();
            OptionalDouble highest = lines.values().stream()
                    .flatMap(List::stream)
                    .map(slice -> slice.means.get(metric))
                    .filter(Objects::nonNull)
                    .mapToDouble(Double::doubleValue)
                    .max();
            if (highest.isPresent()) {
                Axis values = Axis.of(metric, highest.getAsDouble());
                List<Map<String, Object>> drawn = new ArrayList<>();
                lines.forEach((line, slices) -> drawn.add(draw(line, slices, metric, time, values)));
                drawn.removeIf(line -> "".equals(line.get("path")));
                charts.add(Map.of(
                        "title", titled.getValue() + (simulated ? " (simulated)" : ""),
                        "key", metric.key(),
                        "lines", drawn,
                        "timeTicks", ticks(time.ticks(), false),
                        "valueTicks", ticks(values.ticks(), true),
                        "target", ticks(target(metric, values), true)));
            }
        }
        return charts;
    }

    private static double endSeconds(Illustrations.Line line) {
        return line.timeline().get(line.timeline().size() - 1).seconds();
    }

    /**
     * A slice is about two sampling intervals long at least, because the last interval of a trial can be a mere
     * instant.
     */
    private static List<Slice> slices(Illustrations.Line line) {
        int count = Math.max(1, Math.min(MAX_SLICES, line.timeline().size() / 2));
        double length = endSeconds(line) / count;
        return IntStream.range(0, count)
                .mapToObj(i -> new Slice(
                        i * length, (i + 1) * length, Trial.means(line.timeline(), i * length, (i + 1) * length)))
                .toList();
    }

    /** A line has a level step for each slice, and a gap for a slice that lacks the metric. */
    private Map<String, Object> draw(
            Illustrations.Line line, List<Slice> slices, Metric metric, Axis time, Axis values) {
        StringBuilder path = new StringBuilder();
        boolean isOpen = false;
        for (Slice slice : slices) {
            Double value = slice.means.get(metric);
            if (value != null) {
                path.append(isOpen ? "" : "M" + coordinate(time.at(slice.fromSeconds)) + " 100")
                        .append("V" + coordinate(100 - values.at(value)) + "H" + coordinate(time.at(slice.toSeconds)));
            } else if (isOpen) {
                path.append("V100");
            }
            isOpen = value != null;
        }
        return Map.of(
                "name", ByteStrings.printable(line.name()),
                "explanation", explanation(line.name()),
                "tone", line.tone().key(),
                "baseline",
                        illustrations.lines().size() > 1
                                && line.equals(illustrations.lines().get(0)),
                "duration", HumanFormat.duration(line.seconds()),
                "path", path + (isOpen ? "V100" : ""));
    }

    /** Each chart's axis is long enough for the whole of every interval. */
    List<Map<String, Object>> bars() {
        List<Map<String, Object>> charts = new ArrayList<>();
        for (Illustrations.BarChart chart : illustrations.barCharts()) {
            List<Estimate> values =
                    chart.bars().stream().map(Illustrations.Bar::value).toList();
            Axis axis = Axis.of(
                    chart.metric(),
                    values.stream().mapToDouble(Estimate::most).max().orElse(0));
            charts.add(Map.of(
                    "title", chart.title() + (simulated ? " (simulated)" : ""),
                    "caption", chart.caption(),
                    "bars",
                            chart.bars().stream()
                                    .map(bar -> draw(bar, chart.metric(), axis))
                                    .toList(),
                    "hasIntervals", values.stream().anyMatch(Estimate::hasInterval),
                    "ticks", ticks(axis.ticks(), false),
                    "target", ticks(target(chart.metric(), axis), false)));
        }
        return charts;
    }

    private Map<String, Object> draw(Illustrations.Bar bar, Metric metric, Axis axis) {
        Estimate value = bar.value();
        return Map.of(
                "name", ByteStrings.printable(bar.name()),
                "explanation", explanation(bar.name()),
                "tone", bar.tone().key(),
                "value", metric.format(value.mean()),
                "interval", value.formatInterval(metric::format),
                "remark", bar.remark(),
                "width", coordinate(axis.at(value.mean())),
                "whisker",
                        value.hasInterval()
                                ? List.of(Map.of(
                                        "low",
                                        coordinate(axis.at(value.least())),
                                        "high",
                                        coordinate(axis.at(value.most()))))
                                : List.of());
    }

    private String explanation(String name) {
        return ByteStrings.printable(illustrations.terms().getOrDefault(name, ""));
    }

    private List<Axis.Tick> target(Metric metric, Axis axis) {
        Double target = illustrations.targetPercent();
        return metric != Metric.UTILIZATION_PERCENT || target == null
                ? List.of()
                : List.of(new Axis.Tick(axis.at(target), HumanFormat.number(target) + "\u00a0%"));
    }

    /** SVG counts from the top, so the ticks of an upright axis are turned over. */
    private static List<Map<String, String>> ticks(List<Axis.Tick> ticks, boolean upright) {
        return ticks.stream()
                .map(tick -> Map.of("at", coordinate(upright ? 100 - tick.at() : tick.at()), "label", tick.label()))
                .toList();
    }

    private static String coordinate(double value) {
        return String.format(Locale.ROOT, "%.2f", value);
    }
}
