package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.control.ControlClient;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.pack.PackEntry;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * {@code bench ladder}: runs the same job on each {@link Rung}, first cold and then warm. Every repeat visits all the
 * rungs, so a drift in the load on the storage affects them alike.
 */
public final class Ladder {
    /** Tar's headers and padding, and the index, for each file. */
    private static final int PACK_OVERHEAD_BYTES = 1200;

    private final BenchContext bench;
    private final RunBuilder report;
    private final Plan plan;
    private final Dataset dataset;

    /** The paths whose files may have pages in memory. */
    private final Set<String> warmed = new HashSet<>();

    /**
     * What to run.
     *
     * @param pack the pack's directory; null means the source's own pack, or else a temporary one in {@code scratch}
     * @param command the user's training command, or empty for the built-in loader
     * @param accelerators the number for each rank; 0 means the default
     */
    public record Plan(
            String source,
            @Nullable String pack,
            String scratch,
            @Nullable String cacheParent,
            Map<String, String> candidates,
            List<String> command,
            Workload workload,
            int accelerators,
            int maxFiles,
            int repeats,
            LadderVerdict.Goal goal) {}

    private interface Job {
        Trial run(String root, StorageProbe storage) throws IOException;
    }

    private Ladder(BenchContext bench, Plan plan, Dataset dataset) {
        this.bench = bench;
        this.report = bench.report();
        this.plan = plan;
        this.dataset = dataset;
        warmed.add(plan.source);
        warmed.addAll(plan.candidates.values());
    }

    /** Lists the dataset and describes it in the report. */
    public static Ladder prepare(BenchContext bench, Plan plan) throws IOException {
        bench.progress("Listing " + plan.source);
        Dataset dataset = Dataset.scan(plan.source, plan.maxFiles);
        dataset.describe(plan.source, bench);
        bench.report().subject.put("source", plan.source);
        plan.candidates.forEach((name, path) -> bench.report().subject.put("candidate " + name, path));
        return new Ladder(bench, plan, dataset);
    }

    /** Whether the user's command refers to the dataset's path, without which every rung would read the same files. */
    public static boolean namesThePath(List<String> command) {
        return command.stream()
                .anyMatch(word -> word.contains(UserCommand.PLACEHOLDER) || word.contains("BALEFS_ROOT"));
    }

    public static boolean isBuiltIn(String rung) {
        return Rung.ladder("", "", Map.of()).stream()
                .anyMatch(known -> known.name().equals(rung));
    }

    /** Returns the metric that is the report's headline. */
    public Metric run(RankGpus rankGpus) throws IOException {
        int accelerators = plan.accelerators > 0 ? plan.accelerators : rankGpus.defaultCount();
        Job job;
        if (plan.command.isEmpty()) {
            Training training = new Training(bench, dataset, plan.workload, rankGpus, accelerators);
            report.settings.put(
                    "accelerators",
                    Integer.toString(accelerators * bench.ranks().size()));
            job = (root, storage) -> training.run(root, storage, accelerators, new Training.Length(1, null));
        } else {
            job = new UserCommand(bench, plan.command, rankGpus)::run;
        }
        String own = plan.source + ".balefs";
        if (plan.pack != null || LocalPaths.exists(own + "/manifest.json")) {
            runRungs(Objects.requireNonNullElse(plan.pack, own), job);
        } else {
            try (TemporaryDirectory scratch = bench.ranks().isFirst()
                    ? new TemporaryDirectory(plan.scratch, ".balefs-bench-", "--scratch")
                    : null) {
                runRungs(
                        bench.ranks()
                                .gather(scratch == null ? "" : pack(scratch.path()), String.class)
                                .get(0),
                        job);
                bench.ranks().barrier(); // the pack may be removed only after every rank has unmounted
            }
        }
        int gpus = plan.command.isEmpty()
                ? accelerators * bench.ranks().size()
                : (int) report.cases().stream()
                        .mapToLong(row -> row.gpus().size())
                        .max()
                        .orElse(0);
        new LadderVerdict(report, plan.goal, gpus, !plan.candidates.isEmpty(), plan.command.isEmpty()).write();
        return report.cases().get(0).has(Metric.UTILIZATION_PERCENT) ? Metric.UTILIZATION_PERCENT : Metric.SECONDS;
    }

    private String pack(String scratch) throws IOException {
        double packedBytes = dataset.sampledSizes().stream()
                .mapToLong(size -> PACK_OVERHEAD_BYTES + (size <= PackEntry.MAX_SMALL_BYTES ? size : 0))
                .average()
                .orElse(0);
        BenchContext.requireFreeSpace(
                scratch,
                (long) (packedBytes * dataset.files().size()),
                0,
                "choose another place for the pack with --scratch");
        bench.progress("Packing into " + scratch + ", for this run only");
        BalefsCommands.run(List.of("pack", plan.source, "--packs", scratch + "/pack"));
        return scratch + "/pack";
    }

    private void runRungs(String pack, Job job) throws IOException {
        List<Rung> rungs = new ArrayList<>(Rung.ladder(plan.source, pack, plan.candidates));
        for (String state : List.of("cold", "warm")) {
            rungs.forEach(rung -> report.repeats(rung.name(), state));
        }
        List<Name> packFiles = Dataset.scan(pack, Integer.MAX_VALUE).files().stream()
                .filter(name -> !name.toString().contains("/"))
                .toList();
        for (int repeat = 1; repeat <= plan.repeats; repeat++) {
            for (Rung rung : rungs) {
                bench.progress("Repeat " + repeat + " of " + plan.repeats + ": " + rung.name());
                if (warmed.remove(rung.path())) {
                    CacheDropper.dropPages(bench, rung.path(), dataset.files());
                }
                CacheDropper.dropPages(bench, pack, packFiles);
                rung.use(plan.cacheParent, root -> runRung(rung, root, job, packFiles.size()));
            }
            // Reversing keeps a rung from always running after the same other rung.
            Collections.reverse(rungs);
        }
    }

    private void runRung(Rung rung, String root, Job job, int packFiles) throws IOException {
        StorageProbe source = StorageProbe.of(rung.path());
        StorageProbe mounted = StorageProbe.of(root);
        if (rung.options() != null
                && new ControlClient(mounted.mount()).status().pack() == null) {
            throw new UserError(
                    "the pack cannot be used, so the rungs would not differ; run balefs pack again, or give --packs");
        }
        if (source.mount().type().equals(StorageProbe.SIMULATED)) {
            report.simulated("The shared filesystem is simulated.");
        }
        CacheDropper.dropDentries(bench);
        try {
            for (String state : List.of("cold", "warm")) {
                Trial trial = job.run(root, source.isReadable() ? source : mounted);
                report.repeats(rung.name(), state).add(trial);
            }
        } catch (UserCommand.Failed e) {
            if (report.cases().isEmpty()) {
                throw new UserError("on the raw path " + e.getMessage() + ", so there is nothing to measure");
            }
            report.failed("On " + rung.name() + " " + e.getMessage() + "; that trial is not counted.");
        }
        // A mount that opened more than the pack has read some files from the source.
        boolean readSourceFiles =
                rung.options() == null || requireNonNull(mounted.load().opens()) > 4L * packFiles + 8;
        if (bench.ranks().gather(readSourceFiles, Boolean.class).contains(true)) {
            warmed.add(rung.path());
        }
    }
}
