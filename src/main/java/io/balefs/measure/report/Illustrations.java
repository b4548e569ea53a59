package io.balefs.measure.report;

import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What a report shows people besides its table. None of this is saved in the JSON.
 *
 * @param lines the trials that are drawn on one time axis, the baseline first
 * @param targetPercent the utilization to reach, which the charts of utilization mark
 * @param terms an explanation for each name of a case, a line or a bar that needs one
 */
public record Illustrations(
        List<Line> lines,
        @Nullable Double targetPercent,
        List<BarChart> barCharts,
        List<Calculation> calculations,
        Map<String, String> terms) {

    static final Illustrations NONE = new Illustrations(List.of(), null, List.of(), List.of(), Map.of());

    /** The timeline can be longer than the trial's {@code seconds}, because NVML lags. */
    public record Line(String name, Tone tone, double seconds, List<Trial.Point> timeline) {}

    /** {@code caption} says more about the title, and may be empty. */
    public record BarChart(String title, String caption, Metric metric, List<Bar> bars) {}

    /** {@code remark} is printed beside the value, and may be empty. */
    public record Bar(String name, Tone tone, Estimate value, String remark) {}

    /** A result that was worked out, not measured. */
    public record Calculation(String name, String value, String formula) {}
}
