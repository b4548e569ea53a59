package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Interprets what a set of a watched job's threads, and the job's counters, say about storage. The thresholds are rules
 * of thumb.
 */
final class StorageEvidence {
    /** Workers that prefetch may wait for up to half their time without holding the job up. */
    static final double MIN_WORKER_WAIT_PERCENT = 50;

    private static final double SMALL_FILE_BYTES = 1 << 20;

    private final JobObservation watched;
    private final ThreadSampler.Summary threads;

    StorageEvidence(JobObservation watched, ThreadSampler.Summary threads) {
        this.watched = watched;
        this.threads = threads;
    }

    /** Whether a pattern is one of reading the dataset, as opposed to saving or loading a model. */
    static boolean isAboutDataset(@Nullable StoragePattern pattern) {
        return pattern == StoragePattern.METADATA || pattern == StoragePattern.BANDWIDTH;
    }

    /**
     * Whether the threads' waits for reads account for {@code waitSeconds} of data wait, in steps that took
     * {@code stepsSeconds} in all. The timed steps may be any part of the watched time. So the waits must reach half of
     * the data wait both in seconds and as a share of the time in which the loaders were at work.
     */
    boolean explainsDataWait(double waitSeconds, double stepsSeconds) {
        double all = storageWaitSeconds(ThreadActivity.values());
        double reading = all - threads.seconds(ThreadActivity.WRITING);
        if (!threads.hasEnoughLooks()
                || reading == 0
                || reading < waitSeconds / 2
                || (pattern(false) == StoragePattern.MODEL_LOAD && showsBusyThreads())) {
            return false;
        }
        // A worker that runs is decoding, so workers must wait more than they run. A main thread also trains, so its
        // running time says nothing.
        return threads.busyWaitPercent() * reading / all >= 100 * waitSeconds / stepsSeconds / 2
                && (threads.inline() || threads.activeWaitPercent() >= MIN_WORKER_WAIT_PERCENT);
    }

    /**
     * The pattern behind a data loader's waits. A loader reads samples, so its reads are never taken for loading a
     * model, however early they come.
     */
    @Nullable
    StoragePattern loaderPattern() {
        StoragePattern pattern = pattern(false);
        return pattern == StoragePattern.MODEL_LOAD ? StoragePattern.BANDWIDTH : pattern;
    }

    boolean showsBusyThreads() {
        return threads.hasEnoughLooks()
                && threads.runPercent() >= Math.max(2 * Finding.MIN_PERCENT, threads.waitPercent());
    }

    double storageWaitSeconds(ThreadActivity... activities) {
        return Arrays.stream(activities)
                .filter(ThreadActivity::isStorage)
                .mapToDouble(threads::seconds)
                .sum();
    }

    /**
     * How storage holds the job back. The threads' system calls decide where they could be seen, and the filesystem's
     * counters otherwise. Null if neither tells.
     *
     * @param withWrites whether checkpoint writes may be the answer
     */
    @Nullable
    StoragePattern pattern(boolean withWrites) {
        double metadata = threads.seconds(ThreadActivity.METADATA);
        double reading = threads.seconds(ThreadActivity.READING);
        boolean callsUnknown = threads.seconds(ThreadActivity.BLOCKED)
                > storageWaitSeconds(ThreadActivity.METADATA, ThreadActivity.READING, ThreadActivity.WRITING);
        Double writeToReadRatio = watched.ratio(Metric.WRITE_BYTES_PER_SECOND, Metric.READ_BYTES_PER_SECOND);
        if (withWrites
                && (callsUnknown
                        ? writeToReadRatio != null && writeToReadRatio > 1
                        : threads.seconds(ThreadActivity.WRITING) > metadata + reading)) {
            return StoragePattern.CHECKPOINT;
        }
        Double bytesPerOpen = watched.bytesPerOpen();
        if (callsUnknown) {
            return bytesPerOpen == null
                    ? null
                    : bytesPerOpen < SMALL_FILE_BYTES ? StoragePattern.METADATA : StoragePattern.BANDWIDTH;
        }
        if (metadata + reading == 0) {
            return null;
        }
        if (2 * metadata >= reading
                || (bytesPerOpen != null && bytesPerOpen < SMALL_FILE_BYTES / 4 && 10 * metadata >= reading)) {
            return StoragePattern.METADATA;
        }
        return threads.earlyReads() ? StoragePattern.MODEL_LOAD : StoragePattern.BANDWIDTH;
    }
}
