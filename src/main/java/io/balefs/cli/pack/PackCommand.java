package io.balefs.cli.pack;

import com.fasterxml.jackson.annotation.JsonUnwrapped;
import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.OptionValues;
import io.balefs.cli.mount.MountConfigFile;
import io.balefs.mount.MountOption;
import io.balefs.mount.PathArguments;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.build.PackOptions;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.importer.ImportOptions;
import io.balefs.pack.importer.IndexRebuilder;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.Quantities;
import io.balefs.util.TaskRank;
import io.balefs.util.UserError;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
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

/**
 * {@code balefs pack}, which runs the packer for a source, the importer for archives, or the index rebuilder for a
 * pack.
 */
@Command(
        description =
                "Pack a dataset's small files into tar shards beside it, or update its pack. The dataset is not changed.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class PackCommand implements Callable<Integer> {
    private static final Pattern TASK = Pattern.compile("(\\d{1,6})/(\\d{1,6})");

    @Parameters(
            arity = "0..1",
            paramLabel = "SOURCE",
            description = "The dataset's directory; or a pack, to rebuild its index or prune it.")
    @Nullable
    String sourceArgument;

    @Option(
            names = "--packs",
            paramLabel = "DIR",
            description = "Where to write (default: SOURCE.balefs, or in the store).")
    @Nullable
    String packs;

    /** {@link MountConfigFile#read} puts this together with the defaults. */
    @Option(
            names = "--pack-dir",
            paramLabel = "DIR",
            description = "A store of many datasets' packs, to write in (default: none).")
    @Nullable
    String packStore;

    @Option(names = "--follow-links", description = "Also pack the directories that the source's symlinks lead to.")
    boolean followLinks;

    @Option(
            names = "--shard-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "Start a new shard after about this much (default: as before, or 256M).")
    @Nullable
    Long shardBytes;

    @Option(
            names = "--max-file-size",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "Leave larger files on the source (default: as before, or 4M).")
    @Nullable
    Long maxFileBytes;

    @Option(names = "--all", description = "Pack files of any size, so that the pack can stand alone.")
    boolean all;

    @Option(
            names = "--exclude",
            paramLabel = "GLOB",
            description = "Leave out what matches. May be repeated (default: as before; '' for nothing).")
    @Nullable
    List<String> excludes;

    @Option(
            names = "--freshness",
            paramLabel = "auto|sampled|environment|strict|frozen",
            converter = FreshnessChoice.class,
            description =
                    "Record the freshness of mounts that name none (default: as before, or auto; for a Python environment, environment).")
    @Nullable
    String freshness;

    @Option(names = "--compact", description = "Rewrite shards of which less than half is in use.")
    boolean compact;

    @Option(names = "--full", description = "Pack everything again.")
    boolean full;

    @Option(
            names = "--rebind",
            description = "After a copy or a move: update the pack only if SOURCE is the tree that was packed.")
    boolean rebind;

    @Option(names = "--prune", description = "Then delete the files that no manifest has named for the grace period.")
    boolean prune;

    @Option(
            names = "--grace",
            paramLabel = "DURATION",
            converter = OptionValues.Time.class,
            description = "How long readers may still need such files (default: 24h).")
    Duration grace = Duration.ofDays(1);

    @Option(names = "--dry-run", description = "Show the plan, and write nothing.")
    boolean dryRun;

    @Option(
            names = "--task",
            paramLabel = "RANK/COUNT",
            description = "Pack one task's share, counting from 0 (default: from the launcher).")
    @Nullable
    String task;

    @Mixin
    ArchiveFlags archives;

    @Mixin
    MountConfigFile configuration;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Spec
    CommandSpec spec;

    /** The JSON for a source: the keys of its own pack, and the packs that {@code --follow-links} went on to. */
    record SourceReport(@JsonUnwrapped PackReport own, List<PackReport> linkedPacks) {}

    static final class FreshnessChoice implements ITypeConverter<String> {
        @Override
        public String convert(String text) {
            return Quantities.nameOf(OptionValues.choice(text, List.of(Freshness.values())));
        }
    }

    @Override
    public Integer call() throws IOException {
        Map<String, List<String>> settings = configuration.read(spec);
        packs = MountOption.PACKS
                .parse(settings.getOrDefault(MountOption.PACKS.name(), List.of()))
                .orElse(null);
        List<String> globs = excludes == null
                ? null
                : excludes.stream().filter(glob -> !glob.isEmpty()).toList();
        Globs excluded;
        try {
            excluded = new Globs(Objects.requireNonNullElse(globs, List.of()));
        } catch (IllegalArgumentException e) {
            throw usage("Invalid value for option '--exclude': " + e.getMessage());
        }
        if (all && maxFileBytes != null) {
            throw usage("--all and --max-file-size contradict each other");
        }
        ImportOptions importing = archives.options(
                Objects.requireNonNullElse(shardBytes, Manifest.Recipe.DEFAULT.shardBytes()),
                excluded,
                full,
                dryRun,
                prune ? grace : null);
        if (archives.areGiven()) {
            if (followLinks || packStore != null) {
                throw usage((followLinks ? "--follow-links" : "--pack-dir")
                        + " is for a SOURCE, and does not go with --from");
            }
            return archives.importArchives(
                    importing, packs, (pack, progress, work) -> report(null, pack, progress, work));
        }
        String path = configuration.source(sourceArgument, spec);
        if (LocalPaths.exists(path) && Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0).isRegular()) {
            throw new UserError("source " + path + " is not a directory. If it is an archive, type: balefs pack --from "
                    + HumanFormat.shellWord(path) + " --packs NAME.balefs");
        }
        try (PosixSource source = PathArguments.openSource(path, true)) {
            return PackNames.isPack(source)
                    ? rebuildIndex(source, importing)
                    : packSource(source, MountConfigFile.packPlaces(settings), globs);
        }
    }

    private int rebuildIndex(PosixSource pack, ImportOptions options) throws IOException {
        if (dryRun || compact || full || rebind || followLinks || freshness != null) {
            throw new UserError(
                    pack.location()
                            + " is a pack, for which only --prune and rebuilding a lost index can be done; give its source for the rest");
        }
        IndexRebuilder rebuilder = new IndexRebuilder(options);
        return report(pack.location(), pack.location(), rebuilder::progress, () -> rebuilder.rebuild(pack));
    }

    private int packSource(PosixSource source, PackPlaces places, @Nullable List<String> globs) throws IOException {
        SourcePacking packing = new SourcePacking(places, json ? report -> {} : PackReport::print);
        TaskRank rank = taskRank();
        boolean asksForMore = all
                || full
                || rebind
                || compact
                || prune
                || Stream.of(shardBytes, maxFileBytes, globs, freshness).anyMatch(Objects::nonNull);
        // With --follow-links the options are meant for the linked directories too, so a covered source is no error.
        PackReport report = packing.pack(source, packs, options(globs, rank), asksForMore && !followLinks);
        // Only one task of a job goes on: the one that published, or the first if none had anything to do.
        boolean goesOn = followLinks && (report.coveredBy() == null || rank.rank() == 0);
        SourcePacking.Followed followed = goesOn
                ? packing.follow(source.location(), report.outsideLinks(), options(null, TaskRank.SINGLE_TASK))
                : new SourcePacking.Followed(List.of(), true);
        if (json) {
            Console.json(new SourceReport(report, followed.packs()));
        } else {
            advise(source, report);
        }
        return followed.allPacked() ? 0 : ExitStatus.FAILED;
    }

    private PackOptions options(@Nullable List<String> globs, TaskRank rank) {
        return new PackOptions(
                PackOptions.overriding(shardBytes, all ? Long.valueOf(Long.MAX_VALUE) : maxFileBytes, globs, freshness),
                full,
                compact,
                rebind,
                dryRun,
                prune ? grace : null,
                rank);
    }

    private void advise(PosixSource source, PackReport report) {
        if (!report.outsideLinks().directories().isEmpty()) {
            Console.result((followLinks
                            ? ""
                            : "The files behind those links were not packed. To pack them, add --follow-links. ")
                    + "To read them through balefs, type: balefs run --follow-links "
                    + HumanFormat.shellWord(source.location()) + " -- COMMAND");
        }
        if (freshness != null && report.coveredBy() == null) {
            Console.note(
                    "New mounts that name no freshness " + (dryRun ? "would" : "will") + " use " + freshness + ".");
        }
    }

    private TaskRank taskRank() throws UserError {
        if (task == null) {
            return TaskRank.withArrays();
        }
        Matcher parts = TASK.matcher(task);
        if (!parts.matches() || Integer.parseInt(parts.group(1)) >= Integer.parseInt(parts.group(2))) {
            throw usage(
                    "Invalid value for option '--task': '" + task + "' is not a rank and a larger count, such as 0/4");
        }
        return new TaskRank(Integer.parseInt(parts.group(1)), Integer.parseInt(parts.group(2)), "");
    }

    private ParameterException usage(String message) {
        return new ParameterException(spec.commandLine(), message);
    }

    private int report(
            @Nullable String source, String path, Supplier<PackProgress> progress, IoSupplier<PackResult> work)
            throws IOException {
        PackReport report = PackReport.run(source, path, progress, work);
        if (json) {
            Console.json(report);
        } else {
            report.print();
        }
        return 0;
    }
}
