package io.balefs.measure.diagnose;

import io.balefs.measure.probe.ThreadActivity;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.util.HumanFormat;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Puts the figures of a watched job into sentences, which the report gives as evidence. */
final class WatchSentences {
    private final WatchedJob job;
    private final JobObservation watched;

    WatchSentences(WatchedJob job) {
        this.job = job;
        watched = job.observation();
    }

    List<String> all() {
        List<String> lines = new ArrayList<>();
        if (watched.showsWaits()) {
            addThreads(lines);
        }
        addCounters(lines);
        if (watched.threads().hasEnoughLooks()) {
            addTraining(lines);
        }
        return lines;
    }

    private void addThreads(List<String> lines) {
        ThreadSampler.Summary threads = watched.threads();
        double all = new StorageEvidence(watched, threads).storageWaitSeconds(ThreadActivity.values());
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
    }

    private void addTraining(List<String> lines) {
        GpuEvidence gpus = job.training().gpus();
        boolean hasStartUp = job.startUpSeconds() > 0;
        if (hasStartUp) {
            lines.add("The first " + HumanFormat.seconds(job.startUpSeconds())
                    + " look like start-up. After that, the threads that use storage were waiting for it "
                    + HumanFormat.percent(job.afterStartUp().threads().waitPercent()) + " of the time.");
        }
        boolean hasShutdown = job.shutdownSeconds() > 0;
        if (hasShutdown) {
            lines.add("The last " + HumanFormat.seconds(job.shutdownSeconds())
                    + " look like shutdown, because the GPUs and the loaders had stopped.");
        }
        if (gpus.count() > 1 || hasStartUp || hasShutdown) {
            addSentence(
                    lines,
                    (hasStartUp || hasShutdown ? "During training, the" : "The")
                            + " lowest figures of any GPU in use were ",
                    describe(gpus, Metric.UTILIZATION_PERCENT, "%s utilization"),
                    describe(gpus, Metric.SM_ACTIVITY_PERCENT, "%s SM activity"),
                    describe(gpus, Metric.GPU_POWER_WATTS, "%s W"));
        }
    }

    private void addCounters(List<String> lines) {
        addSentence(
                lines,
                "The job ",
                describe(Metric.READ_BYTES_PER_SECOND, "read %s/s" + (watched.steady() ? " at a flat rate" : "")),
                describe(Metric.WRITE_BYTES_PER_SECOND, "wrote %s/s"),
                describe(Metric.JOB_CPU_CORES, "kept %s cores busy"));
        Double latency =
                watched.ratio(Metric.SOURCE_METADATA_REQUESTS_IN_FLIGHT, Metric.SOURCE_METADATA_REQUESTS_PER_SECOND);
        Double bytesPerOpen = watched.bytesPerOpen();
        addSentence(
                lines,
                "The filesystem (" + watched.filesystem() + ") ",
                describe(
                        Metric.SOURCE_METADATA_REQUESTS_PER_SECOND,
                        (watched.countsCalls()
                                        ? "had %s metadata calls/s in its client, not all of which reach the server"
                                        : "took %s metadata requests/s")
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
    }

    private String describe(Metric metric, String words) {
        Double value = watched.get(metric);
        return value == null ? "" : words.replace("%s", metric.format(value));
    }

    private static String describe(GpuEvidence gpus, Metric metric, String words) {
        Double value = gpus.lowest(metric);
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
