package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Interprets what a watched job's threads and counters say about storage. The thresholds are rules of thumb. */
final class StorageEvidence {
    /** Workers that prefetch may wait for up to half their time without holding the job up. */
    private static final double MIN_WORKER_WAIT_PERCENT = 50;

    /** When the main thread waits, training stops, so a much smaller share matters. */
    private static final double MIN_MAIN_THREAD_WAIT_PERCENT = 15;

    private static final double SMALL_FILE_BYTES = 1 << 20;
    private static final double BUSY_GPU_PERCENT = 85;
    private static final double BUSY_FABRIC_BYTES_PER_SECOND = 100e6;
    private static final int MIN_SAMPLES = 30;

    private final JobObservation watched;
    private final ThreadSampler.Summary threads;

    StorageEvidence(JobObservation watched) {
        this.watched = watched;
        this.threads = watched.threads();
    }

    boolean hasEnoughSamples() {
        return threads.looks() >= MIN_SAMPLES;
    }

    /**
     * Whether the threads' waits for reads account for {@code waitSeconds} of data wait, in steps that took
     * {@code stepsSeconds} in all. The timed steps may be any part of the watched time. So the waits must reach half of
     * the data wait both in seconds and as a share of the time in which the loaders were at work.
     */
    boolean explainsDataWait(double waitSeconds, double stepsSeconds) {
        double all = storageWaitSeconds(ThreadActivity.values());
        double reading = all - threads.seconds(ThreadActivity.WRITING);
        if (!hasEnoughSamples()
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
        return hasEnoughSamples() && threads.runPercent() >= Math.max(2 * Finding.MIN_PERCENT, threads.waitPercent());
    }

    private double storageWaitSeconds(ThreadActivity... activities) {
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
        Double bytesPerOpen = bytesPerOpen();
        if (callsUnknown) {
            return bytesPerOpen == null
                    ? null
                    : bytesPerOpen < SMALL_FILE_BYTES ? StoragePattern.METADATA : StoragePattern.BANDWIDTH;
        }
        if (2 * metadata >= reading
                || (bytesPerOpen != null && bytesPerOpen < SMALL_FILE_BYTES / 4 && 10 * metadata >= reading)) {
            return StoragePattern.METADATA;
        }
        return threads.earlyReads() ? StoragePattern.MODEL_LOAD : StoragePattern.BANDWIDTH;
    }

    private @Nullable Double bytesPerOpen() {
        return watched.ratio(Metric.SOURCE_BYTES_PER_SECOND, Metric.SOURCE_OPENS_PER_SECOND);
    }

    /** The finding for a run in which no trace or timer recorded the data wait. */
    Finding findingWithoutTimers() {
        Double gpu = watched.get(Metric.UTILIZATION_PERCENT);
        double waiting = threads.waitPercent();
        StoragePattern pattern = pattern(true);
        boolean fabricIsBusy =
                watched.figures().getOrDefault(Metric.FABRIC_BYTES_PER_SECOND, 0.0) > BUSY_FABRIC_BYTES_PER_SECOND;
        boolean gpuIsBusy = gpu != null && gpu >= BUSY_GPU_PERCENT;
        if (!hasEnoughSamples()) {
            return new Finding(
                    Bottleneck.UNKNOWN,
                    null,
                    0,
                    false,
                    "The job ended too soon to tell; watch it for some seconds at least.");
        }
        boolean holdsUp = waiting
                >= (threads.inline() || pattern == StoragePattern.CHECKPOINT
                        ? MIN_MAIN_THREAD_WAIT_PERCENT
                        : MIN_WORKER_WAIT_PERCENT);
        // A thread that mostly computes is itself the limit, unless it waits for checkpoints or a model, which come on
        // top of training.
        boolean outweighed = threads.runPercent() > 2 * waiting
                && (pattern == StoragePattern.METADATA || pattern == StoragePattern.BANDWIDTH);
        if (holdsUp && !outweighed && (!gpuIsBusy || fabricIsBusy)) {
            return new Finding(
                    Bottleneck.STORAGE,
                    pattern,
                    waiting,
                    threads.inline() || gpu != null,
                    "The job's " + (threads.inline() ? "main thread" : "workers") + " waited for storage "
                            + HumanFormat.percent(waiting) + " of the time.");
        }
        if (gpuIsBusy) {
            return fabricIsBusy
                    ? new Finding(
                            Bottleneck.UNKNOWN,
                            null,
                            0,
                            false,
                            "The GPUs read busy, but so does one that waits in a collective; a --trace tells them apart.")
                    : new Finding(
                            Bottleneck.COMPUTE,
                            null,
                            0,
                            false,
                            "The GPUs were busy, and storage did not hold them up.");
        }
        if (showsBusyThreads()) {
            return gpu == null
                    ? new Finding(
                            Bottleneck.COMPUTE,
                            null,
                            0,
                            false,
                            "The job's threads were computing, not waiting for storage. --steps or --trace would tell decoding from training.")
                    : new Finding(
                            Bottleneck.INPUT,
                            null,
                            100 - gpu,
                            false,
                            "The GPUs idled while the job's threads were computing, not waiting for storage: decoding or other host work is the limit.");
        }
        return new Finding(
                Bottleneck.UNKNOWN,
                null,
                0,
                false,
                (waiting >= MIN_MAIN_THREAD_WAIT_PERCENT
                                ? "The job's workers waited for storage " + HumanFormat.percent(waiting)
                                        + " of the time, and may have kept up."
                                : "The job hardly waited for storage or computed.")
                        + " --steps or --trace would show what it waits for.");
    }

    List<String> evidence() {
        List<String> lines = new ArrayList<>();
        double all = storageWaitSeconds(ThreadActivity.values());
        lines.add(
                "In " + HumanFormat.count(threads.looks()) + " looks, the threads that use storage were waiting for it "
                        + HumanFormat.percent(threads.waitPercent()) + " of the time, and the busy ones were running "
                        + HumanFormat.percent(threads.runPercent()) + ".");
        if (threads.waitPercent() >= 1 && threads.seconds(ThreadActivity.BLOCKED) < all / 2) {
            lines.add("Of that waiting, " + HumanFormat.percent(100 * threads.seconds(ThreadActivity.METADATA) / all)
                    + " was for opens and stats, which follow the file count and not the size; "
                    + HumanFormat.percent(100 * threads.seconds(ThreadActivity.READING) / all) + " was for reads and "
                    + HumanFormat.percent(100 * threads.seconds(ThreadActivity.WRITING) / all) + " for writes.");
        }
        addSentence(
                lines,
                "The job ",
                describe(Metric.READ_BYTES_PER_SECOND, "read %s/s" + (watched.steady() ? " at a flat rate" : "")),
                describe(Metric.WRITE_BYTES_PER_SECOND, "wrote %s/s"),
                describe(Metric.JOB_CPU_CORES, "kept %s cores busy"));
        Double latency =
                watched.ratio(Metric.SOURCE_METADATA_REQUESTS_IN_FLIGHT, Metric.SOURCE_METADATA_REQUESTS_PER_SECOND);
        Double bytesPerOpen = bytesPerOpen();
        addSentence(
                lines,
                "The filesystem (" + watched.filesystem() + ") ",
                describe(
                        Metric.SOURCE_METADATA_REQUESTS_PER_SECOND,
                        "took %s metadata requests/s"
                                + (latency == null ? "" : " of " + HumanFormat.seconds(latency) + " each")),
                describe(
                        Metric.SOURCE_BYTES_PER_SECOND,
                        "sent %s/s"
                                + (bytesPerOpen == null
                                        ? ""
                                        : " (" + HumanFormat.decimalSize(bytesPerOpen) + " for each open)")),
                describe(Metric.LOOKUP_SECONDS, "answered a timed lookup in %s"));
        double link = watched.storageLinkBytesPerSecond();
        addSentence(
                lines,
                "The network carried ",
                describe(
                        Metric.STORAGE_NETWORK_BYTES_PER_SECOND,
                        "%s/s for storage" + (link == 0 ? "" : " on links of " + HumanFormat.decimalSize(link) + "/s")),
                describe(Metric.FABRIC_BYTES_PER_SECOND, "%s/s on the training fabric"));
        addSentence(
                lines,
                "The GPUs had ",
                describe(Metric.UTILIZATION_PERCENT, "%s utilization"),
                describe(Metric.SM_ACTIVITY_PERCENT, "%s SM activity"));
        return lines;
    }

    private String describe(Metric metric, String words) {
        Double value = watched.get(metric);
        return value == null ? "" : words.replace("%s", metric.format(value));
    }

    private static void addSentence(List<String> lines, String subject, String... clauses) {
        List<String> known =
                Arrays.stream(clauses).filter(clause -> !clause.isEmpty()).toList();
        if (!known.isEmpty()) {
            lines.add(subject + String.join(", ", known) + ".");
        }
    }
}
