package io.balefs.measure.diagnose;

import io.balefs.measure.probe.DirectoryWait;
import io.balefs.measure.probe.JobProbe;
import io.balefs.measure.probe.MountedDirectory;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.Sampler;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.util.ArrayList;
import java.util.EnumMap;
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
    private final JobHistory history = new JobHistory();
    private final ThreadSampler threads;
    private final StorageWatcher storage;
    private final EachGpuProbe gpus;
    private final FabricProbe fabric;
    private final Sampler sampler;

    private JobWatcher(JobProbe job, WatchTargets targets, List<NetworkPort> fabricPorts, RunBuilder report) {
        this.targets = targets;
        this.report = report;
        threads = ThreadSampler.start(job, history::addLook);
        storage = StorageWatcher.start(threads, targets);
        gpus = new EachGpuProbe(targets.gpus(), history);
        fabric = new FabricProbe(fabricPorts, !targets.fabricPorts().isEmpty(), storage);
        sampler = Sampler.start(List.of(job, history, storage, gpus, fabric), report::note);
        gpus.startCounting();
    }

    /** Starts sampling a process and its descendants. */
    static JobWatcher start(long pid, WatchTargets targets, RunBuilder report) throws IOException {
        List<NetworkPort> fabricPorts =
                targets.fabricPorts().isEmpty() ? NetworkPort.infiniband(WatchTargets.SYSFS) : targets.fabricPorts();
        return new JobWatcher(new JobProbe(pid), targets, fabricPorts, report);
    }

    /**
     * Ends the sampling and returns what was seen. Adds the timeline to the report, with notes on what could not be
     * measured.
     */
    WatchedJob stop() throws IOException {
        Trial trial = sampler.stop();
        close();
        Map<Metric, Double> figures = repeatedFigures(trial);
        storage.replaceRates(figures);
        WatchedPeriod whole = history.whole();
        MountedDirectory watched = storage.watched();
        String filesystem = watched == null ? "" : watched.mount().type();
        if (watched != null
                && StorageWatcher.sourceMount(watched.mount()).type().equals(StorageProbe.SIMULATED)) {
            report.simulated("The shared filesystem is simulated.");
        }
        List<String> missing = missing(figures, filesystem);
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
        JobObservation observation = new JobObservation(
                figures,
                whole.threads(),
                known != null ? known : datasetDirectory(fallback),
                threads.busiest(true).map(wait -> wait.directory().path()).orElse(known != null ? known : fallback),
                filesystem,
                storage.ports().stream()
                        .mapToDouble(NetworkPort::bytesPerSecond)
                        .sum(),
                isSteady(trial));
        Map<Metric, Double> shown = new EnumMap<>(Map.of(Metric.SECONDS, trial.get(Metric.SECONDS)));
        if (observation.showsWaits()) {
            shown.put(Metric.STORAGE_WAIT_PERCENT, whole.threads().waitPercent());
        }
        report.repeats("watched", "").add(new Trial(shown, trial.timeline(), gpus.means(trial)));
        if (observation.countsCalls()) {
            report.note(StorageLoad.CALLS_NOTE);
        }
        return history.job(observation);
    }

    /** The trial's length, and the means of the metrics that were read more than once. One reading is no mean. */
    private static Map<Metric, Double> repeatedFigures(Trial trial) {
        Map<Metric, List<Double>> readings = Metric.collect(
                trial.timeline().stream().map(Trial.Point::figures).toList());
        Map<Metric, Double> figures = new EnumMap<>(trial.figures());
        figures.keySet()
                .removeIf(metric -> metric != Metric.SECONDS
                        && readings.getOrDefault(metric, List.of()).size() < 2);
        return figures;
    }

    /**
     * The directory to name as the dataset, or empty if the job was hardly seen to read. A few samples can all fall in
     * one subdirectory, so the directory that the command names is preferred if it contains the sampled files and is on
     * their filesystem.
     */
    private String datasetDirectory(String named) {
        DirectoryWait seen = threads.busiest(false).orElse(null);
        if (seen == null
                || (LocalPaths.isWithin(seen.directory().path(), named)
                        && LocalPaths.isWithin(named, seen.directory().mount().mountPoint()))) {
            return named;
        }
        return seen.seconds() >= MIN_OBSERVED_WAIT_SECONDS ? seen.directory().path() : "";
    }

    private List<String> missing(Map<Metric, Double> figures, String filesystem) {
        List<String> missing = new ArrayList<>(targets.missing());
        missing.addAll(storage.missing());
        if (filesystem.isEmpty()) {
            missing.add(
                    "the filesystem's counters: the job was not seen to wait for a file; name its dataset with --path");
        }
        if (storage.ports().isEmpty() && !filesystem.equals("wekafs")) {
            missing.add("the storage interface's counters: name it with --storage-interface");
        }
        missing.addAll(fabric.missing());
        if (!figures.containsKey(Metric.FABRIC_BYTES_PER_SECOND)) {
            missing.add("the training fabric's counters: name it with --fabric-interface");
        }
        if (!figures.containsKey(Metric.READ_BYTES_PER_SECOND)) {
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
