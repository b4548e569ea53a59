package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.TrainBench;
import io.balefs.measure.bench.Workload;
import io.balefs.measure.report.Metric;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "train",
        description = "Feed accelerators from real files, and measure their utilization.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class BenchTrainCommand implements Callable<Integer> {
    @Parameters(paramLabel = "PATH", description = "The dataset's directory.")
    String path;

    @Mixin
    WorkloadOptions.WithProfile workloadOptions;

    @Option(
            names = "--duration",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description =
                    "Read for this long, through failures, and report each dip. With --find-max, each trial's length.")
    @Nullable
    Duration duration;

    @Option(names = "--find-max", description = "Find the most simulated accelerators that stay above the mark.")
    boolean findMax;

    @Mixin
    SettlingOptions repeats;

    @Mixin
    DropCachesOption dropCaches;

    @Mixin
    ResultsOptions results;

    @Spec
    CommandSpec spec;

    @Override
    public Integer call() throws IOException {
        Workload workload = workloadOptions.workload(spec);
        String root = PathArguments.directory("dataset", path);
        return Benchmarks.run(
                "bench train", results, root, List.of(root), workloadOptions.simulate || findMax, (bench, hardware) -> {
                    TrainBench train = TrainBench.prepare(
                            bench, root, workloadOptions.maxFiles, workload, hardware, dropCaches.check());
                    if (findMax) {
                        train.findMaxAccelerators(duration);
                    } else if (duration != null) {
                        train.runFor(workloadOptions.accelerators, duration);
                    } else {
                        train.epochs(workloadOptions.accelerators, repeats.policy());
                    }
                    return Metric.UTILIZATION_PERCENT;
                });
    }
}
