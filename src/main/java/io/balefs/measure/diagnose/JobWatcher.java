package io.balefs.measure.diagnose;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.gpu.Nvml;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.JobProbe;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.Sampler;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.apache.commons.math3.stat.descriptive.DescriptiveStatistics;
import org.jspecify.annotations.Nullable;

/** Samples a running job and what is around it, on one clock, from its creation until {@link #stop}. */
public final class JobWatcher implements AutoCloseable {
    private static final double MAX_STEADY_VARIATION = 0.3;
    private static final double MIN_OBSERVED_WAIT_SECONDS = 0.1;

    private final RunBuilder report;
    private final Scene scene;
    private final ThreadSampler threads;
    private final StorageWatcher storage;
    private final Sampler sampler;

    private final GpuProbe gpus;
    private final List<NetworkPort> fabric;

    /** What there is to watch besides the job. It is looked for before the job starts, so that no time is lost. */
    public static final class Scene implements AutoCloseable {
        private final List<NetworkPort> storagePorts;
        private final List<NetworkPort> fabricPorts;
        private final ThreadSampler.@Nullable Place given;
        private final ThreadSampler.@Nullable Place guessed;
        private final List<String> missing = new ArrayList<>();
        private @Nullable Nvml nvml;

        /** The paths are real ones: the dataset's if the user gave it, and one that the job's command names. */
        public Scene(
                @Nullable String path,
                @Nullable String named,
                List<String> storageNames,
                List<String> fabricNames,
                RunBuilder report)
                throws IOException {
            storagePorts = ports(storageNames);
            fabricPorts = ports(fabricNames);
            given = place(path);
            guessed = place(named);
            rehearse();
            try {
                nvml = new Nvml(report::note);
            } catch (UserError e) {
                missing.add("GPU utilization: " + e.getMessage());
            }
        }

        /** Loading the classes would otherwise hide the job's first second on a busy machine. */
        private static void rehearse() throws IOException {
            JobProbe self = new JobProbe(ProcessHandle.current().pid());
            try (ThreadSampler threads = new ThreadSampler(self)) {
                self.read();
                while (threads.summary().looks() == 0) {
                    Threads.sleep(1);
                }
            }
        }

        private static List<NetworkPort> ports(List<String> names) throws IOException {
            List<NetworkPort> ports = new ArrayList<>();
            for (String name : names) {
                ports.addAll(NetworkPort.named(StorageWatcher.SYSFS, name));
            }
            return ports;
        }

        private static ThreadSampler.@Nullable Place place(@Nullable String path) throws IOException {
            return path == null
                    ? null
                    : new ThreadSampler.Place(StorageProbe.of(path).mount(), path, 0);
        }

        private List<Gpu> gpus() {
            return nvml == null ? List.of() : nvml.gpus();
        }

        public List<String> gpuNames() {
            return gpus().stream().map(Gpu::name).toList();
        }

        @Override
        public void close() {
            if (nvml != null) {
                nvml.close();
            }
        }
    }

    public JobWatcher(long process, Scene scene, RunBuilder report) throws IOException {
        this.report = report;
        this.scene = scene;
        fabric = new ArrayList<>(
                scene.fabricPorts.isEmpty() ? NetworkPort.infiniband(StorageWatcher.SYSFS) : scene.fabricPorts);
        JobProbe job = new JobProbe(process);
        threads = new ThreadSampler(job);
        storage = new StorageWatcher(threads, scene.given, scene.guessed, scene.storagePorts);
        gpus = new GpuProbe(scene.gpus());
        sampler = new Sampler(List.of(job, threads, storage, gpus, this::readFabric), report::note);
    }

    /**
     * Unless it was named, the fabric is the InfiniBand ports that storage has not been seen to use. They only get fewer,
     * and the sampler skips the interval in which their total goes back.
     */
    private Probe.Reading readFabric() throws IOException {
        if (scene.fabricPorts.isEmpty()) {
            fabric.removeAll(storage.ports());
        }
        return NetworkPort.probe(fabric, Metric.FABRIC_BYTES_PER_SECOND).read();
    }

    /** Ends the sampling, and adds what was seen to a run. */
    public void stop(Observations runs, RunLabel label) throws IOException {
        Trial trial = gpus.addTo(sampler.stop());
        close();
        ThreadSampler.Summary summary = threads.summary();
        ThreadSampler.Place place = storage.place();
        String filesystem = place == null ? "" : place.mount().type();
        if (place != null && StorageWatcher.sourceMount(place.mount()).type().equals(StorageProbe.SIMULATED)) {
            report.simulated("The shared filesystem is simulated.");
        }
        List<String> missing = missing(trial, filesystem);
        missing.forEach(what -> report.note("Missing: " + what + "."));
        report.findings.put("missing", missing);
        if (filesystem.equals("wekafs")) {
            report.note("This is Weka, so the reading rests on the job's own I/O and waits, and on a timed lookup.");
        }
        if (!Collections.disjoint(fabric, storage.ports())) {
            report.note("Storage and the training fabric share a port, so their traffic cannot be told apart.");
        }
        String known = scene.given != null ? scene.given.directory() : null;
        String fallback = scene.guessed == null ? "" : scene.guessed.directory();
        Map<Metric, Double> shown =
                Map.of(Metric.STORAGE_WAIT_PERCENT, summary.waitPercent(), Metric.SECONDS, trial.get(Metric.SECONDS));
        report.repeats("watched", "").add(new Trial(shown, trial.timeline(), trial.gpus()));
        runs.add(
                label,
                new JobObservation(
                        trial.figures(),
                        summary,
                        known != null ? known : dataset(fallback),
                        threads.busiest(true)
                                .map(ThreadSampler.Place::directory)
                                .orElse(known != null ? known : fallback),
                        filesystem,
                        storage.ports().stream()
                                .mapToDouble(NetworkPort::bytesPerSecond)
                                .sum(),
                        isSteady(trial)));
    }

    /** A few sightings can all be in one subdirectory, so the one that the command names goes first if it fits them. */
    private String dataset(String named) {
        ThreadSampler.Place seen = threads.busiest(false).orElse(null);
        if (seen == null
                || (LocalPaths.isWithin(seen.directory(), named)
                        && LocalPaths.isWithin(named, seen.mount().mountPoint()))) {
            return named;
        }
        return seen.seconds() >= MIN_OBSERVED_WAIT_SECONDS ? seen.directory() : "";
    }

    private List<String> missing(Trial trial, String filesystem) {
        List<String> missing = new ArrayList<>(scene.missing);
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
