package io.balefs.measure.bench;

import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
import io.balefs.measure.report.Trial;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Cleanup;
import io.balefs.util.HumanFormat;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Stream;

/** {@code bench checkpoint}: every writer saves its share at once with fsync, and then reads it back cold. */
public final class CheckpointBench {
    private static final int BLOCK_BYTES = 8 << 20;
    private static final int WRITERS_OF_A_SINGLE_RANK = 8;

    /** Checkpoints that cost no more of the GPUs' time than this are not worth a change. */
    private static final int MAX_LOST_PERCENT = 5;

    private final BenchContext bench;
    private final Plan plan;
    private final int writersPerRank;
    private final long bytesPerWriter;
    private final LongAdder bytesMoved = new LongAdder();

    /**
     * What to write.
     *
     * @param fullBytes the real checkpoint's size, of which one part in {@code scaleDown} is written
     * @param writers the number for each rank, or 0 for the default
     */
    public record Plan(
            String directory, double fullBytes, double scaleDown, int writers, Duration interval, int repeats) {}

    public CheckpointBench(BenchContext bench, Plan plan) {
        this.bench = bench;
        this.plan = plan;
        int defaultWriters = bench.ranks().size() > 1 ? 1 : WRITERS_OF_A_SINGLE_RANK;
        writersPerRank = plan.writers > 0 ? plan.writers : defaultWriters;
        bytesPerWriter = (long) Math.max(
                1,
                plan.fullBytes / plan.scaleDown / writersPerRank / bench.ranks().size());
    }

    /** Returns bytes that storage cannot compress. */
    static NativeBuffer randomBytes(int bytes) {
        NativeBuffer buffer = NativeBuffer.allocate(bytes);
        SplittableRandom random = new SplittableRandom();
        for (int at = 0; at < bytes; at += Long.BYTES) {
            buffer.bytes().putLong(at, random.nextLong());
        }
        return buffer;
    }

    public void run() throws IOException {
        RunBuilder report = bench.report();
        long writers = (long) writersPerRank * bench.ranks().size();
        report.subject.put("directory", plan.directory);
        report.settings.put("checkpoint", HumanFormat.decimalSize(plan.fullBytes));
        report.settings.put(
                "written",
                HumanFormat.count(writers, "file", "files") + " of "
                        + HumanFormat.decimalSize((double) bytesPerWriter));
        report.settings.put("interval", HumanFormat.seconds(plan.interval.toMillis() / 1e3));
        try (TemporaryDirectory scratch = new TemporaryDirectory(plan.directory, ".balefs-bench-", "DIR")) {
            BenchContext.requireFreeSpace(
                    scratch.path(), (long) ((double) bytesPerWriter * writers), writers, "raise --scale-down");
            for (int repeat = 1; repeat <= plan.repeats; repeat++) {
                bench.progress("Repeat " + repeat + " of " + plan.repeats + ": " + report.settings.get("written"));
                repeat(scratch.path());
            }
        }
        ReportRow flush = report.cases().get(0);
        ReportRow resume = report.cases().get(1);
        report.findings.put("checkpoint_bytes", Math.round(plan.fullBytes));
        report.findings.put("flush_seconds", flush.mean(Metric.FULL_SIZE_SECONDS));
        report.findings.put("gpu_time_lost_percent", flush.mean(Metric.GPU_TIME_LOST_PERCENT));
        report.findings.put("resume_seconds", resume.mean(Metric.FULL_SIZE_SECONDS));
        report.verdict.add("A checkpoint of " + HumanFormat.decimalSize(plan.fullBytes) + " flushes in "
                + HumanFormat.seconds(flush.mean(Metric.FULL_SIZE_SECONDS)) + ", which after every "
                + report.settings.get("interval") + " of training costs "
                + HumanFormat.percent(flush.mean(Metric.GPU_TIME_LOST_PERCENT))
                + " of GPU time. A cold resume reads it in "
                + HumanFormat.seconds(resume.mean(Metric.FULL_SIZE_SECONDS)) + ".");
        if (plan.scaleDown != 1) {
            report.verdict.add("These times are extrapolated from a checkpoint " + HumanFormat.number(plan.scaleDown)
                    + " times smaller, which a storage system's write cache can flatter.");
        }
        report.note(CacheDropper.describePages(StorageProbe.of(plan.directory).mount()));
        summarize(flush, resume);
    }

