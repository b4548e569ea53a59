package io.balefs.report;

import static java.util.Objects.requireNonNull;

import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/**
 * One row of a report: the repeats of one measurement. The timeline and the GPUs are those of the last.
 *
 * @param state "cold" or "warm", or empty where that does not apply
 * @param trials each figure's value in each repeat
 */
public record Case(
        String name,
        String state,
        Map<Figure, Estimate> figures,
        Map<Figure, List<Double>> trials,
        List<Trial.Point> timeline,
        Map<String, Map<Figure, Double>> gpus) {
    public static Case of(String name, String state, List<Trial> repeats) {
        Map<Figure, List<Double>> trials =
                Figure.collect(repeats.stream().map(Trial::figures).toList());
        Map<Figure, Estimate> figures = new EnumMap<>(Figure.class);
        trials.forEach((figure, values) -> figures.put(figure, Estimate.of(values)));
        Trial last = repeats.get(repeats.size() - 1);
        return new Case(name, state, figures, trials, last.timeline(), last.gpus());
    }

    /** A row that was calculated, not measured. */
    public static Case calculated(String name, Map<Figure, Estimate> figures) {
        return new Case(name, "", new EnumMap<>(figures), Map.of(), List.of(), Map.of());
    }

    public String title() {
        return state.isEmpty() ? name : name + ", " + state;
    }

    public boolean has(Figure figure) {
        return figures.containsKey(figure);
    }

    public double mean(Figure figure) {
        return requireNonNull(figures.get(figure)).mean();
    }

    public List<Double> values(Figure figure) {
        return trials.getOrDefault(figure, List.of());
    }
}
