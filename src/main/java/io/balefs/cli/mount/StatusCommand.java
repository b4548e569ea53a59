package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.cli.common.ExitStatus;
import io.balefs.control.ControlClient;
import io.balefs.control.Status;
import io.balefs.mount.PathArguments;
import io.balefs.mount.client.RunningMounts;
import io.balefs.sys.Fd;
import io.balefs.sys.MountEntry;
import io.balefs.util.HumanFormat;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Show what a mount has served and asked of the source.")
public final class StatusCommand implements Callable<Integer> {
    private static final long WATCH_MILLIS = 1000;
    private static final String CLEAR_SCREEN = "\u001B[H\u001B[2J";

    @Parameters(
            arity = "0..1",
            paramLabel = "MOUNTPOINT",
            description = "A mount, or a path in one (default: all of yours).")
    @Nullable
    String mountPoint;

    @Option(names = "--watch", description = "Show it again every second. With --json, each is one line.")
    boolean watch;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    record AllMounts(int schema, List<Status> mounts) {}

    @Override
    public Integer call() throws IOException {
        int exit = show();
        while (watch && !System.out.checkError()) {
            Threads.sleep(WATCH_MILLIS);
            exit = show();
        }
        return exit;
    }

    private int show() throws IOException {
        if (mountPoint != null) {
            Status status = new ControlClient(PathArguments.inMount(mountPoint).mount()).status();
            print(status, List.of(status));
            return 0;
        }
        List<Status> all = new ArrayList<>();
        List<MountEntry> mounts = RunningMounts.controllable();
        int exit = 0;
        for (MountEntry mount : mounts) {
            try {
                all.add(new ControlClient(mount).status());
            } catch (UserError e) {
                Console.error(String.valueOf(e.getMessage()));
                exit = ExitStatus.FAILED;
            }
        }
        print(new AllMounts(Json.SCHEMA, all), all);
        if (mounts.isEmpty() && !json) {
            Console.result("No balefs mounts.");
        }
        return exit;
    }

    private void print(Object report, List<Status> mounts) throws IOException {
        if (json) {
            Console.json(report, !watch);
            return;
        }
        if (watch) {
            System.out.print(Console.isTerminal(Fd.STANDARD_OUTPUT) ? CLEAR_SCREEN : "\n");
        }
        mounts.forEach(StatusCommand::describe);
    }

    private static void describe(Status status) {
        Status.CacheInfo cache = status.cache();
        Status.Served served = status.served();
        Status.HitRates hits = status.hitRates();
        Status.SourceLoad load = status.sourceLoad();
        long errors = load.errors() == null
                ? 0
                : load.errors().values().stream().mapToLong(Long::longValue).sum();
        Console.result(status.source() + " on " + status.mountpoint() + (status.writable() ? ", writable" : ""));
        row(
                "daemon",
                "pid " + status.pid() + ", " + status.transport() + " transport, up "
                        + Math.round(status.uptimeSeconds()) + " s, "
                        + HumanFormat.count(status.restarts(), "restart", "restarts"));
        row(
                "freshness",
                status.freshness() + ", TTL " + HumanFormat.seconds(status.ttlSeconds()) + ", "
                        + HumanFormat.count(served.staleFilesFound(), "stale file", "stale files") + " found");
        describeChecks(status);
        row("pack", describePacks(status));
        Status.AutoPack autoPack = status.autoPack();
        if (autoPack != null) {
            row(
                    "auto-pack",
                    autoPack.state()
                            + (autoPack.filesFound() > 0
                                    ? ", " + HumanFormat.count(autoPack.filesDone()) + " of the "
                                            + HumanFormat.count(autoPack.filesFound()) + " files found so far"
                                    : "")
                            + (autoPack.detail().isEmpty() ? "" : "; " + autoPack.detail()));
        }
        row(
                "cache",
                cache.path() == null
                        ? "in memory only"
                        : cache.path() + ", "
                                + (cache.limitBytes() == 0
                                        ? "no data cached"
                                        : HumanFormat.size(cache.usedBytes()) + " of "
                                                + HumanFormat.size(cache.limitBytes())));
        row(
                "lookups",
                HumanFormat.count(served.lookupsFromCache() + served.lookupsFromSource())
                        + share(hits.packIndexPercent(), "the pack's index")
                        + share(hits.metadataCachePercent(), "the cache"));
        row(
                "reads",
                HumanFormat.count(served.readsFromCache() + served.readsFromSource() + served.readsFromPeers())
                        + share(hits.dataCachePercent(), "the cache")
                        + (status.cluster() == null ? "" : share(hits.peersPercent(), "other nodes"))
                        + share(hits.shardsPercent(), "shards on the source")
                        + (served.filesFilled() > 0
                                ? "; " + HumanFormat.count(served.filesFilled(), "file", "files")
                                        + " put into memory ahead"
                                : ""));
        row(
                "source",
                HumanFormat.count(load.metadataRequests()) + " metadata requests of "
                        + HumanFormat.seconds(load.metadataSeconds() / Math.max(1, load.metadataRequests())) + " each, "
                        + HumanFormat.size(load.bytesRead()) + " read"
                        + (status.writable() ? ", " + HumanFormat.size(load.bytesWritten()) + " written" : "")
                        + (errors > 0 ? ", " + HumanFormat.count(errors, "error", "errors") : "")
                        + (load.stalled() ? ", NOT ANSWERING" : ""));
        if (status.cluster() != null) {
            row("cluster", describe(status.cluster()));
        }
        row("saved", "at least " + HumanFormat.count(served.requestsSaved()) + " metadata requests");
        status.warnings()
                .forEach(warning -> row(
                        "warning",
                        warning.message() + (warning.count() > 1 ? " (" + warning.count() + " times)" : "")));
        if (status.advice() != null) {
            row("advice", status.advice().message());
        }
    }

