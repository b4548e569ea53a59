package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * {@code bench train}: whether a path delivers data as fast as accelerators consume it, and for how many accelerators.
 */
public final class TrainBench {
    private static final int MAX_ACCELERATORS = 64;
    private static final Duration SEARCH_TRIAL = Duration.ofSeconds(10);

    private final BenchContext bench;
    private final RunBuilder report;
    private final String root;
    private final Workload workload;
    private final RankGpus rankGpus;
    private final Dataset dataset;

    private TrainBench(BenchContext bench, String root, Dataset dataset, Workload workload, RankGpus rankGpus) {
        this.bench = bench;
        this.report = bench.report();
        this.root = root;
        this.workload = workload;
        this.rankGpus = rankGpus;
        this.dataset = dataset;
    }

    /** Lists the dataset and describes it in the report. */
    public static TrainBench prepare(
            BenchContext bench, String root, int maxFiles, Workload workload, RankGpus rankGpus) throws IOException {
        bench.progress("Listing " + root);
        Dataset dataset = Dataset.scan(root, maxFiles);
        dataset.describe(root, bench);
        bench.report().subject.put("path", root);
        bench.report().findings.put("pass_mark_percent", workload.passMark());
        return new TrainBench(bench, root, dataset, workload, rankGpus);
    }

    /** Runs a cold and then a warm trial for each repeat. 0 accelerators means the default number. */
    public void epochs(int accelerators, int repeats) throws IOException {
        int count = chooseAcceleratorCount(accelerators);
        Training training = new Training(bench, dataset, workload, rankGpus, count);
        for (int repeat = 1; repeat <= repeats; repeat++) {
            dropCaches();
            for (String state : List.of("cold", "warm")) {
                bench.progress("Repeat " + repeat + " of " + repeats + ": " + state + " epoch");
                report.repeats("epoch", state)
                        .add(training.run(root, StorageProbe.of(root), count, new Training.Length(1, null)));
            }
        }
        writeVerdict();
    }

    /** Runs one long trial, which counts failed reads and finds the dips in throughput. */
    public void runFor(int accelerators, Duration duration) throws IOException {
        int count = chooseAcceleratorCount(accelerators);
        Training training = new Training(bench, dataset, workload, rankGpus, count);
        report.settings.put("duration", HumanFormat.seconds(duration.toMillis() / 1e3));
        dropCaches();
        bench.progress("Reading for " + report.settings.get("duration"));
        Trial trial = training.run(root, StorageProbe.of(root), count, new Training.Length(0, duration));
        report.repeats("whole run", "").add(trial);
        writeVerdict();
        double roundSeconds = (double) workload.workers()
                * workload.batch()
                * count
                * bench.ranks().size()
                / trial.get(Metric.SAMPLES_PER_SECOND);
        List<ThroughputDips.Dip> dips = ThroughputDips.find(trial.timeline(), Math.max(1, 2 * roundSeconds));
        report.findings.put("dips", dips);
        report.verdict.addAll(
                dips.isEmpty()
                        ? List.of("Throughput had no dip.")
                        : dips.stream().map(ThroughputDips.Dip::describe).toList());
    }

    /**
     * Finds the most accelerators that stay above the pass mark. It doubles each rank's count until a trial fails, and
     * then bisects.
     */
    public void findMaxAccelerators(@Nullable Duration duration) throws IOException {
        Training training = new Training(bench, dataset, workload, rankGpus, 1);
        Training.Length length = new Training.Length(0, Objects.requireNonNullElse(duration, SEARCH_TRIAL));
        int passed = 0;
        for (int failed = MAX_ACCELERATORS + 1; failed - passed > 1; ) {
            int count = failed > MAX_ACCELERATORS ? Math.max(1, 2 * passed) : (passed + failed) / 2;
            String name = HumanFormat.count((long) count * bench.ranks().size(), "accelerator", "accelerators");
            dropCaches();
            bench.progress("Trying " + name);
            Trial trial = training.run(root, StorageProbe.of(root), count, length);
            report.repeats(name, "").add(trial);
            if (trial.get(Metric.UTILIZATION_PERCENT) >= workload.passMark()) {
                passed = count;
            } else {
                failed = count;
            }
        }
        long maxAccelerators = (long) passed * bench.ranks().size();
        report.findings.put("max_accelerators", maxAccelerators);
        report.verdict.add((passed == MAX_ACCELERATORS ? "At least " : "At most ")
                + HumanFormat.count(maxAccelerators, "simulated accelerator stays", "simulated accelerators stay")
                + " above the mark of " + HumanFormat.percent(workload.passMark()) + ".");
    }

    private int chooseAcceleratorCount(int accelerators) {
        int count = accelerators > 0 ? accelerators : rankGpus.defaultCount();
        report.settings.put(
                "accelerators", Integer.toString(count * bench.ranks().size()));
        return count;
    }

    private void dropCaches() throws IOException {
        CacheDropper.dropPages(bench, root, dataset.files());
        CacheDropper.dropDentries(bench);
    }

    private void writeVerdict() {
        for (ReportRow row : report.cases()) {
            boolean passed = row.mean(Metric.UTILIZATION_PERCENT) >= workload.passMark();
            report.findings.putIfAbsent("passed", passed);
            report.findings.putIfAbsent(Metric.UTILIZATION_PERCENT.key(), row.mean(Metric.UTILIZATION_PERCENT));
            report.verdict.add((passed ? "Pass" : "Below the mark") + " (" + row.title() + "): "
                    + (rankGpus.hasGpu() ? "GPU" : "simulated") + " utilization is "
                    + HumanFormat.percent(row.mean(Metric.UTILIZATION_PERCENT)) + " against a mark of "
                    + HumanFormat.percent(workload.passMark()) + ", at "
                    + HumanFormat.number(row.mean(Metric.SAMPLES_PER_SECOND))
                    + " samples/s with " + HumanFormat.percent(row.mean(Metric.DATA_WAIT_PERCENT)) + " data wait.");
        }
    }
}
