package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadSampler;
import java.util.List;

/**
 * What a job's threads and GPUs did during one stretch of a watch.
 *
 * @param threads all the job's threads together
 * @param groups the threads that waited for storage, in groups. The main thread of each rank is one group, and its
 *     workers are another. One slow rank holds all the others up, so it must not be lost in their mean
 * @param anyRank the main threads of all ranks, taken as one thread that waits whenever any of them does
 */
record WatchedPeriod(
        double seconds,
        ThreadSampler.Summary threads,
        List<ThreadSampler.Summary> groups,
        ThreadSampler.Summary anyRank,
        GpuEvidence gpus) {
    /** The time for which the busiest GPU worked. */
    double gpuSeconds() {
        return seconds * gpus.busiestPercent() / 100;
    }
}
