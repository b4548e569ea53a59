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

/** A data loader over real files, feeding real or simulated accelerators. They do not wait for each other. */
final class Training {
    private final BenchContext bench;
    private final Dataset dataset;
    private final Workload workload;
    private final RankGpus hardware;
    private final List<CudaDevice> devices;

    /** How long a trial lasts: a number of epochs, or with a duration, as many as that takes. */
    record Length(int epochs, @Nullable Duration duration) {}

    /** Opens GPUs for this many accelerators, if there are any. */
    Training(BenchContext bench, Dataset dataset, Workload workload, RankGpus hardware, int accelerators)
            throws IOException {
        this.bench = bench;
        this.dataset = dataset;
        this.workload = workload;
        this.hardware = hardware;
        devices = hardware.hasGpu() ? hardware.open(accelerators, false) : List.of();
        workload.describe(bench.draft());
        if (devices.isEmpty()) {
            bench.draft()
                    .simulated("The accelerators are simulated (" + hardware.whyNone()
                            + "): each sleeps for a batch's compute time, and utilization is MLPerf Storage's AU.");
        }
    }

    Trial run(String root, StorageProbe storage, int accelerators, Length length) throws IOException {
        DataLoader.Input input =
                new DataLoader.Input(root, dataset.files(), length.duration != null, new LongAdder(), new LongAdder());
        List<StepClock> paces = Stream.generate(
                        () -> new StepClock(workload.computeTime().toNanos()))
                .limit(accelerators)
                .toList();
        List<Probe> gpus = hardware.probes();
        List<Probe> probes = new ArrayList<>(List.of(() -> progress(paces, input, gpus.isEmpty())));
        probes.addAll(gpus);
        Trial trial = bench.measure(storage, probes, () -> {
            long deadline = length.duration == null ? Long.MAX_VALUE : Clock.SYSTEM.nanos() + length.duration.toNanos();
            Threads.together("balefs-accelerator", accelerators, i -> () -> {
                ShuffleOrder order = new ShuffleOrder(
                        dataset.files().size(),
                        workload.shuffle(),
                        length.duration == null ? length.epochs : Integer.MAX_VALUE,
                        bench.ranks().rank() * accelerators + i,
                        bench.ranks().size() * accelerators);
                try (DataLoader feed =
                        new DataLoader(input, order, workload, devices.isEmpty() ? 0 : RankGpus.DEVICE_BYTES)) {
                    return train(feed, paces.get(i), devices.isEmpty() ? null : devices.get(i), deadline);
                }
            });
            return figures(paces, gpus.stream().anyMatch(probe -> ((GpuProbe) probe).hasUtilization()));
        });
        if (input.errors().sum() > 0) {
            bench.draft()
                    .note(HumanFormat.count(input.errors().sum(), "read", "reads")
                            + " failed, and other files were read instead.");
        }
        return trial;
    }

    private boolean train(DataLoader feed, StepClock pace, @Nullable CudaDevice device, long deadline)
            throws IOException {
        long compute = workload.computeTime().toNanos();
        for (DataLoader.Batch batch; Clock.SYSTEM.nanos() < deadline && (batch = feed.take(deadline)) != null; ) {
            long end = pace.begin(batch.readyNanos()) + compute;
            if (device != null) {
                device.copyIn(batch.data(), 0, batch.bytes());
                device.spin(compute);
                end = Clock.SYSTEM.nanos();
            }
            while (Clock.SYSTEM.nanos() < end) {
                LockSupport.parkNanos(end - Clock.SYSTEM.nanos());
            }
            pace.end(end);
            feed.release(batch);
        }
        if (deadline != Long.MAX_VALUE) {
            pace.starveUntil(deadline);
        }
        return true;
    }

    private Probe.Reading progress(List<StepClock> paces, DataLoader.Input input, boolean withUtilization) {
        long now = Clock.SYSTEM.nanos();
        double steps = paces.stream().mapToDouble(pace -> pace.stepsBy(now)).sum();
        Map<Metric, Double> totals = new EnumMap<>(Map.of(
                Metric.SAMPLES_PER_SECOND,
                steps * workload.batch(),
                Metric.READ_BYTES_PER_SECOND,
                input.bytesRead().doubleValue()));
        if (withUtilization) {
            totals.put(
                    Metric.UTILIZATION_PERCENT,
                    100 * steps * workload.computeTime().toNanos() / 1e9 / paces.size());
        }
        return Probe.Reading.ofTotals(totals);
    }

    private Map<Metric, Double> figures(List<StepClock> paces, boolean sampledByNvml) throws UserError {
        if (paces.stream().anyMatch(pace -> pace.steps() < 2)) {
            throw new UserError("an accelerator got fewer than two batches of " + workload.batch() + " from "
                    + HumanFormat.count(dataset.files().size(), "file", "files")
                    + "; use a smaller --batch, more files, or a longer run");
        }
        Map<Metric, Double> figures = new EnumMap<>(Metric.class);
        figures.put(
                Metric.DATA_WAIT_PERCENT,
                paces.stream().mapToDouble(StepClock::dataWaitPercent).average().orElseThrow());
        if (!sampledByNvml) {
            figures.put(
                    Metric.UTILIZATION_PERCENT,
                    paces.stream()
                            .mapToDouble(StepClock::utilizationPercent)
                            .average()
                            .orElseThrow());
            if (!devices.isEmpty()) {
                bench.draft().note("Utilization is the timed kernel's share of the time, since NVML gave none.");
            }
        }
        return figures;
    }
}
