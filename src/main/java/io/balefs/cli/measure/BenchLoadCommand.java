package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.LoadBench;
import io.balefs.measure.report.Metric;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
        name = "load",
        description = "Load a model cold, by each method and with more and more replicas.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class BenchLoadCommand implements Callable<Integer> {
    @Parameters(paramLabel = "FILE", arity = "1..*", description = "safetensors files, PyTorch .bin files, or both.")
    List<String> files = new ArrayList<>();

    @Option(
            names = "--loaders",
            paramLabel = "N",
            split = ",",
            converter = OptionValues.SmallCount.class,
            defaultValue = "1,4,8,16,32",
            description = "The sweep, for each rank (default: 1,4,8,16,32).")
    List<Integer> loaders = new ArrayList<>();

    @Option(
            names = "--startup-time",
            paramLabel = "DURATION",
            converter = OptionValues.PositiveDuration.class,
            description = "A replica's whole start-up, of which storage should take at most a fifth.")
    @Nullable
    Duration startup;

    @Option(names = "--no-gpu", description = "Load into host memory even if there is a GPU.")
    boolean noGpu;

    @Mixin
    RepeatsOption repeats;

    @Mixin
    ResultsOptions results;

    @Override
    public Integer call() throws IOException {
        List<String> paths = new ArrayList<>();
        for (String file : files) {
            paths.add(PathArguments.resolve("file", file));
        }
        return Benchmarks.run("bench load", results, paths.get(0), List.of(), noGpu, (bench, hardware) -> {
            LoadBench.prepare(bench, paths, hardware).run(List.copyOf(new TreeSet<>(loaders)), startup, repeats.count);
            return Metric.SECONDS;
        });
    }
}
