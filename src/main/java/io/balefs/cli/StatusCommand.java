package io.balefs.cli;

import io.balefs.control.ControlClient;
import io.balefs.control.Json;
import io.balefs.control.Status;
import io.balefs.sys.Failure;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Words;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(description = "Show what a mount has served and asked of the source.")
final class StatusCommand implements Callable<Integer> {
    @Parameters(
            arity = "0..1",
            paramLabel = "MOUNTPOINT",
            description = "A mount, or a path in one (default: all of yours).")
    @Nullable
    String mountPoint;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    record AllMounts(int schema, List<Status> mounts) {}

    @Override
    public Integer call() throws IOException {
        if (mountPoint != null) {
            Status status = new ControlClient(Places.inMount(mountPoint).mount()).status();
            print(status, List.of(status));
            return 0;
        }
        List<Status> all = new ArrayList<>();
        Set<String> seen = new HashSet<>();
        int exit = 0;
        for (MountEntry mount : MountEntry.all()) {
            if (mount.isBalefs() && (Host.uid() == 0 || mount.owner() == Host.uid()) && seen.add(mount.device())) {
                try {
                    all.add(new ControlClient(mount).status());
                } catch (Failure e) {
                    Console.error(String.valueOf(e.getMessage()));
                    exit = Main.FAILED;
                }
            }
        }
        if (seen.isEmpty() && !json) {
            Console.result("No balefs mounts.");
        }
        print(new AllMounts(Json.SCHEMA, all), all);
        return exit;
    }

    private void print(Object report, List<Status> mounts) throws IOException {
        if (json) {
            Console.json(report);
        } else {
            mounts.forEach(StatusCommand::describe);
        }
    }

    private static void describe(Status status) {
        Status.PackInfo pack = status.pack();
        Status.CacheInfo cache = status.cache();
        Status.Served served = status.served();
        Status.SourceLoad load = status.sourceLoad();
        Console.result(status.source() + " on " + status.mountpoint());
        row(
                "daemon",
                "pid " + status.pid() + ", " + status.transport() + " transport, up "
                        + Math.round(status.uptimeSeconds()) + " s");
        row(
                "freshness",
                status.freshness() + ", TTL "
                        + BigDecimal.valueOf(status.ttlSeconds())
                                .stripTrailingZeros()
                                .toPlainString() + " s, "
                        + Words.count(served.staleFilesFound(), "stale file", "stale files") + " found");
        row("pack", pack == null ? "none" : pack.path() + ", " + Words.count(pack.shards(), "shard", "shards"));
        row(
                "cache",
                cache.path() == null
                        ? "in memory only"
                        : cache.path() + ", "
                                + (cache.limitBytes() == 0
                                        ? "no data cached"
                                        : Words.size(cache.usedBytes()) + " of " + Words.size(cache.limitBytes())));
        row("lookups", shares(served.lookupsFromCache(), served.lookupsFromSource()));
        row("reads", shares(served.readsFromCache(), served.readsFromSource()));
        row(
                "source",
                Words.count(load.metadataRequests()) + " metadata requests, " + Words.size(load.bytesRead()) + " read"
                        + (load.stalled() ? ", NOT ANSWERING" : ""));
        status.warnings()
                .forEach(warning -> row(
                        "warning",
                        warning.message() + (warning.count() > 1 ? " (" + warning.count() + " times)" : "")));
    }

    private static String shares(long cached, long fromSource) {
        return Words.count(cached) + " from the cache, " + Words.count(fromSource) + " from the source";
    }

    private static void row(String label, String text) {
        Console.result(String.format(Locale.ROOT, "  %-10s %s", label, text));
    }
}
