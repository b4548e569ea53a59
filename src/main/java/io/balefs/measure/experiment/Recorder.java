package io.balefs.measure.experiment;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.gpu.Nvml;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.Sampler;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Measures one {@code balefs run}, the same way in every arm, and writes its {@link RunRecord}. The file is written
 * when the run starts and replaced when it ends, so a job that is killed together with its daemon still counts. Each
 * run has a file name of its own, so no file is locked.
 */
public final class Recorder {
    /**
     * How long a job waits for an experiment's files to be read or written, so that stalled storage cannot hold the job
     * up for longer.
     */
    public static final Duration TIMEOUT = Duration.ofSeconds(10);

    private final String path;
    private final RunRecord start;
    private final String sourcePath;
    private final Set<String> missing = ConcurrentHashMap.newKeySet();
    private final CompletableFuture<GpuSampling> gpuSampling = new CompletableFuture<>();
    private @Nullable StorageLoad loadAtStart;
    private volatile boolean mountFailed;

    /** Which job is running, and in which arm of which experiment. */
    public record Entry(String experiment, String arm, boolean raw, String workload, String job) {}

    private record GpuSampling(List<String> gpus, Sampler sampler) {}

    private Recorder(String path, RunRecord start, String sourcePath) {
        this.path = path;
        this.start = start;
        this.sourcePath = sourcePath;
    }

    /**
     * Writes the record of a run that is starting. Fails if the directory cannot be written, or does not answer within
     * {@link #TIMEOUT}.
     */
    public static Recorder start(String directory, Entry entry, String sourcePath) throws IOException {
        String name = entry.job.replaceAll("[^\\w.-]", "_");
        String path = LocalPaths.join(
                directory, "job-" + name.substring(0, Math.min(60, name.length())) + "-" + UUID.randomUUID() + ".json");
        RunRecord start = new RunRecord(
                Json.SCHEMA,
                RunRecord.KIND,
                entry.experiment,
                entry.arm,
                entry.raw,
                false,
                entry.workload,
                entry.job,
                Host.name(),
                System.currentTimeMillis(),
                null,
                null,
                List.of(),
                stepGpuCount(),
                null,
                null,
                null,
                List.of());
        Recorder recorder = new Recorder(path, start, sourcePath);
        recorder.write(start);
        recorder.loadAtStart = recorder.readLoad();
        return recorder;
    }

    /**
     * A node's ranks share the daemon of the first rank, and {@code srun --gpus-per-task} hides the other ranks' GPUs
     * from that daemon. Slurm still tells every task how many GPUs the step has on the node. A batch script is told the
     * number of the whole job instead, of which one run may use only a part.
     */
    private static @Nullable Integer stepGpuCount() {
        String count = Host.variable("SLURM_GPUS_ON_NODE");
        boolean isTaskOfSrun = Host.variable("SLURM_STEP_NUM_TASKS") != null;
        return isTaskOfSrun && count != null && count.matches("\\d{1,4}") ? Integer.valueOf(count) : null;
    }

    /**
     * Continues a record in the daemon that takes over after a restart. What the previous daemon counted is lost, and
     * the record says so.
     */
    public static Recorder resume(String path, String sourcePath) throws IOException {
        Recorder recorder = new Recorder(path, RunRecord.read(path), sourcePath);
        recorder.missing.add("what was counted before the daemon was restarted");
        return recorder;
    }

    public String path() {
        return path;
    }

    public void noteMountFailed() {
        mountFailed = true;
    }

    /** Starts sampling the GPUs. NVML is slow to start, so that happens on another thread and the job does not wait. */
    public void watchGpus() {
        Threads.start("balefs-gpus", () -> {
            try {
                List<Gpu> gpus = new Nvml(missing::add).gpus();
                gpuSampling.complete(new GpuSampling(
                        gpus.stream().map(Gpu::uuid).toList(),
                        Sampler.start(List.of(new GpuProbe(gpus)), missing::add)));
            } catch (UserError e) {
                missing.add("GPU utilization: " + e.getMessage());
            }
        });
    }

    /**
     * Replaces the record with the final one. {@code mount} is what balefs asked of the source, or null if nothing was
     * mounted.
     */
    public void finish(int exitStatus, @Nullable StorageLoad mount) throws IOException {
        double seconds = (System.currentTimeMillis() - start.startedAtMillis()) / 1e3;
        GpuSampling sampling = gpuSampling.getNow(null);
        Integer stepGpus = start.stepGpuCount();
        if (sampling != null && stepGpus != null && sampling.gpus.size() < stepGpus) {
            missing.add("the utilization of the step's other GPUs: the daemon could see " + sampling.gpus.size()
                    + " of " + stepGpus);
        }
        StorageLoad after = loadAtStart == null ? null : readLoad();
        write(new RunRecord(
                start.schema(),
                start.kind(),
                start.experiment(),
                start.arm(),
                start.raw(),
                mountFailed,
                start.workload(),
                start.job(),
                start.host(),
                start.startedAtMillis(),
                seconds,
                exitStatus,
                sampling == null ? List.of() : sampling.gpus,
                start.stepGpuCount(),
                sampling == null ? null : sampling.sampler.stop().figures().get(Metric.UTILIZATION_PERCENT),
                after == null || loadAtStart == null ? null : after.since(loadAtStart),
                mount,
                missing.stream().sorted().toList()));
    }

    private @Nullable StorageLoad readLoad() {
        try {
            return StorageProbe.of(sourcePath).load();
        } catch (IOException e) {
            missing.add(String.valueOf(e.getMessage()));
            return null;
        }
    }

    private void write(RunRecord run) throws IOException {
        byte[] json = Json.MAPPER.writeValueAsBytes(run);
        try {
            Threads.within(TIMEOUT, "it", () -> {
                LocalPaths.createDirectories(LocalPaths.parent(path), 0777);
                FdStreams.publish(path, json);
                return path;
            });
        } catch (IOException e) {
            throw new UserError("cannot write to the results directory " + LocalPaths.parent(path), e);
        }
    }
}
