package io.balefs.cli.mount;

import io.balefs.cli.common.Console;
import io.balefs.mount.NodeCache;
import io.balefs.util.HumanFormat;
import java.io.IOException;
import java.util.Objects;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(name = "evict", description = "Remove a dataset from the cache. Running mounts go on working.")
final class CacheEvictCommand implements Callable<Integer> {
    @Parameters(
            arity = "0..1",
            paramLabel = "SOURCE",
            description = "The dataset's directory, or the id that balefs cache list shows in its place.")
    @Nullable
    String source;

    @Option(names = "--all", description = "Remove every dataset.")
    boolean all;

    @Mixin
    CacheChoice choice;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    @Spec
    CommandSpec command;

    @Override
    public Integer call() throws IOException {
        if (all == (source != null)) {
            throw new ParameterException(
                    command.commandLine(),
                    all ? "Give either SOURCE or --all, not both" : "Give the SOURCE to evict, or --all");
        }
        try (NodeCache cache = choice.open(command)) {
            NodeCache.Eviction eviction = source == null ? cache.evictAll() : cache.evict(source);
            if (json) {
                Console.json(eviction);
            } else {
                print(eviction);
            }
        }
        return 0;
    }

    private void print(NodeCache.Eviction eviction) {
        if (eviction.datasets().isEmpty()) {
            Console.result("Nothing " + (all ? "" : "of " + source + " ") + "is cached in " + eviction.cacheDir());
        }
        for (NodeCache.Dataset dataset : eviction.datasets()) {
            String name = Objects.requireNonNullElse(dataset.source(), dataset.id());
            Console.result(
                    dataset.mounted()
                            ? "Evicted " + HumanFormat.size(dataset.dataBytes()) + " of " + name
                                    + ". It is mounted, so its metadata stays, and what is read from now on is cached again."
                            : "Evicted " + HumanFormat.size(dataset.sizeBytes()) + " of " + name);
        }
    }
}
