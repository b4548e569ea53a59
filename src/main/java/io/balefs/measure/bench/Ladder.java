package io.balefs.measure.bench;

import static java.util.Objects.requireNonNull;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * {@code bench ladder}: runs the same job on each {@link Rung}, first cold and then warm. Every repeat visits all the
 * rungs, so a drift in the load on the storage affects them alike.
 */
public final class Ladder {
    /** Tar's headers and padding, and the index, for each file. */
    private static final int PACK_OVERHEAD_BYTES = 1200;

    private final BenchContext bench;
    private final RunBuilder report;
    private final LadderPlan plan;
    private final ColdStart coldStart;
    private final List<Rung> rungs;

    // These lists have an element for each source.
    private final List<Dataset> datasets = new ArrayList<>();
    private final List<String> packs = new ArrayList<>();
    private final List<List<Name>> packFiles = new ArrayList<>();

    /** The paths whose files may have pages in memory. */
    private final Set<String> warmed = new HashSet<>();

    private interface Job {
        Trial run(List<String> roots, List<StorageProbe> storage) throws IOException;
    }

    Ladder(BenchContext bench, LadderPlan plan, ColdStart coldStart) {
        this.bench = bench;
        this.report = bench.report();
        this.plan = plan;
        this.coldStart = coldStart;
        rungs = new ArrayList<>(Rung.ladder(plan, bench.ranks().nodes()));
        rungs.forEach(rung -> warmed.addAll(rung.paths()));
    }

    /** {@code dropsCaches} allows dropping the whole node's cached names before each cold trial. */
    public Ladder(BenchContext bench, LadderPlan plan, boolean dropsCaches) {
        this(bench, plan, new CacheDropper(bench, dropsCaches));
    }

    /** Returns the metric that is the report's headline. */
    public Metric run(RankGpus rankGpus) throws IOException {
        RungMounts.checkCacheDirectory(plan.mountChoices());
        describe();
        int gpus;
        if (plan.command().isEmpty()) {
            int accelerators = plan.accelerators() > 0 ? plan.accelerators() : rankGpus.defaultCount();
            gpus = accelerators * bench.ranks().size();
            report.settings.put("accelerators", Integer.toString(gpus));
            try (Training training = new Training(bench, datasets, plan.workload(), rankGpus, accelerators)) {
                packAndRun((roots, storage) -> training.run(roots, storage, accelerators, null));
            }
        } else {
            packAndRun(new UserCommand(bench, plan.command(), datasets, rankGpus)::run);
            gpus = (int) report.cases().stream()
                    .mapToLong(row -> UserCommand.workingGpus(row.gpus()))
                    .max()
                    .orElse(0);
        }
        new LadderReport(
                        report,
                        plan,
                        Rung.ladder(plan, bench.ranks().nodes()),
                        new Savings(plan.goal(), gpus, Dataset.sizeOf(datasets)))
                .write();
        return report.cases().get(0).has(Metric.UTILIZATION_PERCENT) ? Metric.UTILIZATION_PERCENT : Metric.SECONDS;
    }

    /** Lists the sources and describes them in the report. */
    private void describe() throws IOException {
        for (String source : plan.paths()) {
            bench.progress("Listing " + source);
            datasets.add(Dataset.scanFiles(source, plan.maxFiles()));
            report.subject.put(datasets.size() == 1 ? "source" : "source " + datasets.size(), source);
        }
        Dataset.describe(datasets, report);
        plan.candidates().forEach((name, path) -> report.subject.put("candidate " + name, path));
        List<String> flags = plan.mountChoices().without(MountChoices.PLACES).flags();
        if (!flags.isEmpty()) {
            report.subject.put("mount options", String.join(" ", flags));
        }
        if (bench.ranks().nodes() == 1 && plan.mountChoices().get("cluster").isPresent()) {
            report.note("There is no cluster rung, because all the ranks are on one node.");
        }
    }

