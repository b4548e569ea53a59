package io.balefs.cli;

import io.balefs.bench.Bench;
import io.balefs.bench.Hardware;
import io.balefs.bench.Ranks;
import io.balefs.probe.StorageProbe;
import io.balefs.report.Draft;
import io.balefs.report.Environment;
import io.balefs.report.Figure;
import io.balefs.sys.Placement;
import java.io.IOException;
import java.util.List;
import picocli.CommandLine.Command;

@Command(
        description = "Measure what storage costs a GPU job.",
        synopsisSubcommandLabel = "BENCHMARK",
        subcommands = {
            BenchTrainCommand.class,
            BenchLadderCommand.class,
            BenchMetadataCommand.class,
            BenchCheckpointCommand.class,
            BenchLoadCommand.class,
            BenchCompareCommand.class
        })
final class BenchCommand {
    interface Body {
        /** Fills the draft, and returns its headline. */
        Figure run(Bench bench, Hardware hardware) throws IOException;
    }

    private record Notes(List<String> all) {}

    /**
     * Runs a benchmark on this rank. The first rank reports for all.
     *
     * @param path where the measured filesystem is
     * @param datasets what must not be written to
     */
    static int conduct(String kind, Results results, String path, List<String> datasets, boolean simulate, Body body)
            throws IOException {
        Draft draft = new Draft(kind);
        try (Ranks ranks = new Ranks(
                kind.equals("demo") ? Placement.ALONE : Placement.fromEnvironment(), results.prepare(datasets))) {
            Bench bench = new Bench(draft, ranks, Console::note);
            if (!path.isEmpty() && StorageProbe.of(path).mount().type().equals(StorageProbe.SIMULATED)) {
                draft.simulated("The shared filesystem is simulated.");
            }
            try (Hardware hardware = new Hardware(bench, simulate)) {
                Figure headline = body.run(bench, hardware);
                ranks.gather(new Notes(draft.notes()), Notes.class).forEach(notes -> notes.all.forEach(draft::note));
                ranks.finish();
                if (ranks.isFirst()) {
                    results.publish(draft.finish(headline, Environment.capture(ranks.size(), hardware.names(), path)));
                }
            }
        }
        return draft.hasFailed() ? Main.FAILED : 0;
    }
}
