package io.balefs.measure.diagnose;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSample;
import io.balefs.measure.probe.ThreadTally;
import io.balefs.measure.report.Metric;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Collects the samples of a job's threads and GPUs, and tells the job's training from its start-up and its shutdown.
 * Any thread may use an instance.
 *
 * <p>A job can spend minutes importing, compiling or waiting for its peers, and more time tearing down. Means over that
 * time understate both the waits and the GPUs' work. A job is <i>at work</i> while a GPU has work or its loaders are
 * reading. The <i>lead</i> of a stretch of time is its time at work, less its other time. A new stretch begins whenever
 * the lead falls to 0. Training is the stretch with the largest lead, up to the moment of that lead, which is its
 * <i>peak</i>. But if the job's real work is not all before the peak, what follows is no shutdown, and training is the
 * last stretch.
 */
final class JobHistory implements Probe {
    private static final double MIN_WORKING_GPU_PERCENT = 5;

    /** A stretch with a smaller share of the GPUs' work is one burst of several, and not the whole training. */
    private static final double MIN_TRAINING_GPU_SHARE = 2.0 / 3;

    /**
     * The stretch with the largest lead so far.
     *
     * @param untilPeak the stretch as it stood at that lead
     * @param untilNow the same stretch, to which all later samples are added too
     */
    private record Peak(double leadSeconds, WatchedPeriod untilPeak, PeriodTally untilNow) {}

    @GuardedBy("this")
    private final PeriodTally whole = new PeriodTally();

    @GuardedBy("this")
    private PeriodTally stretch = new PeriodTally();

    @GuardedBy("this")
    private double leadSeconds;

    /** Null until the job first stops working. */
    @GuardedBy("this")
    private @Nullable Peak peak;

    @GuardedBy("this")
    private double workSecondsSincePeak;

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
        boolean isAtWork = isAtWork(samples, seconds);
        if (isAtWork) {
            workSecondsSincePeak += seconds;
        } else if (leadSeconds > (peak == null ? 0 : peak.leadSeconds)) {
            peak = new Peak(leadSeconds, stretch.period(), stretch);
            workSecondsSincePeak = 0;
        }
        leadSeconds = Math.max(0, leadSeconds + (isAtWork ? seconds : -seconds));
        if (leadSeconds == 0) {
            stretch = new PeriodTally();
        } else {
            stretch.add(samples, gpus, seconds);
        }
        if (peak != null && peak.untilNow != stretch) {
            peak.untilNow.add(samples, gpus, seconds);
        }
    }

    @GuardedBy("this")
    private boolean isAtWork(List<ThreadSample> samples, double seconds) {
        boolean hasGpus = gpus.stream().anyMatch(gpu -> gpu.containsKey(Metric.UTILIZATION_PERCENT));
        // A main thread also reads during start-up, so its reading is a sign of work only if no GPU is seen.
        boolean isLoading = samples.stream()
                .anyMatch(sample -> sample.activity().isStorage()
                        && sample.activity() != ThreadActivity.WRITING
                        && !(sample.isMainThread() && hasGpus));
        secondsSinceLoading = isLoading ? 0 : secondsSinceLoading + seconds;
        return ThreadTally.isNearWait(secondsSinceLoading, seconds)
                || gpus.stream()
                        .anyMatch(gpu -> gpu.getOrDefault(Metric.UTILIZATION_PERCENT, 0.0) >= MIN_WORKING_GPU_PERCENT);
    }

    @Override
    public synchronized Reading read() {
        return Reading.ofTotals(Map.of(Metric.STORAGE_WAIT_PERCENT, 100 * whole.anyWaitingSeconds()));
    }

    synchronized WatchedPeriod whole() {
        return whole.period();
    }

    /** Divides the watch into its periods. A part that is too short to judge the job by gives way to the whole. */
    synchronized WatchedJob job(JobObservation observation) {
        WatchedPeriod all = whole.period();
        if (peak != null && leadSeconds <= peak.leadSeconds && isFollowedByShutdown(peak.untilPeak, all)) {
            return new WatchedJob(observation, all, peak.untilNow.period(), peak.untilPeak);
        }
        WatchedPeriod last = stretch.period();
        WatchedPeriod training = isLongEnough(last, all) ? last : all;
        return new WatchedJob(observation, all, training, training);
    }

    /** Only GPUs can show a shutdown. Without them, a job that stops reading may just as well have begun to compute. */
    @GuardedBy("this")
    private boolean isFollowedByShutdown(WatchedPeriod untilPeak, WatchedPeriod all) {
        return isLongEnough(untilPeak, all)
                && untilPeak.gpus().busiestPercent() >= MIN_WORKING_GPU_PERCENT
                && untilPeak.gpuSeconds() >= MIN_TRAINING_GPU_SHARE * all.gpuSeconds()
                && 100 * workSecondsSincePeak < Finding.MIN_PERCENT * untilPeak.seconds();
    }

    private static boolean isLongEnough(WatchedPeriod part, WatchedPeriod all) {
        return part.threads().hasEnoughLooks() && 100 * part.seconds() >= Finding.MIN_PERCENT * all.seconds();
    }
}
