package io.balefs.measure.bench;

import io.balefs.sys.LocalPaths;
import io.balefs.util.HumanFormat;
import io.balefs.util.Installation;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/** {@code balefs demo}: makes a dataset on the simulated filesystem, and runs the ladder on it. */
public final class Demo {
    private static final int FILES = 8000;
    private static final int MEDIAN_BYTES = 12 << 10;
    private static final int REPEATS = 2;
    private static final SimulatedFilesystem.Model MODEL = new SimulatedFilesystem.Model(1000, 4, 300, 1000);
    private static final Workload WORKLOAD = new Workload(8, 2, 64, Duration.ofMillis(12), 0, true, 90);

    private Demo() {}

    /** The caller must have asked {@code rankGpus} for simulated accelerators. */
    public static void run(BenchContext bench, RankGpus rankGpus) throws IOException {
        try (TemporaryDirectory scratch = new TemporaryDirectory("balefs-demo-")) {
            String shared = scratch.path() + "/shared";
            String source = shared + "/images";
            LocalPaths.createDirectories(shared, 0700);
            bench.progress("Writing and packing the dataset");
            SyntheticDataset.write(Path.of(scratch.procPath(), "server", "images"), FILES, MEDIAN_BYTES, 1);
            // Packing is not what is measured, so it gets a filesystem without delays.
            SimulatedFilesystem instant = simulate(scratch.path(), SimulatedFilesystem.Model.INSTANT);
            try (instant) {
                BalefsCommands.run(List.of("pack", source));
            }
            bench.report()
                    .note("The simulated metadata server answers " + MODEL.metadataSlots() + " requests at a time, in "
                            + HumanFormat.seconds(MODEL.metadataMicros() / 1e6) + " each.");
            SimulatedFilesystem slow = simulate(scratch.path(), MODEL);
            try (slow) {
                Ladder.prepare(
                                bench,
                                new Ladder.Plan(
                                        source,
                                        null,
                                        shared,
                                        null,
                                        Map.of(),
                                        List.of(),
                                        WORKLOAD,
                                        1,
                                        FILES,
                                        REPEATS,
                                        new LadderVerdict.Goal(WORKLOAD.passMark(), 0, 0)))
                        .run(rankGpus);
            }
        }
    }

    private static SimulatedFilesystem simulate(String scratch, SimulatedFilesystem.Model model) throws IOException {
        return new SimulatedFilesystem(
                Installation.program("simfs"), scratch + "/server", scratch + "/shared", scratch + "/panel", model);
    }
}
