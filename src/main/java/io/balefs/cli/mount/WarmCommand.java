package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.cli.common.ProgressDisplay;
import io.balefs.cluster.MemberStatus;
import io.balefs.control.ControlClient;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.mount.NodeCount;
import io.balefs.mount.PathArguments;
import io.balefs.mount.UnmountedDataset;
import io.balefs.mount.client.WarmClient;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(
        description = "Fetch a dataset's files into this node's cache before they are needed.",
        sortOptions = false,
        abbreviateSynopsis = true)
public final class WarmCommand implements Callable<Integer> {
    /** The mount options that decide what is cached, and where. */
    private static final List<MountOption<?>> OPTIONS = List.of(
            MountOption.CACHE_DIR,
            MountOption.CACHE_SIZE,
            MountOption.PACKS,
            MountOption.PACK_DIR,
            MountOption.NO_PACKS,
            MountOption.FRESHNESS,
            MountOption.LIVE,
            MountOption.SOURCE_BANDWIDTH,
            MountOption.CLUSTER,
            MountOption.CLUSTER_ADDRESS);

    @Parameters(
            arity = "0..1",
            paramLabel = "SOURCE",
            description = "The dataset's directory, as later mounts will name it; or any path inside a running mount.")
    @Nullable
    String pathArgument;

    @Option(names = "--metadata-only", description = "Fetch listings and attributes, but no data.")
    boolean metadataOnly;

    @Option(
            names = "--list",
            paramLabel = "FILE",
            description = "Fetch only these paths: one a line, absolute or relative to SOURCE (- for standard input).")
    @Nullable
    String list;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Mixin
    CommandSpec mountFlags = MountFlags.create(OPTIONS);

    @Mixin
    MountConfigFile configuration;

    @Spec
    CommandSpec command;

    private volatile ProgressDisplay.Reading reading = ProgressDisplay.Reading.ofFiles(0, 0);

    @Override
    public Integer call() throws IOException {
        Map<String, List<String>> options = new HashMap<>(configuration.read(command));
        options.keySet().retainAll(OPTIONS.stream().map(MountOption::name).toList());
        String path = configuration.source(pathArgument, command);
        String real = PathArguments.resolve("source", path);
        if (MountEntry.holding(real).filter(MountEntry::isBalefs).isPresent()) {
            PathArguments.Mounted place = PathArguments.inMount(path);
            checkFlagsAgainst(place.mount(), path);
            return warm(WarmClient.of(place, metadataOnly, this::noteProgress), path, () -> "");
        }
        try (UnmountedDataset dataset =
                UnmountedDataset.open(new MountSpec(path, path, options, NodeCount.of(Host::variable, List.of())))) {

            int status = warm(WarmClient.of(dataset, metadataOnly, this::noteProgress), path, () -> placeOf(dataset));
            dataset.awaitOtherNodes();
            return status;
        }
    }

    private static String placeOf(UnmountedDataset dataset) {
        MemberStatus member = dataset.clusterStatus();
        String later = ", for later mounts of " + dataset.location();
        if (member == null || member.members() == 1) {
            return " in " + dataset.cachePath() + later;
        }
        return " in " + dataset.cachePath() + " and on "
                + HumanFormat.count(member.members() - 1, "other node", "other nodes") + later + ". This node read "
                + HumanFormat.size(member.bytesFromSource()) + " from the source and "
                + HumanFormat.size(member.bytesFromPeers()) + " from peers";
    }

    /** A running mount warms its own cache with its own options, so flags that say otherwise must not pass in silence. */
    private void checkFlagsAgainst(MountEntry mount, String path) throws IOException {
        Map<String, List<String>> given = MountFlags.given(command.commandLine().getParseResult());
        List<String> cacheDir = given.remove(MountOption.CACHE_DIR.name());
        if (cacheDir != null) {
            String used = new ControlClient(mount).status().cache().path();
            if (used == null || !LocalPaths.isWithin(used, PathArguments.resolve("cache directory", cacheDir.get(0)))) {
                throw new UserError(path + " is inside a mount that does not use the cache directory " + cacheDir.get(0)
                        + "; leave out --cache-dir, or unmount first");
            }
        }
        if (!given.isEmpty()) {
            Console.note(path + " is inside a mount, whose own options apply in place of --"
                    + String.join(" and --", new TreeSet<>(given.keySet())));
        }
    }

    private void noteProgress(long doneFiles, long foundFiles) {
        reading = ProgressDisplay.Reading.ofFiles(doneFiles, foundFiles);
    }

    /** {@code where} ends the line that says what was warmed. */
    private int warm(WarmClient client, String path, Supplier<String> where) throws IOException {
        ProgressDisplay display = new ProgressDisplay("Warming", () -> reading);
        try (display) {
            if (list != null) {
                client.warmList(list);
            } else if (!client.warmAll()) {
                throw new UserError(path + " does not exist");
            }
        }
        WarmClient.Report report = client.report();
        if (json) {
            Console.json(report);
        } else {
            print(report, where.get());
        }
        return report.notCachedFiles() + report.missingPaths() + report.failedFiles() == 0 ? 0 : ExitStatus.FAILED;
    }

    private void print(WarmClient.Report report, String where) {
        Console.result("Warmed " + (metadataOnly ? "the metadata of " : "")
                + HumanFormat.count(report.files() - report.notCachedFiles(), "file", "files")
                + (metadataOnly ? "" : ", " + HumanFormat.size(report.cachedBytes())) + where);
        if (report.notCachedFiles() > 0) {
            Console.error(HumanFormat.count(report.notCachedFiles(), "file was", "files were")
                    + " not cached: beyond --cache-size, live, or changed a moment ago");
        }
        FailureExamples.print(
                HumanFormat.count(report.missingPaths(), "listed path does", "listed paths do")
                        + " not exist in the dataset:",
                report.missing(),
                report.missingPaths());
        FailureExamples.print(
                HumanFormat.count(report.failedFiles(), "path", "paths") + " could not be read:",
                report.errors(),
                report.failedFiles());
    }
}
