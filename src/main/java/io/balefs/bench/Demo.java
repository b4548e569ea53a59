package io.balefs.bench;

import io.balefs.sys.Cleanup;
import io.balefs.sys.Failure;
import io.balefs.sys.Io;
import io.balefs.sys.MountEntry;
import io.balefs.sys.TemporaryDirectory;
import java.io.Closeable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.function.Consumer;

/** Makes a dataset on the simulated filesystem, and reads it raw and through a real balefs mount. */
public final class Demo {
    public static final int FILES = 20_000;
    public static final int READERS = 8;
    public static final SimulatedFilesystem.Model MODEL = new SimulatedFilesystem.Model(500, 4, 300, 1000);

    private static final int MEDIAN_BYTES = 12 << 10;

    private final Path launcher;
    private final Path libraries;
    private final Consumer<String> log;
    private final List<Epoch> epochs = new ArrayList<>();
    /** What has to be undone, latest first. */
    private final Deque<Closeable> undo = new ConcurrentLinkedDeque<>();

    /** One pass over the dataset. The first through balefs includes the time and requests of mounting. */
    public record Epoch(String name, double filesPerSecond, long sourceMetadataRequests, long sourceBytesRead) {}

    /** What was measured. */
    public record Result(long datasetBytes, List<Epoch> epochs) {}

    public Demo(Path launcher, Path libraries, Consumer<String> log) {
        this.launcher = launcher;
        this.libraries = libraries;
        this.log = log;
    }

    public Result run() throws IOException {
        Cleanup cleanup = new Cleanup(this::undoAll);
        try (cleanup) {
            TemporaryDirectory scratch = new TemporaryDirectory("balefs-demo-");
            scratch.keepAtExit(); // the mounts inside it have to go first
            undo.push(scratch::close);
            return measure(Path.of(scratch.path()));
        }
    }

    private Result measure(Path scratch) throws IOException {
        Path backing = Files.createDirectory(scratch.resolve("server"));
        Path shared = Files.createDirectory(scratch.resolve("shared"));
        Path mountPoint = Files.createDirectory(scratch.resolve("mount"));
        Path source = shared.resolve("images");

        log.accept("Writing and packing the dataset");
        List<String> names = SyntheticDataset.write(backing.resolve("images"), FILES, MEDIAN_BYTES, 1);
        // Packing is not what is measured, so it gets a filesystem without delays.
        SimulatedFilesystem quick = simulate(backing, shared, new SimulatedFilesystem.Model(0, 64, 0, 100_000));
        Commands.run(launcher, "pack", source);
        quick.close();

        SimulatedFilesystem slow = simulate(backing, shared, MODEL);
        log.accept("Reading it from the simulated shared filesystem");
        Loader.Pass raw = epoch("raw", slow, () -> Loader.read(source, names, READERS));
        log.accept("Reading it through balefs");
        undo.push(() -> {
            if (MountEntry.at(mountPoint.toString()).isPresent()) {
                Commands.run(launcher, "unmount", "--lazy", mountPoint);
            }
        });
        Loader.Pass first = epoch("balefs, first epoch", slow, () -> {
            Commands.run(launcher, "mount", source, mountPoint, "--cache-dir", scratch.resolve("cache"));
            return Loader.read(mountPoint, names, READERS);
        });
        Loader.Pass second = epoch("balefs, second epoch", slow, () -> Loader.read(mountPoint, names, READERS));
        if (first.checksum() != raw.checksum() || second.checksum() != raw.checksum()) {
            throw new Failure("the bytes read through balefs differ from the source's; please report this");
        }
        Commands.run(launcher, "unmount", mountPoint);
        return new Result(raw.bytes(), epochs);
    }

    private SimulatedFilesystem simulate(Path backing, Path mountPoint, SimulatedFilesystem.Model model)
            throws IOException {
        SimulatedFilesystem filesystem = new SimulatedFilesystem(
                libraries.resolve("simfs"), backing, mountPoint, backing.resolveSibling("panel"), model);
        undo.push(filesystem::close);
        return filesystem;
    }

    private Loader.Pass epoch(String name, SimulatedFilesystem filesystem, Io<Loader.Pass> work) throws IOException {
        SimulatedFilesystem.Counts before = filesystem.counts();
        long start = System.nanoTime();
        Loader.Pass pass = work.run();
        double seconds = (System.nanoTime() - start) / 1e9;
        SimulatedFilesystem.Counts load = filesystem.counts().since(before);
        epochs.add(new Epoch(name, FILES / seconds, load.metadataRequests(), load.bytesRead()));
        return pass;
    }

    private void undoAll() throws IOException {
        for (Closeable step; (step = undo.poll()) != null; ) {
            step.close();
        }
    }
}
