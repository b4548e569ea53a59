package io.balefs.measure.diagnose;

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

    /** Null if either metric is missing, or the divisor is 0. */
    @Nullable
    Double ratio(Metric dividend, Metric divisor) {
        Double above = figures.get(dividend);
        Double below = figures.get(divisor);
        return above == null || below == null || below == 0 ? null : above / below;
    }
}
