package io.balefs.measure.bench;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Finds where throughput fell well below its usual level, as during a node failure or an expansion. */
final class ThroughputDips {
    private static final double DIP_FRACTION = 0.8;
    private static final double RECOVERY_FRACTION = 0.9;

    /**
     * The usual level is the throughput that a quarter of the run reaches, so it is found even if an outage takes most
     * of the run.
     */
    private static final double USUAL_QUANTILE = 0.75;

    /** {@code recoverySeconds} runs from the fall until throughput is back; null if it never came back. */
    record Dip(
            double startSeconds,
            double depthPercent,
            @Nullable Double recoverySeconds) {
        String describe() {
            return "At " + HumanFormat.seconds(startSeconds) + " throughput fell by "
                    + HumanFormat.percent(depthPercent)
                    + (recoverySeconds == null
                            ? " and did not recover."
                            : " and recovered after " + HumanFormat.seconds(recoverySeconds) + ".");
        }
    }

    private record Slice(double startSeconds, double rate) {}

    private ThroughputDips() {}

    /** Throughput is averaged over slices this long, because workers deliver their batches in bursts. */
    static List<Dip> find(List<Trial.Point> timeline, double sliceSeconds) {
        List<Slice> slices = slices(timeline, sliceSeconds);
        List<Dip> dips = new ArrayList<>();
        double usual = slices.stream()
                .mapToDouble(Slice::rate)
                .sorted()
                .skip((long) (slices.size() * USUAL_QUANTILE))
                .findFirst()
                .orElse(0);
        // The time before throughput first nears its usual level is start-up, and not a dip.
        List<Slice> running = slices.stream()
                .dropWhile(slice -> slice.rate < RECOVERY_FRACTION * usual)
                .toList();
        for (int i = 0; i < running.size(); i++) {
            if (running.get(i).rate < DIP_FRACTION * usual) {
                double start = running.get(i).startSeconds;
                double lowest = usual;
                for (; i < running.size() && running.get(i).rate < RECOVERY_FRACTION * usual; i++) {
                    lowest = Math.min(lowest, running.get(i).rate);
                }
                dips.add(new Dip(
                        start,
                        100 * (1 - lowest / usual),
                        i < running.size() ? running.get(i).startSeconds - start : null));
            }
        }
        return dips;
    }

    private static List<Slice> slices(List<Trial.Point> timeline, double sliceSeconds) {
        List<Slice> slices = new ArrayList<>();
        double start = 0;
        double previous = 0;
        double samples = 0;
        for (Trial.Point point : timeline) {
            samples += point.figures().getOrDefault(Metric.SAMPLES_PER_SECOND, 0.0) * (point.seconds() - previous);
            previous = point.seconds();
            if (previous - start >= 0.95 * sliceSeconds) {
                slices.add(new Slice(start, samples / (previous - start)));
                start = previous;
                samples = 0;
            }
        }
        return slices;
    }
}
