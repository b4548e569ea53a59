package io.balefs.cli;

import io.balefs.bench.Demo;
import io.balefs.bench.SimulatedFilesystem;
import io.balefs.control.Json;
import io.balefs.fuse.Mounts;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(description = "Compare an epoch on a simulated shared filesystem with the same through balefs.")
final class DemoCommand implements Callable<Integer> {
    private static final String ROW = "%-26s %10s %26s";

    @Option(names = "--json", description = "Print JSON.")
    boolean json;

    record Report(
            int schema,
            boolean simulated,
            long files,
            long datasetBytes,
            long readers,
            long metadataLatencyMicroseconds,
            long metadataSlots,
            List<Demo.Epoch> epochs) {}

    @Override
    public Integer call() throws IOException {
        Mounts.requireFuse();
        Demo.Result result = new Demo(
                        Path.of(System.getProperty("balefs.launcher")),
                        Path.of(System.getProperty("balefs.lib")),
                        Console::note)
                .run();
        SimulatedFilesystem.Model model = Demo.MODEL;
        if (json) {
            Console.json(new Report(
                    Json.SCHEMA,
                    true,
                    Demo.FILES,
                    result.datasetBytes(),
                    Demo.READERS,
                    model.metadataMicros(),
                    model.metadataSlots(),
                    result.epochs()));
            return 0;
        }
        Console.result("Simulated shared filesystem: " + model.metadataMicros() + " µs a metadata request, "
                + model.metadataSlots() + " at a time.");
        Console.result(
                "Shuffled epochs over " + Console.count(Demo.FILES) + " files (" + Console.size(result.datasetBytes())
                        + ") with " + Demo.READERS + " readers; all read the same bytes.");
        Console.result("");
        Console.result(String.format(Locale.ROOT, ROW, "simulated", "files/s", "source metadata requests"));
        for (Demo.Epoch epoch : result.epochs()) {
            Console.result(String.format(
                    Locale.ROOT,
                    ROW,
                    epoch.name(),
                    Console.count(Math.round(epoch.filesPerSecond())),
                    Console.count(epoch.sourceMetadataRequests())));
        }
        return 0;
    }
}
