package io.balefs.cli.measure;

import io.balefs.cli.common.OptionValues;
import io.balefs.cli.mount.MountConfigFile;
import io.balefs.cli.mount.MountFlags;
import io.balefs.cli.mount.RunArguments;
import io.balefs.fuse.Mounter;
import io.balefs.job.JobSources;
import io.balefs.measure.bench.Ladder;
import io.balefs.measure.bench.LadderPlan;
import io.balefs.measure.bench.MountChoices;
import io.balefs.measure.bench.Price;
import io.balefs.measure.bench.Rung;
import io.balefs.measure.bench.UserCommand;
import io.balefs.measure.bench.Workload;
import io.balefs.mount.MountOption;
import io.balefs.mount.PathArguments;
import io.balefs.pack.PackSearch;
import io.balefs.source.PosixSource;
import io.balefs.sys.LocalPaths;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        name = "ladder",
        description = "Run a job without balefs and with each of its features, and say which setup to take.",
        sortOptions = false,
        customSynopsis = "balefs bench ladder [OPTIONS] SOURCE... [-- COMMAND...]")
final class BenchLadderCommand implements Callable<Integer> {
    /** The mount options that apply to a rung as they are. The others define a rung, or would change the dataset. */
    private static final List<MountOption<?>> MOUNT_OPTIONS = List.of(
            MountOption.PACK_DIR,
            MountOption.CACHE_SIZE,
            MountOption.FRESHNESS,
            MountOption.TTL,
            MountOption.CHECK_RATE,
            MountOption.LIVE,
            MountOption.FETCH_AHEAD,
            MountOption.SOURCE_BANDWIDTH,
            MountOption.CLUSTER_ADDRESS,
            MountOption.TRANSPORT);

    /** The sources and the command, which {@link RunArguments} tells apart. */
    @Parameters(
            arity = "1..*",
            paramLabel = "SOURCE",
            description =
                    "A dataset's directory. After -- can come your own training command, in which {} stands for the first source's path, {root2} for the second's, and so on.")
    List<String> words = new ArrayList<>();

