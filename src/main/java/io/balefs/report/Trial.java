package io.balefs.report;

import static java.util.Objects.requireNonNull;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * One measurement.
 *
 * @param gpus the figures of each GPU, by its UUID
 */
public record Trial(Map<Figure, Double> figures, List<Point> timeline, Map<String, Map<Figure, Double>> gpus) {
    /** The figures of the interval that ends at this time. */
    public record Point(double seconds, Map<Figure, Double> figures) {}

    public static Trial of(Map<Figure, Double> figures) {
        return new Trial(figures, List.of(), Map.of());
    }

    /** A figure that it is known to have. */
    public double get(Figure figure) {
        return requireNonNull(figures.get(figure));
    }

    /** With figures added or replaced. */
    public Trial with(Map<Figure, Double> more) {
        Map<Figure, Double> all = new EnumMap<>(Figure.class);
        all.putAll(figures);
        all.putAll(more);
        return new Trial(all, timeline, gpus);
    }

    /** Joins the trials that several ranks ran at once. */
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
                    Figure.merge(ranks.stream()
                            .filter(rank -> index < rank.timeline.size())
                            .map(rank -> rank.timeline.get(index).figures)
                            .toList())));
        }
        Map<String, Map<Figure, Double>> gpus = new LinkedHashMap<>();
        ranks.forEach(rank -> gpus.putAll(rank.gpus));
        return new Trial(Figure.merge(ranks.stream().map(Trial::figures).toList()), timeline, gpus);
    }
}
