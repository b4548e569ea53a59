package io.balefs.measure.bench;

import io.balefs.measure.report.Summary;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One way of reading a job's sources: their paths as they are, or balefs mounts of them.
 *
 * @param explanation what the rung is, for a reader who knows nothing of balefs
 * @param advice the sentence that recommends the rung
 * @param options the options of the mounts, or null for plain paths
 */
public record Rung(
        String name,
        String explanation,
        String advice,
        List<String> paths,
        @Nullable MountChoices options) {
    static final String RAW = "raw";
    static final String PACKED = "packed";
    static final String METADATA_CACHE = "metadata-cache";
    static final String STAGING = "staging";
    static final String CLUSTER = "cluster";

    /** Whether no candidate may have this name. A candidate that is called cluster takes that rung's place. */
    public static boolean isReserved(String name) {
        return List.of(RAW, PACKED, METADATA_CACHE, STAGING).contains(name);
    }

    /** Returns the rungs from the cheapest to the most costly. */
    static List<Rung> ladder(LadderPlan plan, int nodes) {
        List<String> paths = plan.paths();
        MountChoices all = plan.mountChoices();
        MountChoices oneNode = all.without(List.of("cluster", "cluster-address"));
        MountChoices diskless = oneNode.with("cache-size", "0");
        List<Rung> rungs = new ArrayList<>(List.of(
                new Rung(
                        RAW,
                        "the dataset's own path, without balefs",
                        "Keep reading the dataset directly.",
                        paths,
                        null),
                new Rung(
                        PACKED,
                        "the files come from a few large tar files, called a pack, and nothing is copied to local disk",
                        "Pack the dataset and read it through balefs. No local disk is needed.",
                        paths,
                        diskless),
                new Rung(
                        METADATA_CACHE,
                        "the node remembers what it has seen, but has no pack, so it opens each file once",
                        "Read the dataset through balefs, for its metadata cache. No pack is needed.",
                        paths,
                        diskless.without(List.of("packs", "pack-dir")).with("no-packs")),
                new Rung(
                        STAGING,
                        "the default mount, which has the pack, the cache and a copy of the data on local disk",
                        "Pack the dataset and read it through balefs, which keeps a copy on each node's local disk.",
                        paths,
                        oneNode)));
        if (nodes > 1
                && !all.get("cluster").orElse("").equalsIgnoreCase("off")
                && !plan.candidates().containsKey(CLUSTER)) {
            rungs.add(new Rung(
                    CLUSTER,
                    "the default mount, with nodes that fetch the data once between them",
                    "Pack the dataset and read it through balefs, with the nodes sharing what they fetch.",
                    paths,
                    all.with("cluster", all.get("cluster").orElse("SHARED_DIR"))));
        }
        plan.candidates()
                .forEach((name, path) -> rungs.add(new Rung(
                        name,
                        "the copy at " + path + ", without balefs",
                        "Read the dataset from its copy on " + name + ".",
                        Stream.concat(Stream.of(path), paths.stream().skip(1)).toList(),
                        null)));
        return rungs;
    }

    boolean usesPack() {
        return options != null && !options.given().containsKey("no-packs");
    }

    boolean isCluster() {
        return options != null && options.given().containsKey("cluster");
    }

    /** The commands that set this rung up for the user's job. */
    List<String> commands(LadderPlan plan) {
        List<String> job = plan.command().isEmpty() ? List.of("COMMAND") : plan.command();
        if (options == null) {
            return List.of(Summary.command(Stream.concat(
                            Stream.of("diagnose", "--path", paths.get(0), "--"),
                            UserCommand.standalone(job, paths).stream())
                    .toList()));
        }
        List<String> commands = new ArrayList<>();
        List<String> store =
                options.get("pack-dir").map(path -> List.of("--pack-dir", path)).orElse(List.of());
        for (LadderPlan.Source source : plan.sources()) {
            if (usesPack() && source.pack() == null) {
                commands.add(Summary.command(Stream.concat(Stream.of("pack", source.path()), store.stream())
                        .toList()));
            }
        }
        commands.add(Summary.command(Stream.of(List.of("run"), options.flags(), paths, List.of("--"), job)
                .flatMap(List::stream)
                .toList()));
        return commands;
    }
}
