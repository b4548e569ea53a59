package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What was seen of a running job.
 *
 * @param figures means; one that could not be measured is absent
 * @param readFrom the directory of the files that it waited to read; empty if that is not known
 * @param filesystem the type of the one that was watched
 * @param storageLinkBytesPerSecond 0 if it is not known
 * @param steady whether its rate of reading hardly varied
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

    /** Null if either is missing, or the divisor is 0. */
    @Nullable
    Double ratio(Metric dividend, Metric divisor) {
        Double above = figures.get(dividend);
        Double below = figures.get(divisor);
        return above == null || below == null || below == 0 ? null : above / below;
    }
}
