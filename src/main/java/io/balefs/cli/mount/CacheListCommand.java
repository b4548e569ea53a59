package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.mount.NodeCache;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.time.Instant;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Spec;

@Command(name = "list", description = "List the cached datasets, with their size and last use.")
final class CacheListCommand implements Callable<Integer> {
    private static final String ROW = "%10s  %-16s  %-7s  %s";

    @Mixin
    CacheChoice choice;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Spec
    CommandSpec command;

    @Override
    public Integer call() throws IOException {
        try (NodeCache cache = choice.open(command)) {
            NodeCache.Listing listing = cache.list();
            if (json) {
                Console.json(listing);
            } else {
                print(listing);
            }
        }
        return 0;
    }

    private static void print(NodeCache.Listing listing) {
        if (listing.datasets().isEmpty()) {
            Console.result("Nothing is cached in " + listing.cacheDir());
            return;
        }
        DateTimeFormatter times =
                DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm", Locale.ROOT).withZone(ZoneId.systemDefault());
        Console.result(ROW.formatted("SIZE", "LAST USED", "MOUNTED", "SOURCE"));
        for (NodeCache.Dataset dataset : listing.datasets()) {
            Console.result(ROW.formatted(
                    HumanFormat.size(dataset.sizeBytes()),
                    times.format(Instant.ofEpochMilli(dataset.lastUsedAtMillis())),
                    dataset.mounted() ? "yes" : "no",
                    dataset.source() != null
                            ? dataset.source()
                            : dataset.id() + " (an earlier release did not record the path)"));
        }
        Console.result(HumanFormat.count(listing.datasets().size(), "dataset takes ", "datasets take ")
                + HumanFormat.size(listing.sizeBytes()) + " in " + listing.cacheDir());
    }
}
