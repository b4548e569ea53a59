package io.balefs.measure.diagnose;

import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What {@link JobWatcher} saw of a running job.
 *
 * @param figures the mean of each metric; a metric that could not be measured is absent
 * @param readFrom the directory of the files that the job waited to read; empty if that is not known
 * @param writtenTo the directory of the files that the job waited to write; if none was seen, the directory that the
 *     user or the job's command named, or empty
 * @param filesystem the type of the filesystem that was watched
 * @param storageLinkBytesPerSecond the speed of the ports that lead to storage; 0 if it is not known
 * @param steady whether the job's rate of reading hardly varied
 */
record JobObservation(
        Map<Metric, Double> figures,
        ThreadSampler.Summary threads,
        String readFrom,
        String writtenTo,
        String filesystem,
        double storageLinkBytesPerSecond,
        boolean steady) {
    @Nullable
    Double get(Metric metric) {
        return figures.get(metric);
    }

    /** Whether the metadata figure counts calls and not requests, as {@link StorageLoad#countsCalls} describes. */
    boolean countsCalls() {
        return figures.containsKey(Metric.SOURCE_METADATA_REQUESTS_PER_SECOND)
                && !figures.containsKey(Metric.SOURCE_METADATA_REQUESTS_IN_FLIGHT);
    }

    /**
     * Whether the job is another user's. The kernel then shows its processor time, but neither its I/O nor what most of
     * its sleeping threads wait for.
     */
    boolean belongsToAnotherUser() {
        return figures.containsKey(Metric.JOB_CPU_CORES) && !figures.containsKey(Metric.READ_BYTES_PER_SECOND);
    }

    /** Whether the share of time that the threads waited for storage is a measurement, even if it is 0. */
    boolean showsWaits() {
        return threads.hasEnoughLooks() && (threads.waitPercent() > 0 || !belongsToAnotherUser());
    }

    @Nullable
    Double bytesPerOpen() {
        return ratio(Metric.SOURCE_BYTES_PER_SECOND, Metric.SOURCE_OPENS_PER_SECOND);
    }

    /** Null if either metric is missing, or the divisor is 0. */
    @Nullable
    Double ratio(Metric dividend, Metric divisor) {
        Double above = figures.get(dividend);
        Double below = figures.get(divisor);
        return above == null || below == null || below == 0 ? null : above / below;
    }
}
