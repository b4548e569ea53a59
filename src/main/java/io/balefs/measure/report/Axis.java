package io.balefs.measure.report;

import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.function.DoubleFunction;
import java.util.stream.DoubleStream;
import java.util.stream.LongStream;

/** The scale of a chart along one direction. It starts at 0 and ends at a round value. */
record Axis(double most, double step, DoubleFunction<String> label) {
    private static final int MAX_STEPS = 5;

    /** A mark on an axis. {@code at} is its distance from the axis's start, as a percentage of the axis's length. */
    record Tick(double at, String label) {}

    /** An axis that holds a metric's values up to {@code highest}. */
    static Axis of(Metric metric, double highest) {
        if (metric.isShare()) {
            return new Axis(100, 25, value -> HumanFormat.number(value) + " %");
        }
        if (metric.isTime() && highest > 300) {
            double unit = highest > 5 * 3600 ? 3600 : 60;
            return rounded(highest, unit, value -> HumanFormat.number(value / unit) + (unit == 60 ? " min" : " h"));
        }
        return rounded(highest > 0 ? highest : 1, 1, value -> value == 0 ? "0" : metric.format(value));
    }

    /** The step is 1, 2 or 5 times a power of ten, in the given unit. */
    private static Axis rounded(double highest, double unit, DoubleFunction<String> label) {
        double shortest = highest / unit / MAX_STEPS;
        double power = Math.pow(10, Math.floor(Math.log10(shortest)));
        double step = unit
                * power
                * DoubleStream.of(1, 2, 5)
                        .filter(factor -> factor * power >= shortest)
                        .findFirst()
                        .orElse(10);
        return new Axis(Math.ceil(highest / step) * step, step, label);
    }

    /** Where a value lies, as a percentage of the axis's length. A sampled share can be a little above 100 %. */
    double at(double value) {
        return 100 * Math.min(1, value / most);
    }

    List<Tick> ticks() {
        return LongStream.rangeClosed(0, Math.round(most / step))
                .mapToObj(index -> new Tick(at(index * step), label.apply(index * step)))
                .toList();
    }
}
