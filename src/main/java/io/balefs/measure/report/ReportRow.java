package io.balefs.measure.report;

import static java.util.Objects.requireNonNull;

import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * One case of a report, which summarises the repeats of one measurement. The timeline and the GPUs are those of the
 * last repeat.
 *
 * @param state "cold" or "warm", or empty where that does not apply
 * @param figures the mean of each metric over the repeats
 * @param trials each metric's value in each repeat
 */
public record ReportRow(
        String name,
        String state,
        Map<Metric, Estimate> figures,
        Map<Metric, List<Double>> trials,
        List<Trial.Point> timeline,
        Map<String, Map<Metric, Double>> gpus) {
    public static ReportRow of(String name, String state, List<Trial> repeats) {
        Map<Metric, List<Double>> trials =
                Metric.collect(repeats.stream().map(Trial::figures).toList());
        Map<Metric, Estimate> figures = new EnumMap<>(Metric.class);
        trials.forEach((metric, values) -> figures.put(metric, Estimate.of(metric, values)));
        Trial last = repeats.get(repeats.size() - 1);
        return new ReportRow(name, state, figures, trials, last.timeline(), last.gpus());
    }

    /** A row that was calculated, not measured. */
    public static ReportRow calculated(String name, Map<Metric, Estimate> figures) {
        return new ReportRow(name, "", new EnumMap<>(figures), Map.of(), List.of(), Map.of());
    }

    public String title() {
        return state.isEmpty() ? name : name + ", " + state;
    }

    public boolean has(Metric metric) {
        return figures.containsKey(metric);
    }

    /** The figure of a metric, which the row must have. */
    public Estimate get(Metric metric) {
        return requireNonNull(figures.get(metric));
    }

    public double mean(Metric metric) {
        return get(metric).mean();
    }

    /** A metric's mean and interval, as text. */
    public String format(Metric metric) {
        return get(metric).format(metric::format);
    }

    public List<Double> values(Metric metric) {
        return trials.getOrDefault(metric, List.of());
    }
}
