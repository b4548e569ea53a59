package io.balefs.measure.report;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * One repeat of a measurement.
 *
 * @param figures the value of each metric over the whole trial
 * @param gpus the metrics of each GPU, by its UUID
 */
public record Trial(Map<Metric, Double> figures, List<Point> timeline, Map<String, Map<Metric, Double>> gpus) {
    /** The metrics of the sampling interval that ends {@code seconds} after the start of the trial. */
    public record Point(double seconds, Map<Metric, Double> figures) {}

    public static Trial of(Map<Metric, Double> figures) {
        return new Trial(figures, List.of(), Map.of());
    }

    /** The value of a metric, which the trial must have. */
    public double get(Metric metric) {
        return requireNonNull(figures.get(metric));
    }

    /** A copy with these metrics added or replaced. */
    public Trial with(Map<Metric, Double> more) {
        Map<Metric, Double> all = new EnumMap<>(Metric.class);
        all.putAll(figures);
        all.putAll(more);
        return new Trial(all, timeline, gpus);
    }

    /**
     * Each metric's mean over a stretch of a timeline, weighted by time. A point that lacks a metric does not count.
     */
    public static Map<Metric, Double> means(List<Point> timeline, double fromSeconds, double toSeconds) {
        Map<Metric, Double> sums = new EnumMap<>(Metric.class);
        Map<Metric, Double> weights = new EnumMap<>(Metric.class);
        double start = 0;
        for (Point point : timeline) {
            double weight = Math.min(toSeconds, point.seconds) - Math.max(fromSeconds, start);
            if (weight > 0) {
                point.figures.forEach((metric, value) -> {
                    sums.merge(metric, value * weight, Double::sum);
                    weights.merge(metric, weight, Double::sum);
                });
            }
            start = point.seconds;
        }
        sums.replaceAll((metric, sum) -> sum / requireNonNull(weights.get(metric)));
        return sums;
    }

    /** Combines the trials that several ranks ran at the same time. Their timelines are matched point by point. */
    public static Trial merge(List<Trial> ranks) {
        List<Point> longest = ranks.stream()
                .map(Trial::timeline)
                .max(Comparator.comparingInt(List::size))
                .orElseThrow();
        List<Point> timeline = new ArrayList<>();
        for (int i = 0; i < longest.size(); i++) {
            int index = i;
            timeline.add(new Point(
                    longest.get(i).seconds,
                    Metric.merge(ranks.stream()
                            .filter(rank -> index < rank.timeline.size())
                            .map(rank -> rank.timeline.get(index).figures)
                            .toList())));
        }
        Map<String, Map<Metric, Double>> gpus = new LinkedHashMap<>();
        ranks.forEach(rank -> gpus.putAll(rank.gpus));
        return new Trial(Metric.merge(ranks.stream().map(Trial::figures).toList()), timeline, gpus);
    }
}
