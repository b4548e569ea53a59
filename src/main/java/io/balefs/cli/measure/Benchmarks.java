package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.measure.bench.BenchContext;
import io.balefs.measure.bench.RankExchange;
import io.balefs.measure.bench.RankGpus;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Environment;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportFiles;
import io.balefs.measure.report.RunBuilder;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.util.List;

/** Connects a benchmark to the command line: its result files, the console and the exit status. */
final class Benchmarks {
    private Benchmarks() {}

    interface Body {
        /** Adds the measurements to the report, and returns the metric that is its headline. */
        Metric run(BenchContext bench, RankGpus hardware) throws IOException;
    }

    private record Notes(List<String> all) {}

    /**
     * Runs a benchmark on this rank, and returns the exit status. The first rank reports for all of them.
     *
     * @param path a path on the measured filesystem, or empty if the benchmark makes its own filesystem
     * @param datasets the directories in which no result may be saved
     * @param simulate whether to simulate the accelerators even if there is a GPU
     */
    static int run(String kind, ResultsOptions results, String path, List<String> datasets, boolean simulate, Body body)
            throws IOException {
        RunBuilder report = new RunBuilder(kind);
        TaskRank rank = kind.equals("demo") ? TaskRank.ALONE : TaskRank.fromEnvironment();
        ReportFiles files = results.prepare(datasets);
        try (RankExchange ranks = new RankExchange(rank, files.directory())) {
            BenchContext bench = new BenchContext(report, ranks, Console::note);
            if (!path.isEmpty() && StorageProbe.of(path).mount().type().equals(StorageProbe.SIMULATED)) {
                report.simulated("The shared filesystem is simulated.");
            }
            try (RankGpus hardware = new RankGpus(bench, simulate)) {
                Metric headline = body.run(bench, hardware);
                ranks.gather(new Notes(report.notes()), Notes.class).forEach(notes -> notes.all.forEach(report::note));
                ranks.finish();
                if (ranks.isFirst()) {
                    results.publish(
                            report.finish(headline, Environment.capture(ranks.size(), hardware.names(), path)), files);
                }
            }
        }
        return report.hasFailed() ? ExitStatus.FAILED : 0;
    }
}
