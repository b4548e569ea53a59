package io.balefs.cli;

import io.balefs.control.Json;
import io.balefs.pack.Packer;
import io.balefs.pack.Tally;
import io.balefs.source.Source;
import io.balefs.sys.Clock;
import io.balefs.sys.TemporaryDirectory;
import io.balefs.sys.Words;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

@Command(description = "Pack a dataset's small files into tar shards beside it. The dataset is not changed.")
final class PackCommand implements Callable<Integer> {
    private static final int EXAMPLES_SHOWN = 10;

    @Parameters(arity = "0..1", paramLabel = "SOURCE", description = "The dataset's directory.")
    @Nullable
    String sourceArgument;

    @Mixin
    Configuration configuration;

    @Spec
    CommandSpec spec;

    @Option(names = "--packs", paramLabel = "DIR", description = "Where to write (default: SOURCE.balefs).")
    @Nullable
    String packs;

    @Option(
            names = "--shard-size",
            paramLabel = "SIZE",
            converter = Units.Size.class,
            description = "Start a new shard after about this much (default: 256M).")
    long shardBytes = Packer.DEFAULT_SHARD_BYTES;

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    record Report(
            int schema,
            String source,
            String pack,
            long packedFiles,
            long packedBytes,
            long directories,
            long shards,
            double elapsedSeconds,
            @Nullable String privateBecause,
            List<LeftOut> leftOut) {}

    record LeftOut(String reason, long count, List<String> examples) {}

    @Override
    public Integer call() throws IOException {
        long start = System.nanoTime();
        MountOptions configured = new MountOptions();
        configuration.apply(configured, spec);
        packs = packs != null ? packs : configured.packs;
        try (Source source = Places.openSource(configuration.source(sourceArgument, spec), true);
                TemporaryDirectory scratch = new TemporaryDirectory("balefs-pack-")) {

            String path = Places.outside(
                    source.location(), "pack directory", packs != null ? packs : Packer.defaultPath(source.location()));
            Places.outside(source.location(), "temporary directory (TMPDIR)", scratch.path());
            Packer packer = new Packer(source, shardBytes, Clock.SYSTEM);
            Tally tally = packer.tally();
            Packer.Result result;
            ProgressDisplay display =
                    new ProgressDisplay("Packing", () -> new ProgressDisplay.Reading(tally.done(), tally.found()));
            try (display) {
                result = packer.pack(path, scratch.procPath());
            }
            Report report = new Report(
                    Json.SCHEMA,
                    source.location(),
                    path,
                    tally.packedFiles(),
                    tally.packedBytes(),
                    tally.directories(),
                    result.manifest().shards().size(),
                    (System.nanoTime() - start) / 1e9,
                    result.whyPrivate(),
                    tally.leftOut().stream()
                            .map(left -> new LeftOut(Units.nameOf(left.reason()), left.count(), left.examples()))
                            .toList());
            if (json) {
                Console.json(report);
            } else {
                describe(report, tally);
            }
        }
        return 0;
    }

    private static void describe(Report report, Tally tally) {
        Console.result(
                "Packed " + Words.count(report.packedFiles, "file", "files") + " (" + Words.size(report.packedBytes)
                        + ") into " + Words.count(report.shards, "shard", "shards") + " in " + report.pack);
        if (report.privateBecause != null) {
            Console.result("Only you can read the pack, because " + report.privateBecause + ".");
        }
        for (Tally.LeftOut left : tally.leftOut()) {
            Console.result("Left unpacked, " + left.reason().description() + ": " + Words.count(left.count()));
            left.examples().stream().limit(EXAMPLES_SHOWN).forEach(path -> Console.result("  " + path));
            if (left.count() > EXAMPLES_SHOWN) {
                Console.result("  and " + Words.count(left.count() - EXAMPLES_SHOWN) + " more");
            }
        }
    }
}