    private void summarize(ReportRow flush, ReportRow resume) {
        RunBuilder report = bench.report();
        Estimate lost = flush.get(Metric.GPU_TIME_LOST_PERCENT);
        boolean isCheap = lost.mean() <= MAX_LOST_PERCENT;
        boolean settled = lost.settles(MAX_LOST_PERCENT, 1);
        Tone tone = !settled ? Tone.UNSURE : isCheap ? Tone.GOOD : Tone.BAD;
        report.summary = new Summary(
                tone,
                isCheap
                        ? "Keep this storage and this interval: checkpoints cost little."
                        : "Save checkpoints less often or in the background, or get more write bandwidth.",
                "Saving takes " + flush.format(Metric.FULL_SIZE_SECONDS) + ", which costs "
                        + flush.format(Metric.GPU_TIME_LOST_PERCENT) + " of GPU time. Up to " + MAX_LOST_PERCENT
                        + " % counts as little.",
                Summary.confidenceOf(plan.repeats, settled),
                List.of(Summary.command(
                        "size",
                        "--checkpoint-size",
                        HumanFormat.decimalSize(plan.fullBytes).replace(" ", ""),
                        "--checkpoint-interval",
                        Math.max(60, plan.interval.toSeconds()) + "s")));
        if (plan.scaleDown > 1 && isCheap) {
            report.doubt("A write cache can flatter a checkpoint that is scaled down; try a smaller --scale-down.");
        }
        report.terms.put(flush.title(), "all writers save their shares at once, with fsync");
        report.terms.put(resume.title(), "they read their shares back, with nothing in the node's memory");
        report.plot(flush.title(), tone, flush);
        report.plot(resume.title(), Tone.NEUTRAL, resume);
        report.chart(
                "Time for a whole checkpoint",
                Metric.FULL_SIZE_SECONDS,
                report.cases(),
                row -> row.name().equals(flush.name()) ? tone : Tone.NEUTRAL);
    }

    private void repeat(String scratch) throws IOException {
        Trial flush = trial(scratch, Metric.WRITE_BYTES_PER_SECOND, this::write);
        double seconds = flush.get(Metric.FULL_SIZE_SECONDS);
        bench.report()
                .repeats("flush", "")
                .add(flush.with(Map.of(
                        Metric.GPU_TIME_LOST_PERCENT, 100 * seconds / (seconds + plan.interval.toMillis() / 1e3))));
        for (int writer = 0; writer < writersPerRank; writer++) {
            try (Fd file = Fd.open(scratch + "/" + writer, Fd.O_RDONLY)) {
                file.dropPages();
            }
        }
        bench.report().repeats("resume", "cold").add(trial(scratch, Metric.READ_BYTES_PER_SECOND, this::read));
        for (int writer = 0; writer < writersPerRank; writer++) {
            Fd.CWD.remove(Name.of(scratch + "/" + writer));
        }
    }

    private interface Transfer {
        void run(String path, NativeBuffer block) throws IOException;
    }

    private Trial trial(String scratch, Metric rate, Transfer transfer) throws IOException {
        List<NativeBuffer> blocks = Stream.generate(() -> randomBytes(BLOCK_BYTES))
                .limit(writersPerRank)
                .toList();
        Trial trial = bench.measure(
                bench.countersOf(scratch),
                List.of(() -> Probe.Reading.ofTotals(Map.of(rate, bytesMoved.doubleValue()))),
                () -> {
                    Threads.together("balefs-writer", writersPerRank, writer -> () -> {
                        try (NativeBuffer block = blocks.get(writer)) {
                            transfer.run(scratch + "/" + writer, block);
                            return true;
                        } catch (ErrnoException e) {
                            throw new UserError("cannot use " + scratch, e);
                        }
                    });
                    return Map.of();
                });
        double seconds = trial.get(Metric.SECONDS);
        return trial.with(Map.of(
                Metric.FULL_SIZE_SECONDS, seconds * plan.scaleDown, rate, plan.fullBytes / plan.scaleDown / seconds));
    }

    private void write(String path, NativeBuffer block) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL)) {
            for (long done = 0; done < bytesPerWriter && !Cleanup.isStopping(); done += BLOCK_BYTES) {
                for (int page = 0; page < BLOCK_BYTES; page += NativeBuffer.PAGE_BYTES) {
                    block.bytes().putLong(page, done); // keeps storage from deduplicating the blocks
                }
                int length = (int) Math.min(BLOCK_BYTES, bytesPerWriter - done);
                file.write(block, 0, length);
                bytesMoved.add(length);
            }
            file.sync();
        }
    }

    private void read(String path, NativeBuffer block) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            for (int count; (count = file.read(block, 0, BLOCK_BYTES)) > 0; ) {
                bytesMoved.add(count);
            }
        }
    }
}
