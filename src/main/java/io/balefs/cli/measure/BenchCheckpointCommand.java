package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.CheckpointBench;
import io.balefs.measure.report.Metric;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
        name = "checkpoint",
        description = "Write a checkpoint from all ranks at once, and read it back cold.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class BenchCheckpointCommand implements Callable<Integer> {
    @Parameters(
            paramLabel = "DIR",
            description = "Where checkpoints go. A scratch directory is made in it, and removed.")
    String directory;

    @Option(
            names = "--parameters",
            paramLabel = "N",
            converter = OptionValues.Parameters.class,
            description = "The model's size, such as 70B or 70e9 (default: 100M).")
    double parameters = 100e6;

    @Option(
            names = "--bytes-per-parameter",
            paramLabel = "N",
            converter = OptionValues.Positive.class,
            description = "Weights and optimizer state (default: 14, which is 2 + 12).")
    double bytesPerParameter = 14;

    @Option(
            names = "--scale-down",
            paramLabel = "FACTOR",
            converter = OptionValues.Positive.class,
            description = "Write this many times less, and extrapolate (default: 1).")
    double scaleDown = 1;

    @Option(
            names = "--writers",
            paramLabel = "N",
            converter = OptionValues.SmallCount.class,
            description = "For each rank (default: 8, or 1 under a launcher).")
    int writers;

    @Option(
            names = "--interval",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "Training time between checkpoints (default: 10m).")
    Duration interval = Duration.ofMinutes(10);

    @Mixin
    RepeatsOption repeats;

    @Mixin
    ResultsOptions results;

    @Override
    public Integer call() throws IOException {
        String root = PathArguments.directory("directory", directory);
        return Benchmarks.run("bench checkpoint", results, root, List.of(), true, (bench, hardware) -> {
            new CheckpointBench(
                            bench,
                            new CheckpointBench.Plan(
                                    root, parameters * bytesPerParameter, scaleDown, writers, interval, repeats.count))
                    .run();
            return Metric.SECONDS;
        });
    }
}
