package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.cli.mount.MountConfigFile;
import io.balefs.fuse.Mounter;
import io.balefs.measure.bench.Ladder;
import io.balefs.measure.bench.LadderVerdict;
import io.balefs.measure.bench.Workload;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackSearch;
import io.balefs.source.PosixSource;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "ladder",
        description = "Run a job raw, packed, with the metadata cache and with staging, and say which rung to take.",
        sortOptions = false,
        abbreviateSynopsis = true)
final class BenchLadderCommand implements Callable<Integer> {
    @Parameters(index = "0", paramLabel = "SOURCE", description = "The dataset's directory.")
    String sourceArgument;

    @Parameters(
            index = "1..*",
            paramLabel = "COMMAND",
            description = "After --, your own training command; {} stands for the dataset's path.")
    List<String> command = new ArrayList<>();

    @Option(
            names = "--candidate",
            paramLabel = "NAME=PATH",
            description = "A copy of the dataset on other storage, as a further rung. Repeat it from cheap to heavy.")
    Map<String, String> candidates = new LinkedHashMap<>();

    @Option(
            names = "--gpus",
            paramLabel = "N",
            converter = OptionValues.Count.class,
            description = "GPUs to count the returned hours for (default: those measured).")
    int gpus;

    @Option(
            names = {"--gpu-price", "--price"},
            paramLabel = "AMOUNT",
            converter = OptionValues.Rate.class,
            description = "What a GPU costs an hour.")
    double price;

    @Option(
            names = "--packs",
            paramLabel = "DIR",
            description = "The pack to use (default: the one that a mount would use, or one made for the run).")
    @Nullable
    String packs;

    @Option(names = "--scratch", paramLabel = "DIR", description = "Where to make that pack (default: beside SOURCE).")
    @Nullable
    String scratch;

    @Option(
            names = "--cache-dir",
            paramLabel = "DIR",
            description = "A local disk for the rungs' caches (default: TMPDIR, or /var/tmp).")
    @Nullable
    String cacheDir;

    @Mixin
    WorkloadOptions.WithProfile workloadOptions;

    @Mixin
    RepeatsOption repeats;

    @Mixin
    ResultsOptions results;

    @Spec
    CommandSpec spec;

    @Override
    public Integer call() throws IOException {
        if (!command.isEmpty() && !Ladder.namesThePath(command)) {
            throw new ParameterException(spec.commandLine(), "the command must have {} where the dataset's path goes");
        }
        Workload workload = workloadOptions.workload(spec);
        String source = PathArguments.realSource(sourceArgument);
        Map<String, String> others = new LinkedHashMap<>();
        for (Map.Entry<String, String> candidate : candidates.entrySet()) {
            if (candidate.getKey().isEmpty() || Ladder.isBuiltIn(candidate.getKey())) {
                throw new ParameterException(
                        spec.commandLine(), "--candidate needs a name of its own, not '" + candidate.getKey() + "'");
            }
            others.put(candidate.getKey(), PathArguments.directory("candidate", candidate.getValue()));
        }
        Ladder.Plan plan = new Ladder.Plan(
                source,
                packs == null ? findPack(source) : PathArguments.directory("pack", packs),
                scratch == null
                        ? LocalPaths.parent(source)
                        : PathArguments.outside(source, "scratch directory", scratch),
                cacheDir == null ? null : PathArguments.outside(source, "cache directory", cacheDir),
                others,
                command,
                workload,
                workloadOptions.accelerators,
                workloadOptions.maxFiles,
                repeats.count,
                new LadderVerdict.Goal(workload.passMark(), gpus, price));
        Mounter.requireFuse();
        List<String> datasets =
                Stream.concat(Stream.of(source), others.values().stream()).toList();
        return Benchmarks.run(
                "bench ladder",
                results,
                source,
                datasets,
                workloadOptions.simulate || !command.isEmpty(),
                (bench, hardware) -> Ladder.prepare(bench, plan).run(hardware));
    }

    /** Of all the defaults, only the pack store bears on a ladder: each rung has options of its own. */
    private @Nullable String findPack(String source) throws IOException {
        try (PosixSource opened = PathArguments.openSource(source, true)) {
            return MountConfigFile.packPlaces(new MountConfigFile().read(spec))
                    .covering(opened)
                    .map(PackSearch.Covering::path)
                    .orElse(null);
        }
    }
}
