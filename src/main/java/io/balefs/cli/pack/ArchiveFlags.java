package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.OptionValues;
import io.balefs.mount.PathArguments;
import io.balefs.pack.archive.ArchiveSource;
import io.balefs.pack.build.PackProgress;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.importer.ImportOptions;
import io.balefs.pack.importer.Importer;
import io.balefs.source.Globs;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.util.TaskRank;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParseResult;
import picocli.CommandLine.Spec;

/** {@code balefs pack --from}, with the options that apply only to archives. */
final class ArchiveFlags {
    @Option(
            names = "--from",
            paramLabel = "ARCHIVE",
            arity = "1..*",
            description =
                    "Make a pack that stands alone from tar, zip or 7z files, or their parts. shard-{000..127}.tar works, and - is standard input.")
    List<String> archives = new ArrayList<>();

    @Option(names = "--index-only", description = "With --from, index plain tars where they lie.")
    boolean indexOnly;

    @Option(
            names = "--separate",
            description = "With --from, give each archive a directory of its own, so that equal names hide nothing.")
    boolean separate;

    @Option(names = "--nested", description = "With --from, turn each archive inside an archive into a folder.")
    boolean nested;

    @Option(
            names = "--max-expansion",
            paramLabel = "SIZE",
            converter = OptionValues.Size.class,
            description = "With --from, what the archives may expand to beyond 2,000 times their size (default: 64G).")
    long allowanceBytes = 64L << 30;

    @Spec(Spec.Target.MIXEE)
    CommandSpec command;

    /** Runs the work that writes a pack, shows its progress, prints its result, and returns the exit status. */
    interface Reporter {
        int report(String packPath, Supplier<PackProgress> progress, IoSupplier<PackResult> work) throws IOException;
    }

    /** Whether the command line names archives. If it names none, the options for archives are refused. */
    boolean areGiven() {
        if (archives.isEmpty() && (indexOnly || separate || nested)) {
            throw usage((indexOnly ? "--index-only" : separate ? "--separate" : "--nested") + " needs --from");
        }
        return !archives.isEmpty();
    }

    /** Joins these options with the ones that every kind of packing takes. */
    ImportOptions options(long shardBytes, Globs excluded, boolean full, boolean dryRun, @Nullable Duration grace) {
        return new ImportOptions(
                indexOnly, separate, nested, shardBytes, excluded, allowanceBytes, full, dryRun, grace);
    }

    int importArchives(ImportOptions options, @Nullable String packs, Reporter reporter) throws IOException {
        ParseResult parsed = command.commandLine().getParseResult();
        if (packs == null
                || parsed.hasMatchedPositional(0)
                || Stream.of("--compact", "--rebind", "--task", "--max-file-size")
                        .anyMatch(parsed::hasMatchedOption)) {
            throw usage(
                    "--from needs --packs DIR, and takes no SOURCE, --compact, --rebind, --task or --max-file-size");
        }
        if (parsed.hasMatchedOption("--freshness")) {
            throw usage("--freshness does not apply to --from: a pack that stands alone has no source to check");
        }
        if (!Importer.runsIn(TaskRank.fromEnvironment())) {
            Console.note("Archives are imported by the first task alone.");
            return 0;
        }
        List<String> inputs = paths();
        String path = PathArguments.resolve("pack directory", packs);
        Importer importer = new Importer(options);
        return reporter.report(path, importer::progress, () -> importer.importAll(inputs, path));
    }

    /** The files that {@code --from} names. Each of them exists. */
    private List<String> paths() throws IOException {
        int standardInputs = Collections.frequency(archives, ArchiveSource.STANDARD_INPUT);
        if (standardInputs > 1) {
            throw usage("--from can read standard input (-) only once");
        }
        if (standardInputs == 1 && Console.isTerminal(Fd.STANDARD_INPUT)) {
            throw usage("--from - reads an archive from standard input, which is a terminal; pipe the archive in");
        }
        List<String> paths = new ArrayList<>();
        for (String pattern : archives) {
            for (String path : BraceExpansion.expand(pattern)) {
                if (!path.equals(ArchiveSource.STANDARD_INPUT)) {
                    PathArguments.file("archive", path);
                }
                paths.add(path);
            }
        }
        return paths;
    }

    private ParameterException usage(String message) {
        return new ParameterException(command.commandLine(), message);
    }
}