    @Option(
            names = "--candidate",
            paramLabel = "NAME=PATH",
            description =
                    "A copy of the first source on other storage, as a further rung. Repeat it from cheap to heavy.")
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
            converter = PriceConverter.class,
            description = "What a GPU costs an hour, such as 2.5 or 2.5EUR (default currency: USD).")
    @Nullable
    Price price;

    @Option(
            names = "--packs",
            paramLabel = "DIR",
            description =
                    "The pack of the first source (default: the one that a mount would use, or one made for the run).")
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

    @Option(
            names = "--cluster",
            paramLabel = "DIR",
            description =
                    "With off, leave out the cluster rung. DIR goes into the recommended command; the rung has a new one.")
    @Nullable
    String cluster;

    @Mixin
    CommandSpec mountFlags = MountFlags.create(MOUNT_OPTIONS);

    @Mixin
    WorkloadOptions.WithProfile workloadOptions;

    @Mixin
    SettlingOptions repeats;

    @Mixin
    DropCachesOption dropCaches;

    @Mixin
    ResultsOptions results;

    @Spec
    CommandSpec spec;

    static final class PriceConverter implements ITypeConverter<Price> {
        @Override
        public Price convert(String text) {
            return OptionValues.parse(text, Price::parse);
        }
    }

    @Override
    public Integer call() throws IOException {
        List<String> typed = spec.commandLine().getParseResult().originalArgs();
        RunArguments arguments = RunArguments.split(words, typed, false);
        boolean onlySources = !typed.contains("--")
                && words.size() > 1
                && (arguments.commandIsADirectory() || isMissingPath(words.get(1)));
        List<String> command = onlySources ? List.of() : arguments.command();
        List<LadderPlan.Source> sources = sources(onlySources ? words : arguments.sources(), command);
        Workload workload = workloadOptions.workload(spec);
        LadderPlan plan = new LadderPlan(
                sources,
                candidates(),
                mountChoices(sources),
                command,
                workload,
                workloadOptions.accelerators,
                workloadOptions.maxFiles,
                repeats.policy(),
                new LadderPlan.Goal(workload.passMark(), gpus, price == null || price.amount() == 0 ? null : price),
                forAnotherRun(typed.subList(typed.indexOf(spec.name()) + 1, typed.size())));
        boolean dropsCaches = dropCaches.check();
        Mounter.requireFuse();
        List<String> datasets = Stream.concat(
                        sources.stream().map(LadderPlan.Source::path), plan.candidates().values().stream())
                .toList();
        return Benchmarks.run(
                "bench ladder",
                results,
                datasets.get(0),
                datasets,
                workloadOptions.simulate || !command.isEmpty(),
                (bench, hardware) -> new Ladder(bench, plan, dropsCaches).run(hardware));
    }

    private static boolean isMissingPath(String word) {
        return word.contains("/") && !LocalPaths.exists(word);
    }

    /** Leaves out how often to repeat, and the names of the result files, which a second run would overwrite. */
    private static List<String> forAnotherRun(List<String> arguments) {
        List<String> kept = new ArrayList<>();
        for (int i = 0; i < arguments.size(); i++) {
            String withValue = String.join(
                    "=",
                    arguments.subList(i, Math.min(i + (arguments.get(i).contains("=") ? 1 : 2), arguments.size())));
            if (kept.contains("--") || !withValue.matches("(?s)--(repeats|max-time)=.*|--output=.*\\.(json|html)")) {
                kept.add(arguments.get(i));
            } else if (!arguments.get(i).contains("=")) {
                i++;
            }
        }
        return kept;
    }

    private List<LadderPlan.Source> sources(List<String> arguments, List<String> command) throws IOException {
        if (arguments.size() > JobSources.MAX_MOUNTS) {
            throw usage("a ladder can have " + JobSources.MAX_MOUNTS
                    + " sources; name a directory that holds several of them");
        }
        List<String> paths = new ArrayList<>();
        for (String argument : arguments) {
            if (!command.isEmpty() && !UserCommand.namesSource(command, paths.size())) {
                throw usage("the command must have " + UserCommand.placeholder(paths.size()) + " where the path of "
                        + argument + " goes");
            }
            String path = PathArguments.realSource(argument);
            if (paths.stream()
                    .anyMatch(other -> LocalPaths.isWithin(path, other) || LocalPaths.isWithin(other, path))) {
                throw usage(argument + " overlaps another source; name each directory once");
            }
            paths.add(path);
        }
        List<LadderPlan.Source> sources = new ArrayList<>();
        for (String path : paths) {
            sources.add(new LadderPlan.Source(
                    path,
                    packs != null && sources.isEmpty() ? PathArguments.directory("pack", packs) : findPack(path),
                    scratch == null ? LocalPaths.parent(path) : outsideAll(paths, "scratch directory", scratch)));
        }
        return sources;
    }

    private static String outsideAll(List<String> sources, String what, String argument) throws IOException {
        String path = argument;
        for (String source : sources) {
            path = PathArguments.outside(source, what, argument);
        }
        return path;
    }

    private Map<String, String> candidates() throws IOException {
        Map<String, String> paths = new LinkedHashMap<>();
        for (Map.Entry<String, String> candidate : candidates.entrySet()) {
            if (candidate.getKey().isEmpty() || Rung.isReserved(candidate.getKey())) {
                throw usage("--candidate needs a name of its own, not '" + candidate.getKey() + "'");
            }
            paths.put(candidate.getKey(), PathArguments.directory("candidate", candidate.getValue()));
        }
        return paths;
    }

    private MountChoices mountChoices(List<LadderPlan.Source> sources) throws IOException {
        SortedMap<String, List<String>> given =
                new TreeMap<>(MountFlags.given(spec.commandLine().getParseResult()));
        if (cacheDir != null) {
            given.put(
                    MountOption.CACHE_DIR.name(),
                    List.of(outsideAll(
                            sources.stream().map(LadderPlan.Source::path).toList(), "cache directory", cacheDir)));
        }
        return new MountChoices(given);
    }

    /** Of all the defaults, only the pack store bears on a ladder, so that a rung means the same everywhere. */
    private @Nullable String findPack(String source) throws IOException {
        try (PosixSource opened = PathArguments.openSource(source, true)) {
            return MountConfigFile.packPlaces(new MountConfigFile().read(spec))
                    .covering(opened)
                    .map(PackSearch.Covering::path)
                    .orElse(null);
        }
    }

    private ParameterException usage(String message) {
        return new ParameterException(spec.commandLine(), message);
    }
}
