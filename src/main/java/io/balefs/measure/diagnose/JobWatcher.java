package io.balefs.measure.diagnose;

import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.JobProbe;
import io.balefs.measure.probe.MountedDirectory;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.Sampler;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.math3.stat.descriptive.DescriptiveStatistics;

/**
 * Samples a running job, its filesystem, the network and the GPUs on one clock, from {@link #start} until
 * {@link #stop}. The sampling runs on background threads, which {@link #close} tells to end. The methods are called by
 * one thread.
 */
final class JobWatcher implements AutoCloseable {
    /** A rate is steady if its standard deviation is less than this fraction of its mean. */
    private static final double MAX_STEADY_VARIATION = 0.3;

    private static final double MIN_OBSERVED_WAIT_SECONDS = 0.1;

    private final RunBuilder report;
    private final WatchTargets targets;
    private final ThreadSampler threads;
    private final StorageWatcher storage;
    private final Sampler sampler;

    private final GpuProbe gpus;
    private final FabricProbe fabric;

    private JobWatcher(
            WatchTargets targets,
            ThreadSampler threads,
            StorageWatcher storage,
            GpuProbe gpus,
            FabricProbe fabric,
            Sampler sampler,
            RunBuilder report) {
        this.targets = targets;
        this.threads = threads;
        this.storage = storage;
        this.gpus = gpus;
        this.fabric = fabric;
        this.sampler = sampler;
        this.report = report;
    }

    /** Starts sampling a process and its descendants. */
    static JobWatcher start(long pid, WatchTargets targets, RunBuilder report) throws IOException {
        boolean fabricIsNamed = !targets.fabricPorts().isEmpty();
        List<NetworkPort> fabricPorts =
                fabricIsNamed ? targets.fabricPorts() : NetworkPort.infiniband(WatchTargets.SYSFS);
        JobProbe job = new JobProbe(pid);
        ThreadSampler threads = ThreadSampler.start(job);
        StorageWatcher storage = StorageWatcher.start(threads, targets);
        GpuProbe gpus = new GpuProbe(targets.gpus());
        FabricProbe fabric = new FabricProbe(fabricPorts, fabricIsNamed, storage);
        Sampler sampler = Sampler.start(List.of(job, threads, storage, gpus, fabric), report::note);
        return new JobWatcher(targets, threads, storage, gpus, fabric, sampler, report);
    }

    /**
     * Ends the sampling and returns what was seen. Adds the timeline to the report, with notes on what could not be
     * measured.
     */
    JobObservation stop() throws IOException {
        Trial trial = gpus.addTo(sampler.stop());
        close();
        ThreadSampler.Summary summary = threads.summary();
        MountedDirectory watched = storage.watched();
        String filesystem = watched == null ? "" : watched.mount().type();
        if (watched != null
                && StorageWatcher.sourceMount(watched.mount()).type().equals(StorageProbe.SIMULATED)) {
            report.simulated("The shared filesystem is simulated.");
        }
        List<String> missing = missing(trial, filesystem);
        missing.forEach(what -> report.note("Missing: " + what + "."));
        report.findings.put("missing", missing);
        if (filesystem.equals("wekafs")) {
            report.note("This is Weka, so the reading rests on the job's own I/O and waits, and on a timed lookup.");
        }
        if (fabric.sharesPortWithStorage()) {
            report.note("Storage and the training fabric share a port, so their traffic cannot be told apart.");
        }
        String known = targets.given() != null ? targets.given().path() : null;
        String fallback = targets.guessed() == null ? "" : targets.guessed().path();
        Map<Metric, Double> shown =
                Map.of(Metric.STORAGE_WAIT_PERCENT, summary.waitPercent(), Metric.SECONDS, trial.get(Metric.SECONDS));
        report.repeats("watched", "").add(new Trial(shown, trial.timeline(), trial.gpus()));
        return new JobObservation(
                trial.figures(),
                summary,
                known != null ? known : datasetDirectory(fallback),
                threads.busiest(true).map(wait -> wait.directory().path()).orElse(known != null ? known : fallback),
                filesystem,
                storage.ports().stream()
                        .mapToDouble(NetworkPort::bytesPerSecond)
                        .sum(),
                isSteady(trial));
    }

    /**
     * The directory to name as the dataset, or empty if the job was hardly seen to read. A few samples can all fall in
     * one subdirectory, so the directory that the command names is preferred if it contains the sampled files and is on
     * their filesystem.
     */
    private String datasetDirectory(String named) {
        ThreadSampler.DirectoryWait seen = threads.busiest(false).orElse(null);
        if (seen == null
                || (LocalPaths.isWithin(seen.directory().path(), named)
                        && LocalPaths.isWithin(named, seen.directory().mount().mountPoint()))) {
            return named;
        }
        return seen.seconds() >= MIN_OBSERVED_WAIT_SECONDS ? seen.directory().path() : "";
    }

    private List<String> missing(Trial trial, String filesystem) {
        List<String> missing = new ArrayList<>(targets.missing());
        missing.addAll(storage.missing());
        if (filesystem.isEmpty()) {
            missing.add(
                    "the filesystem's counters: the job was not seen to wait for a file; name its dataset with --path");
        }
        if (storage.ports().isEmpty() && !filesystem.equals("wekafs")) {
            missing.add("the storage interface's counters: name it with --storage-interface");
        }
        if (!trial.figures().containsKey(Metric.FABRIC_BYTES_PER_SECOND)) {
            missing.add("the training fabric's counters: name it with --fabric-interface");
        }
        if (!trial.figures().containsKey(Metric.READ_BYTES_PER_SECOND)) {
            missing.add("the job's I/O: it ended too soon, or is another user's");
        }
        return missing;
    }

    /** The first fifth of the timeline is left out, because a job reads differently while it starts. */
    private static boolean isSteady(Trial trial) {
        DescriptiveStatistics rates = new DescriptiveStatistics();
        trial.timeline().stream()
                .skip(trial.timeline().size() / 5)
                .map(point -> point.figures().get(Metric.READ_BYTES_PER_SECOND))
                .filter(Objects::nonNull)
                .forEach(rates::addValue);
        return rates.getN() > 4 && rates.getStandardDeviation() < MAX_STEADY_VARIATION * rates.getMean();
    }

    @Override
    public void close() {
        sampler.close();
        threads.close();
        storage.close();
    }
}