    private static String describePacks(Status status) {
        Status.PackInfo pack = status.pack();
        Status.PacksUsed used = status.packsUsed();
        long below = used == null ? 0 : used.count() - (pack == null ? 0 : 1);
        String others = HumanFormat.count(below, "pack", "packs") + " of subdirectories used so far";
        if (pack == null) {
            return below > 0 ? others : "none";
        }
        return pack.path() + ", " + HumanFormat.count(pack.shards(), "shard", "shards") + ", about "
                + Math.round(pack.stagedPercent()) + " % of " + HumanFormat.size(pack.sizeBytes()) + " staged"
                + (below > 0 ? "; " + others : "");
    }

    private static void describeChecks(Status status) {
        Status.Checks checks = status.checks();
        Status.SweepInfo sweep = status.sweep();
        if (checks != null && (sweep != null || status.freshness().equals("auto"))) {
            row(
                    "checks",
                    HumanFormat.count(checks.awaited()) + " with a reader waiting ("
                            + HumanFormat.seconds(checks.awaitedSeconds())
                            + " in all), " + HumanFormat.count(checks.inBackground())
                            + " in the background; budget shared by "
                            + HumanFormat.count(checks.nodes(), "node", "nodes") + " and "
                            + HumanFormat.count(checks.mounts(), "mount", "mounts") + " here");
        }
        if (sweep != null) {
            row("sweep", describe(sweep));
        }
        Status.Leases leases = status.leases();
        if (leases != null && leases.names() > 0) {
            row(
                    "leases",
                    HumanFormat.count(leases.names(), "name", "names")
                            + (leases.directories() > 0
                                    ? ", in " + HumanFormat.count(leases.directories(), "directory", "directories")
                                            + " checked in the background"
                                    : ""));
        }
    }

    private static String describe(Status.Cluster cluster) {
        String state = cluster.address() != null
                ? HumanFormat.count(cluster.members(), "node", "nodes") + " in the group, this one at "
                        + cluster.address()
                : cluster.state().equals("failed") ? "NOT JOINED" : "joining";
        return cluster.directory() + ", " + state + "; " + HumanFormat.size(cluster.bytesFromPeers()) + " from peers, "
                + HumanFormat.size(cluster.bytesToPeers()) + " to peers"
                + (cluster.peerFailures() > 0
                        ? ", " + HumanFormat.count(cluster.peerFailures(), "failure", "failures") + " of peers"
                        : "");
    }

    private static String describe(Status.SweepInfo sweep) {
        if (sweep.rotationSeconds() == null) {
            return "off, because --check-rate is 0";
        }
        if (sweep.entries() == 0) {
            return "not started; no file has been served without a check";
        }
        return "a full rotation over " + HumanFormat.count(sweep.entries()) + " files and directories takes about "
                + HumanFormat.duration(sweep.rotationSeconds()) + " while a job reads";
    }

    private static String share(@Nullable Double percent, String layer) {
        return percent == null ? "" : ", " + HumanFormat.percent(percent) + " from " + layer;
    }

    private static void row(String label, String text) {
        Console.result(String.format(Locale.ROOT, "  %-10s %s", label, text));
    }
}
