package io.balefs.measure.bench;

import io.balefs.measure.gpu.CudaDevice;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A simulated training job. Each accelerator has a thread that takes batches of real files from its own {@link
 * DataLoader}, and then keeps a GPU busy or sleeps for the compute time. Accelerators do not wait for each other.
 */
final class Training {
    private final BenchContext bench;
    private final Dataset dataset;
    private final Workload workload;
    private final RankGpus rankGpus;
    private final List<CudaDevice> devices;

    /** How long a trial lasts: for {@code duration} if that is given, and otherwise for {@code epochs}. */
    record Length(int epochs, @Nullable Duration duration) {}

    /** Opens GPUs for this many accelerators, if there are any. */
    Training(BenchContext bench, Dataset dataset, Workload workload, RankGpus rankGpus, int accelerators)
            throws IOException {
        this.bench = bench;
        this.dataset = dataset;
        this.workload = workload;
        this.rankGpus = rankGpus;
        devices = rankGpus.hasGpu() ? rankGpus.open(accelerators, false) : List.of();
        workload.describe(bench.report());
        if (devices.isEmpty()) {
            bench.report()
                    .simulated("The accelerators are simulated (" + rankGpus.noGpuReason()
                            + "): each sleeps for a batch's compute time, and utilization is MLPerf Storage's AU.");
        }
    }

    Trial run(String root, StorageProbe storage, int accelerators, Length length) throws IOException {
        DataLoader.Input input =
                new DataLoader.Input(root, dataset.files(), length.duration != null, new LongAdder(), new LongAdder());
        List<StepClock> clocks = Stream.generate(
                        () -> new StepClock(workload.computeTime().toNanos()))
                .limit(accelerators)
                .toList();
        List<Probe> gpus = rankGpus.probes();
        List<Probe> probes = new ArrayList<>(List.of(() -> progress(clocks, input, gpus.isEmpty())));
        probes.addAll(gpus);
        Trial trial = bench.measure(storage, probes, () -> {
            long deadlineNanos =
                    length.duration == null ? Long.MAX_VALUE : Clock.SYSTEM.nanos() + length.duration.toNanos();
            Threads.together("balefs-accelerator", accelerators, i -> () -> {
                ShuffleOrder order = new ShuffleOrder(
                        dataset.files().size(),
                        workload.shuffle(),
                        length.duration == null ? length.epochs : Integer.MAX_VALUE,
                        bench.ranks().rank() * accelerators + i,
                        bench.ranks().size() * accelerators);
                try (DataLoader loader =
                        DataLoader.start(input, order, workload, devices.isEmpty() ? 0 : RankGpus.DEVICE_BYTES)) {
                    return train(loader, clocks.get(i), devices.isEmpty() ? null : devices.get(i), deadlineNanos);
                }
            });
            return metrics(clocks, gpus.stream().anyMatch(probe -> ((GpuProbe) probe).hasUtilization()));
        });
        if (input.errors().sum() > 0) {
            bench.report()
                    .note(HumanFormat.count(input.errors().sum(), "read", "reads")
                            + " failed, and other files were read instead.");
        }
        return trial;
    }

    private boolean train(DataLoader loader, StepClock clock, @Nullable CudaDevice device, long deadlineNanos)
            throws IOException {
        long computeNanos = workload.computeTime().toNanos();
        for (DataLoader.Batch batch;
                Clock.SYSTEM.nanos() < deadlineNanos && (batch = loader.take(deadlineNanos)) != null; ) {
            long end = clock.begin(batch.readyNanos()) + computeNanos;
            if (device != null) {
                device.copyFromHost(batch.data(), 0, batch.bytes());
                device.spin(computeNanos);
                end = Clock.SYSTEM.nanos();
            }
            while (Clock.SYSTEM.nanos() < end) {
                LockSupport.parkNanos(end - Clock.SYSTEM.nanos());
            }
            clock.end(end);
            loader.release(batch);
        }
        if (deadlineNanos != Long.MAX_VALUE) {
            clock.waitUntil(deadlineNanos);
        }
        return true;
    }

    private Probe.Reading progress(List<StepClock> clocks, DataLoader.Input input, boolean withUtilization) {
        long now = Clock.SYSTEM.nanos();
        double steps = clocks.stream().mapToDouble(clock -> clock.stepsBy(now)).sum();
        Map<Metric, Double> totals = new EnumMap<>(Map.of(
                Metric.SAMPLES_PER_SECOND,
                steps * workload.batch(),
                Metric.READ_BYTES_PER_SECOND,
                input.bytesRead().doubleValue()));
        if (withUtilization) {
            totals.put(
                    Metric.UTILIZATION_PERCENT,
                    100 * steps * workload.computeTime().toNanos() / 1e9 / clocks.size());
        }
        return Probe.Reading.ofTotals(totals);
    }

    private Map<Metric, Double> metrics(List<StepClock> clocks, boolean sampledByNvml) throws UserError {
        if (clocks.stream().anyMatch(clock -> clock.steps() < 2)) {
            throw new UserError("an accelerator got fewer than two batches of " + workload.batch() + " from "
                    + HumanFormat.count(dataset.files().size(), "file", "files")
                    + "; use a smaller --batch, more files, or a longer run");
        }
        Map<Metric, Double> metrics = new EnumMap<>(Metric.class);
        metrics.put(
                Metric.DATA_WAIT_PERCENT,
                clocks.stream()
                        .mapToDouble(StepClock::dataWaitPercent)
                        .average()
                        .orElseThrow());
        if (!sampledByNvml) {
            metrics.put(
                    Metric.UTILIZATION_PERCENT,
                    clocks.stream()
                            .mapToDouble(StepClock::utilizationPercent)
                            .average()
                            .orElseThrow());
            if (!devices.isEmpty()) {
                bench.report().note("Utilization is the timed kernel's share of the time, since NVML gave none.");
            }
        }
        return metrics;
    }
}
