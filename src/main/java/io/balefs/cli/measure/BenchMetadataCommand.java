package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.measure.bench.MetadataBench;
import io.balefs.measure.report.Metric;
import io.balefs.mount.PathArguments;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
        name = "metadata",
        description = "Measure create, stat, open, readdir and unlink on a dataset's filesystem.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class BenchMetadataCommand implements Callable<Integer> {
    @Parameters(paramLabel = "PATH", description = "The dataset that file sizes are drawn from. It is not changed.")
    String path;

    @Option(
            names = "--clients",
            paramLabel = "N",
            split = ",",
            converter = OptionValues.SmallCount.class,
            defaultValue = "1,4,16",
            description = "The sweep, for each rank (default: 1,4,16).")
    List<Integer> clients = new ArrayList<>();

    @Option(
            names = "--files",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "Files for each client (default: 500).")
    int files = 500;

    @Option(names = "--scratch", paramLabel = "DIR", description = "Where to create them (default: beside PATH).")
    @Nullable
    String scratch;

    @Mixin
    RepeatsOption repeats;

    @Mixin
    DropCachesOption dropCaches;

    @Mixin
    ResultsOptions results;

    @Override
    public Integer call() throws IOException {
        String root = PathArguments.directory("dataset", path);
        String parent = scratch == null ? null : PathArguments.outside(root, "scratch directory", scratch);
        return Benchmarks.run(
                "bench metadata",
                results,
                Objects.requireNonNullElse(parent, root),
                List.of(root),
                true,
                (bench, hardware) -> {
                    MetadataBench.prepare(bench, root, files)
                            .run(parent, List.copyOf(new TreeSet<>(clients)), repeats.count, dropCaches.check());
                    return Metric.OPERATIONS_PER_SECOND;
                });
    }
}
