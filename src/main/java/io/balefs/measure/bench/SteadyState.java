package io.balefs.measure.bench;

import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The part of a user's job that a longer run would repeat. Start-up is what comes before: importing modules, building
 * the model and listing the dataset. A long job pays for start-up once, so it is left out of GPU hours.
 *
 * <p>The job's <i>work</i> is the time for which its GPUs were busy or, if they never were, its reads of the dataset.
 * The middle 80 % of the work gives the job's pace, and the steady state starts where the first 10 % would have started
 * at that pace. So a short burst of work during start-up is passed over, and every rung is timed on the same share of
 * the work, however slowly that work goes.
 *
 * @param evidence the metric that showed the work; null if none did, and the whole trial counts
 */
record SteadyState(
        double fromSeconds, double toSeconds, @Nullable Metric evidence) {
    private static final double MARGIN_SHARE = 0.1;

    /** An idle GPU can read 1 % or 2 % for a moment, as when a process makes its context. */
    private static final double MIN_BUSY_SECONDS = 0.05;

    /** The work that was done in one sampling interval. */
    private record Work(double fromSeconds, double toSeconds, double amount) {}

    /** The timeline may go on after the job's {@code seconds}, to catch up with NVML's lag. */
    static SteadyState of(List<Trial.Point> timeline, double seconds) {
        List<Work> reads = work(timeline, Metric.SAMPLED_READS_PER_SECOND, 0);
        // A GPU that is busy before the dataset is read is warming up, or waiting for another rank to start.
        List<Work> busy = work(timeline, Metric.UTILIZATION_PERCENT, reads.isEmpty() ? 0 : reads.get(0).fromSeconds);
        if (total(busy) >= 100 * MIN_BUSY_SECONDS) {
            double from = start(busy);
            return new SteadyState(from, Math.min(end(busy), from + seconds), Metric.UTILIZATION_PERCENT);
        }
        // The job may compute long after its last read, so without a GPU the steady state lasts until the job ends.
        return reads.isEmpty() || start(reads) >= seconds
                ? new SteadyState(0, seconds, null)
                : new SteadyState(start(reads), seconds, Metric.SAMPLED_READS_PER_SECOND);
    }

    double seconds() {
        return toSeconds - fromSeconds;
    }

    /**
     * Each metric's mean over the middle of the steady state. At either end, one of NVML's readings is partly of idle
     * time.
     */
    Map<Metric, Double> meansOf(List<Trial.Point> timeline) {
        return Trial.means(timeline, fromSeconds + MARGIN_SHARE * seconds(), toSeconds - MARGIN_SHARE * seconds());
    }

    private static List<Work> work(List<Trial.Point> timeline, Metric rate, double notBeforeSeconds) {
        List<Work> work = new ArrayList<>();
        double from = 0;
        for (Trial.Point point : timeline) {
            double amount = point.figures().getOrDefault(rate, 0.0) * (point.seconds() - from);
            if (amount > 0 && from >= notBeforeSeconds) {
                work.add(new Work(from, point.seconds(), amount));
            }
            from = point.seconds();
        }
        return work;
    }

    private static double total(List<Work> work) {
        return work.stream().mapToDouble(Work::amount).sum();
    }

    private static double start(List<Work> work) {
        return Math.max(work.get(0).fromSeconds, timeOf(work, MARGIN_SHARE) - marginSeconds(work));
    }

    private static double end(List<Work> work) {
        return Math.min(work.get(work.size() - 1).toSeconds, timeOf(work, 1 - MARGIN_SHARE) + marginSeconds(work));
    }

    /** How long a margin of the work takes at the pace of the middle. */
    private static double marginSeconds(List<Work> work) {
        return (timeOf(work, 1 - MARGIN_SHARE) - timeOf(work, MARGIN_SHARE)) * MARGIN_SHARE / (1 - 2 * MARGIN_SHARE);
    }

    /** The time by which this share of the work was done. */
    private static double timeOf(List<Work> work, double share) {
        double left = share * total(work);
        int index = 0;
        for (; left > work.get(index).amount; index++) {
            left -= work.get(index).amount;
        }
        Work last = work.get(index);
        return last.fromSeconds + (last.toSeconds - last.fromSeconds) * left / last.amount;
    }
}