    /** Finds or makes the pack of each source in turn, runs the trials, and removes the packs that were made. */
    private void packAndRun(Job job) throws IOException {
        if (packs.size() == plan.sources().size()) {
            runRepeats(job);
            bench.ranks().barrier(); // a pack may be removed only after every rank has unmounted
            return;
        }
        LadderPlan.Source source = plan.sources().get(packs.size());
        try (TemporaryDirectory scratch = source.pack() == null && bench.ranks().isFirst()
                ? new TemporaryDirectory(source.scratch(), ".balefs-bench-", "--scratch")
                : null) {
            String own = scratch != null
                    ? pack(source.path(), datasets.get(packs.size()), scratch.path())
                    : String.valueOf(source.pack());
            String pack = bench.ranks().gather(own, String.class).get(0);
            packs.add(pack);
            packFiles.add(Dataset.scan(pack, Integer.MAX_VALUE).files().stream()
                    .filter(name -> !name.toString().contains("/"))
                    .toList());
            packAndRun(job);
        }
    }

    private String pack(String source, Dataset dataset, String scratch) throws IOException {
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
        BalefsCommands.pack(source, scratch + "/pack");
        return scratch + "/pack";
    }

    private void runRepeats(Job job) throws IOException {
        for (String state : List.of("cold", "warm")) {
            rungs.forEach(rung -> report.repeats(rung.name(), state));
        }
        plan.repeats()
                .run(
                        bench,
                        title -> {
                            for (Rung rung : List.copyOf(rungs)) {
                                bench.progress(title + ": " + rung.name());
                                runRung(rung, job);
                            }
                            // Reversing keeps a rung from always running after the same other rung.
                            Collections.reverse(rungs);
                        },
                        () -> RungChoice.among(
                                        report.cases(), "cold", plan.goal().targetPercent())
                                .isSettled());
    }

    private void runRung(Rung rung, Job job) throws IOException {
        for (int i = 0; i < packs.size(); i++) {
            String path = rung.paths().get(i);
            if (warmed.remove(path)) {
                coldStart.dropPages(path, datasets.get(i).files());
            }
            if (rung.usesPack()) {
                coldStart.dropPages(packs.get(i), packFiles.get(i));
            }
            if (StorageProbe.of(path).mount().type().equals(StorageProbe.SIMULATED)) {
                report.simulated("The shared filesystem is simulated.");
            }
        }
        try (RungMounts mounts = new RungMounts(bench, rung)) {
            mounts.open(packs);
            if (rung.isCluster() && !mounts.awaitPeers()) {
                rungs.remove(rung);
                report.note(
                        "The cluster rung is left out, because the nodes' mounts did not find each other; --cluster-address names the network to use.");
                return;
            }
            coldStart.dropNames(rung.paths());
            runTrials(rung, mounts, job);
            mounts.reportPackProblems();
            for (int i = 0; i < packs.size(); i++) {
                // A mount that opened more than the pack has read some files from the source.
                boolean readSourceFiles = !rung.usesPack()
                        || requireNonNull(StorageProbe.of(mounts.roots().get(i))
                                        .load()
                                        .opens())
                                > 4L * packFiles.get(i).size() + 8;
                if (bench.ranks().gather(readSourceFiles, Boolean.class).contains(true)) {
                    warmed.add(rung.paths().get(i));
                }
            }
        }
    }

    private void runTrials(Rung rung, RungMounts mounts, Job job) throws IOException {
        try {
            for (String state : List.of("cold", "warm")) {
                Trial trial = job.run(mounts.roots(), mounts.counters());
                report.repeats(rung.name(), state).add(trial);
            }
        } catch (UserCommand.Failed e) {
            if (report.cases().isEmpty()) {
                throw new UserError("on the raw path " + e.getMessage() + ", so there is nothing to measure");
            }
            report.failed("On " + rung.name() + " " + e.getMessage() + "; that trial is not counted.");
        }
    }
}
