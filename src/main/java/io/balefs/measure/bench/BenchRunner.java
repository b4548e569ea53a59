package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.Run;
import io.balefs.measure.report.RunBuilder;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.util.List;
import java.util.function.Consumer;

/** Runs a benchmark on this rank, in step with the other ranks. The first rank reports for all of them. */
public final class BenchRunner {
    private final TaskRank rank;
    private final String sharedDirectory;
    private final Consumer<String> progress;
    private final Publisher publisher;

    /** The part that differs from one benchmark to another. */
    public interface Benchmark {
        /** Adds the measurements to the report, and returns the metric that is its headline. */
        Metric run(BenchContext bench, RankGpus rankGpus) throws IOException;
    }

    /** Prints and saves the finished report. It is called on the first rank only. */
    public interface Publisher {
        void publish(Run report) throws IOException;
    }

    private record Notes(List<String> all) {}

    /** The ranks exchange their results through files in {@code sharedDirectory}. */
    public BenchRunner(TaskRank rank, String sharedDirectory, Consumer<String> progress, Publisher publisher) {
        this.rank = rank;
        this.sharedDirectory = sharedDirectory;
        this.progress = progress;
        this.publisher = publisher;
    }

    /**
     * Returns whether the benchmark ran without a failure.
     *
     * @param path a path on the measured filesystem, or empty if the benchmark makes its own filesystem
     * @param simulate whether to simulate the accelerators even if there is a GPU
     */
    public boolean run(String kind, String path, boolean simulate, Benchmark benchmark) throws IOException {
        RunBuilder report = new RunBuilder(kind);
        try (RankExchange ranks = RankExchange.join(rank, sharedDirectory)) {
            BenchContext bench = new BenchContext(report, ranks, progress);
            if (!path.isEmpty() && StorageProbe.of(path).mount().type().equals(StorageProbe.SIMULATED)) {
                report.simulated("The shared filesystem is simulated.");
            }
            try (RankGpus rankGpus = RankGpus.find(bench, simulate)) {
                Metric headline = benchmark.run(bench, rankGpus);
                ranks.gather(new Notes(report.notes()), Notes.class).forEach(notes -> notes.all.forEach(report::note));
                ranks.finish();
                if (ranks.isFirst()) {
                    publisher.publish(
                            report.finish(headline, Environment.capture(ranks.size(), rankGpus.names(), path)));
                }
            }
        }
        return !report.hasFailed();
    }
}
