package io.balefs.measure.diagnose;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSample;
import io.balefs.measure.probe.ThreadTally;
import io.balefs.measure.report.Metric;
import java.util.List;
import java.util.Map;

/**
 * Collects the samples of a job's threads and GPUs, and tells the job's start-up from its training. Any thread may use
 * an instance.
 *
 * <p>A job can spend minutes importing, compiling or waiting for its peers. Means over that time understate both the
 * waits and the GPUs' work. So the samples are added up twice: for the whole watch, and for the training. A job is
 * <i>at work</i> while a GPU has work or its loaders are reading. Training is taken to begin at the moment after which
 * the time at work exceeds the rest by the most. That is found in one pass, by starting again whenever the rest has
 * caught up.
 */
final class JobHistory implements Probe {
    private static final double MIN_WORKING_GPU_PERCENT = 5;

    @GuardedBy("this")
    private final PeriodTally whole = new PeriodTally();

    @GuardedBy("this")
    private PeriodTally training = new PeriodTally();

    /** The time at work since training began, less the other time. */
    @GuardedBy("this")
    private double leadSeconds;

    @GuardedBy("this")
    private double secondsSinceLoading = Double.POSITIVE_INFINITY;

    @GuardedBy("this")
    private List<Map<Metric, Double>> gpus = List.of();

    /** Gives the latest reading of each GPU, always in the same order. It holds until the next. */
    synchronized void setGpus(List<Map<Metric, Double>> readings) {
        gpus = readings;
    }

    /** Adds one look at the threads, which stands for {@code seconds}. */
    synchronized void addLook(List<ThreadSample> samples, double seconds) {
        whole.add(samples, gpus, seconds);
        boolean hasGpus = gpus.stream().anyMatch(gpu -> gpu.containsKey(Metric.UTILIZATION_PERCENT));
        // A main thread also reads during start-up, so its reading is a sign of work only if no GPU can give a better
        // one.
        boolean isLoading = samples.stream()
                .anyMatch(sample -> sample.activity().isStorage()
                        && sample.activity() != ThreadActivity.WRITING
                        && !(sample.isMainThread() && hasGpus));
        secondsSinceLoading = isLoading ? 0 : secondsSinceLoading + seconds;
        boolean isAtWork = ThreadTally.isNearWait(secondsSinceLoading, seconds)
                || gpus.stream()
                        .anyMatch(gpu -> gpu.getOrDefault(Metric.UTILIZATION_PERCENT, 0.0) >= MIN_WORKING_GPU_PERCENT);
        leadSeconds = Math.max(0, leadSeconds + (isAtWork ? seconds : -seconds));
        if (leadSeconds == 0) {
            training = new PeriodTally();
        } else {
            training.add(samples, gpus, seconds);
        }
    }

    @Override
    public synchronized Reading read() {
        return Reading.ofTotals(Map.of(Metric.STORAGE_WAIT_PERCENT, 100 * whole.anyWaitingSeconds()));
    }

    synchronized WatchedPeriod whole() {
        return whole.period();
    }

    /** Returns the time after the start-up, or the whole watch if that time is too short to judge the job by. */
    synchronized WatchedPeriod training() {
        WatchedPeriod all = whole.period();
        WatchedPeriod late = training.period();
        return late.threads().hasEnoughLooks() && 100 * late.seconds() >= Finding.MIN_PERCENT * all.seconds()
                ? late
                : all;
    }
}
