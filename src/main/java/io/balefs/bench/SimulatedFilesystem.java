package io.balefs.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.sys.Failure;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;

/** A running simfs (native/simfs.c): a directory shown through a mount that delays and counts every request. */
public final class SimulatedFilesystem implements AutoCloseable {
    private static final long START_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(10);

    private final Process process;
    private final Path panel;

    /** How slow it is. */
    public record Model(long metadataMicros, long metadataSlots, long dataMicros, long linkMegabytesPerSecond) {}

    /** What it has been asked so far. */
    public record Counts(long metadataRequests, long opens, long reads, long bytesRead) {
        public Counts since(Counts earlier) {
            return new Counts(
                    metadataRequests - earlier.metadataRequests,
                    opens - earlier.opens,
                    reads - earlier.reads,
                    bytesRead - earlier.bytesRead);
        }
    }

    /** Mounts it. {@code panel} is the file that will hold its counters. */
    public SimulatedFilesystem(Path program, Path backing, Path mountPoint, Path panel, Model model)
            throws IOException {
        this.panel = panel;
        if (!Files.isExecutable(program)) {
            throw new Failure(program + " is missing; run make build");
        }
        process = new ProcessBuilder(
                        program.toString(),
                        "-m" + model.metadataMicros,
                        "-s" + model.metadataSlots,
                        "-d" + model.dataMicros,
                        "-b" + model.linkMegabytesPerSecond,
                        backing.toString(),
                        mountPoint.toString(),
                        panel.toString())
                .redirectErrorStream(true)
                .start();
        long deadline = System.nanoTime() + START_TIMEOUT_NANOS;
        while (MountEntry.at(mountPoint.toString()).isEmpty()) {
            if (!process.isAlive() || System.nanoTime() - deadline > 0) {
                process.toHandle().destroyForcibly();
                throw new Failure("the simulated filesystem did not mount: "
                        + new String(process.getInputStream().readAllBytes(), UTF_8).strip());
            }
            Threads.sleep(5);
        }
    }

    public Counts counts() throws IOException {
        ByteBuffer words = ByteBuffer.wrap(Files.readAllBytes(panel)).order(ByteOrder.nativeOrder());
        return new Counts(words.getLong(), words.getLong(), words.getLong(), words.getLong());
    }

    /** It unmounts itself when told to stop. */
    @Override
    public void close() throws IOException {
        process.destroy();
        if (!Threads.finishesWithin(process.onExit(), START_TIMEOUT_NANOS)) {
            process.destroyForcibly();
        }
    }
}
