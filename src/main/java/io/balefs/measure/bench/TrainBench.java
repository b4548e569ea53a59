package io.balefs.measure.bench;

import io.balefs.measure.report.Metric;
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
    private final CacheDropper caches;

    private TrainBench(
            BenchContext bench,
            String root,
            Dataset dataset,
            Workload workload,
            RankGpus rankGpus,
            boolean dropsCaches) {
        this.bench = bench;
        this.report = bench.report();
        this.root = root;
        this.workload = workload;
        this.rankGpus = rankGpus;
        this.dataset = dataset;
        caches = new CacheDropper(bench, dropsCaches);
    }

    /**
     * Lists the dataset and describes it in the report. {@code dropsCaches} allows dropping the whole node's cached
     * names before each cold trial.
     */
    public static TrainBench prepare(
            BenchContext bench, String root, int maxFiles, Workload workload, RankGpus rankGpus, boolean dropsCaches)
            throws IOException {
        bench.progress("Listing " + root);
        Dataset dataset = Dataset.scanFiles(root, maxFiles);
        Dataset.describe(List.of(dataset), bench.report());
        bench.report().subject.put("path", root);
        bench.report().findings.put("pass_mark_percent", workload.passMark());
        return new TrainBench(bench, root, dataset, workload, rankGpus, dropsCaches);
    }

    /** Runs a cold and then a warm trial for each repeat. 0 accelerators means the default number. */
    public void epochs(int accelerators, RepeatPolicy repeats) throws IOException {
        int count = chooseAcceleratorCount(accelerators);
        TrainReport verdict = verdict();
        try (Training training = training(count)) {
            repeats.run(
                    bench,
                    title -> {
                        dropCaches();
                        for (String state : List.of("cold", "warm")) {
                            bench.progress(title + ": " + state + " epoch");
                            Trial trial = training.run(List.of(root), bench.countersOf(root), count, null);
                            report.repeats("epoch", state).add(trial);
                        }
                    },
                    verdict::isSettled);
        }
        verdict.writeEpochs();
    }

    /** Runs one long trial, which counts failed reads and finds the dips in throughput. */
    public void runFor(int accelerators, Duration duration) throws IOException {
        int count = chooseAcceleratorCount(accelerators);
        report.settings.put("duration", HumanFormat.seconds(duration.toMillis() / 1e3));
        Trial trial;
        try (Training training = training(count)) {
            dropCaches();
            bench.progress("Reading for " + report.settings.get("duration"));
            trial = training.run(List.of(root), bench.countersOf(root), count, duration);
        }
        report.repeats("whole run", "").add(trial);
        double roundSeconds = (double) workload.workers()
                * workload.batch()
                * count
                * bench.ranks().size()
                / trial.get(Metric.SAMPLES_PER_SECOND);
        verdict().writeLongRun(ThroughputDips.find(trial.timeline(), Math.max(1, 2 * roundSeconds)));
    }

    /**
     * Finds the most accelerators that stay above the pass mark. It doubles each rank's count until a trial fails, and
     * then bisects.
     */
    public void findMaxAccelerators(@Nullable Duration duration) throws IOException {
        int passed = 0;
        try (Training training = training(1)) {
            for (int failed = MAX_ACCELERATORS + 1; failed - passed > 1; ) {
                int count = failed > MAX_ACCELERATORS ? Math.max(1, 2 * passed) : (passed + failed) / 2;
                String name = HumanFormat.count((long) count * bench.ranks().size(), "accelerator", "accelerators");
                dropCaches();
                bench.progress("Trying " + name);
                Trial trial = training.run(
                        List.of(root),
                        bench.countersOf(root),
                        count,
                        Objects.requireNonNullElse(duration, SEARCH_TRIAL));
                report.repeats(name, "").add(trial);
                if (trial.get(Metric.UTILIZATION_PERCENT) >= workload.passMark()) {
                    passed = count;
                } else {
                    failed = count;
                }
            }
        }
        verdict().writeSearch((long) passed * bench.ranks().size(), passed == MAX_ACCELERATORS);
    }

    private Training training(int accelerators) throws IOException {
        return new Training(bench, List.of(dataset), workload, rankGpus, accelerators);
    }

    private TrainReport verdict() {
        return new TrainReport(report, root, workload, rankGpus.hasGpu());
    }

    private int chooseAcceleratorCount(int accelerators) {
        int count = accelerators > 0 ? accelerators : rankGpus.defaultCount();
        report.settings.put(
                "accelerators", Integer.toString(count * bench.ranks().size()));
        return count;
    }

    private void dropCaches() throws IOException {
        caches.dropPages(root, dataset.files());
        caches.dropNames(List.of(root));
    }
}
