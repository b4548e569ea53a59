package io.balefs.cli.measure;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.measure.bench.BenchRunner;
import io.balefs.measure.report.ReportFiles;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.util.List;

/** Connects a benchmark to the command line: its result files, the console and the exit status. */
final class Benchmarks {
    private Benchmarks() {}

    /**
     * Runs a benchmark on this rank, and returns the exit status. The first rank reports for all of them.
     *
     * @param path a path on the measured filesystem, or empty if the benchmark makes its own filesystem
     * @param datasets the directories in which no result may be saved
     * @param simulate whether to simulate the accelerators even if there is a GPU
     */
    static int run(
            String kind,
            ResultsOptions results,
            String path,
            List<String> datasets,
            boolean simulate,
            BenchRunner.Benchmark benchmark)
            throws IOException {
        TaskRank rank = kind.equals("demo") ? TaskRank.SINGLE_TASK : TaskRank.fromEnvironment();
        ReportFiles files = results.prepare(datasets);
        BenchRunner runner =
                new BenchRunner(rank, files.directory(), Console::note, report -> results.publish(report, files));
        return runner.run(kind, path, simulate, benchmark) ? 0 : ExitStatus.FAILED;
    }
}
