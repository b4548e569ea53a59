package io.balefs.measure.bench;

import io.balefs.measure.gpu.CudaDevice;
import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Trial;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A simulated training job. Each accelerator has a thread that takes batches of real files from its own {@link
 * DataLoader}, and then keeps a GPU busy with a timed kernel, or sleeps, for the compute time. After each step the
 * accelerators meet at a {@link StepBarrier}.
 */
final class Training implements AutoCloseable {
    static final String FEW_STEPS_REMEDY = "use more files or a smaller --batch.";

    private static final int MIN_BATCHES_PER_WORKER = 4;

    /** A trial of few steps is still believed if it is at most this many times as long as the steps that count. */
    private static final double MAX_HIDDEN_FACTOR = 1.25;

    private final BenchContext bench;
    private final List<Dataset> datasets;
    private final int files;
    private final Workload workload;
    private final RankGpus rankGpus;
    private final List<CudaDevice> devices;
    private final RankLink ranks;

    /** Opens GPUs for this many accelerators, if there are any. An epoch reads the files of all the datasets. */
    Training(BenchContext bench, List<Dataset> datasets, Workload workload, RankGpus rankGpus, int accelerators)
            throws IOException {
        this.bench = bench;
        this.datasets = datasets;
        this.workload = workload;
        this.rankGpus = rankGpus;
        files = datasets.stream().mapToInt(dataset -> dataset.files().size()).sum();
        devices = rankGpus.hasGpu() ? rankGpus.open(accelerators, false) : List.of();
        workload.describe(bench.report());
        if (devices.isEmpty()) {
            bench.report()
                    .simulated("The accelerators are simulated (" + rankGpus.noGpuReason()
                            + "): each sleeps for a batch's compute time.");
        }
        bench.report()
                .note(
                        "Utilization is the share of the time that "
                                + (devices.isEmpty() ? "an accelerator computes" : "the timed kernel runs")
                                + ", without the first step, as in MLPerf Storage. All accelerators wait for the slowest after every step.");
        ranks = RankLink.connect(bench);
    }

    /**
     * Runs one trial, which lasts for {@code duration} if that is given, and otherwise for one epoch.
     *
     * @param roots where to read each of the datasets
     */
    Trial run(List<String> roots, List<StorageProbe> storage, int accelerators, @Nullable Duration duration)
            throws IOException {
        DataLoader.Input input =
                new DataLoader.Input(index -> pathOf(roots, index), duration != null, new LongAdder(), new LongAdder());
        List<StepClock> clocks = Stream.generate(
                        () -> new StepClock(workload.computeTime().toNanos()))
                .limit(accelerators)
                .toList();
        List<Probe> probes = List.of(
                () -> progress(clocks, input),
                GpuProbe.besideTimedKernel(
                        rankGpus.watched(), () -> clocks.get(0).nanosSinceFirstStep(Clock.SYSTEM.nanos())));
        Trial trial = bench.measure(storage, probes, () -> {
            StepBarrier barrier = new StepBarrier(accelerators, ranks);
            long deadlineNanos = duration == null ? Long.MAX_VALUE : Clock.SYSTEM.nanos() + duration.toNanos();
            Threads.together("balefs-accelerator", accelerators, i -> () -> {
                ShuffleOrder order = new ShuffleOrder(
                        files,
                        workload.shuffle(),
                        duration == null ? 1 : Integer.MAX_VALUE,
                        bench.ranks().rank() * accelerators + i,
                        bench.ranks().size() * accelerators);
                try (DataLoader loader =
                        DataLoader.start(input, order, workload, devices.isEmpty() ? 0 : RankGpus.DEVICE_BYTES)) {
                    train(loader, clocks.get(i), barrier, devices.isEmpty() ? null : devices.get(i), deadlineNanos);
                } finally {
                    barrier.meet(StepBarrier.ENDED);
                }
                return true;
            });
            return metrics(clocks);
        });
        doubtIfFewSteps(trial, clocks.get(0).steps());
        if (input.errors().sum() > 0) {
            bench.report()
                    .note(HumanFormat.count(input.errors().sum(), "read", "reads")
                            + " failed, and other files were read instead.");
        }
        if (!rankGpus.watched().isEmpty()) {
            bench.report()
                    .note(
                            "NVML's own utilization lags by up to 2 s, so it is given only from 2 s after the first step, and not for a shorter trial.");
        }
        return trial;
    }

    /**
     * Every worker loads a batch before the first step, which does not count. In a short trial that hides most waiting.
     */
    private void doubtIfFewSteps(Trial trial, long steps) {
        long enough = (long) MIN_BATCHES_PER_WORKER * workload.workers();
        if (steps < enough && trial.get(Metric.SECONDS) > MAX_HIDDEN_FACTOR * trial.get(Metric.STEADY_SECONDS)) {
            bench.report()
                    .doubt("An accelerator took fewer than " + enough
                            + " steps, so much of its data was loaded before the first step, which does not count. That overstates utilization; "
                            + FEW_STEPS_REMEDY);
        }
    }

    private String pathOf(List<String> roots, int index) {
        int dataset = 0;
        for (; index >= datasets.get(dataset).files().size(); dataset++) {
            index -= datasets.get(dataset).files().size();
        }
        return LocalPaths.join(
                roots.get(dataset), datasets.get(dataset).files().get(index).toString());
    }

    private void train(
            DataLoader loader, StepClock clock, StepBarrier barrier, @Nullable CudaDevice device, long deadlineNanos)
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
            long met = barrier.meet(end);
            if (met == StepBarrier.ENDED) {
                break;
            }
            clock.meet(met);
        }
        if (deadlineNanos != Long.MAX_VALUE) {
            clock.waitUntil(Math.min(deadlineNanos, Clock.SYSTEM.nanos()));
        }
    }

    private Probe.Reading progress(List<StepClock> clocks, DataLoader.Input input) {
        long now = Clock.SYSTEM.nanos();
        double steps = clocks.stream().mapToDouble(clock -> clock.stepsBy(now)).sum();
        return Probe.Reading.ofTotals(Map.of(
                Metric.SAMPLES_PER_SECOND,
                steps * workload.batch(),
                Metric.READ_BYTES_PER_SECOND,
                input.bytesRead().doubleValue(),
                Metric.UTILIZATION_PERCENT,
                100 * steps * workload.computeTime().toNanos() / 1e9 / clocks.size()));
    }

    private Map<Metric, Double> metrics(List<StepClock> clocks) throws UserError {
        if (clocks.stream().anyMatch(clock -> clock.steps() < 2)) {
            throw new UserError("an accelerator got fewer than two batches of " + workload.batch() + " from "
                    + HumanFormat.count(files, "file", "files")
                    + "; use a smaller --batch, more files, or a longer run");
        }
        return Metric.merge(clocks.stream()
                .map(clock -> Map.of(
                        Metric.UTILIZATION_PERCENT,
                        clock.utilizationPercent(),
                        Metric.DATA_WAIT_PERCENT,
                        clock.dataWaitPercent(),
                        Metric.STEADY_SECONDS,
                        clock.steadySeconds()))
                .toList());
    }

    @Override
    public void close() throws IOException {
        ranks.close();
    }
}
