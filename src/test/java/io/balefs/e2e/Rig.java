package io.balefs.e2e;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.control.ControlClient;
import io.balefs.fuse.Mounter;
import io.balefs.measure.bench.SimulatedFilesystem;
import io.balefs.measure.bench.SyntheticDataset;
import io.balefs.sys.Host;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * A scratch directory in which shell commands drive the built balefs. It starts with {@code src} and {@code mnt}, and
 * holds the default cache directory. Whatever is still mounted in it after a test is unmounted.
 */
final class Rig implements BeforeEachCallback, AfterEachCallback {
    static final Path PROJECT = Path.of("").toAbsolutePath();
    static final int STALL = -1;

    /** Runs the rest of a command line as a user who owns nothing. */
    static final String AS_STRANGER = "setpriv --reuid 61234 --regid 61234 --clear-groups ";

    /** Waits for the background jobs that have added their ids to {@code pids}, and fails if any has. */
    static final String AWAIT_PIDS = "for pid in $pids; do wait $pid; done";

    private static final Duration TIMEOUT = Duration.ofMinutes(4);
    private static final int FAULT_OFFSET = 32;

    private Path root;
    private SimulatedFilesystem simulated;

    record Run(int status, String out, String err) {}

    record Counts(long metadataRequests, long opens, long reads, long bytesRead) {}

    @Override
    public void beforeEach(ExtensionContext context) throws IOException {
        try {
            Mounter.requireFuse();
        } catch (UserError e) {
            assumeTrue("true".equals(System.getenv("CI")), e.getMessage());
            throw e;
        }
        root = Files.createTempDirectory(Path.of("/var/tmp"), "balefs-test-").toRealPath();
        ok("chmod 755 . && mkdir src mnt mnt2 tmp");
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException {
        if (root == null) {
            return;
        }
        if (simulated != null) {
            fault(0, 0);
        }
        List<MountEntry> mounts = mounts();
        for (int i = mounts.size() - 1; i >= 0; i--) {
            String path = mounts.get(i).mountPoint();
            if (!mounts.get(i).isBalefs() || sh("balefs unmount '" + path + "'").status() != 0) {
                Mounter.unmount(path, true);
            }
        }
        if (simulated != null) {
            simulated.close();
        }
        ok("chmod -R u+rwX . && rm -rf \"$PWD\"");
    }

    static void requireRoot() {
        assumeTrue(Host.uid() == 0, "needs root, to change user or mount a tmpfs");
    }

    Path path(String relative) {
        return root.resolve(relative);
    }

    List<MountEntry> mounts() throws IOException {
        return MountEntry.all().stream()
                .filter(mount -> LocalPaths.isWithin(mount.mountPoint(), root.toString()))
                .toList();
    }

    /** Runs a script that stops at its first failure. Output goes through files, which a daemon cannot hold up. */
    Run sh(String script) throws IOException {
        Path out = Files.createTempFile("balefs-test-", ".out");
        Path err = Files.createTempFile("balefs-test-", ".err");
        try {
            ProcessBuilder builder = new ProcessBuilder("bash", "-eo", "pipefail", "-c", "umask 022\n" + script)
                    .directory(root.toFile())
                    .redirectInput(new File("/dev/null"))
                    .redirectOutput(out.toFile())
                    .redirectError(err.toFile());
            builder.environment().remove("BALEFS_SAMPLES");
            builder.environment()
                    .putAll(Map.of(
                            "PATH", PROJECT + "/bin:/usr/sbin:/usr/bin:/sbin:/bin:" + System.getenv("PATH"),
                            "PROJECT", PROJECT.toString(),
                            "XDG_CACHE_HOME", path("cache").toString(),
                            "TMPDIR", path("tmp").toString(),
                            "LC_ALL", "C"));
            Process process = builder.start();
            if (!Threads.finishesWithin(process.onExit(), TIMEOUT.toNanos())) {
                process.descendants().forEach(ProcessHandle::destroyForcibly);
                process.destroyForcibly();
                throw new AssertionError("no end to: " + script);
            }
            return new Run(process.exitValue(), text(out), text(err));
        } finally {
            Files.delete(out);
            Files.delete(err);
        }
    }

    private static String text(Path file) throws IOException {
        return new String(Files.readAllBytes(file), UTF_8).strip();
    }

    /** The output of a script that must succeed. */
    String ok(String script) throws IOException {
        Run run = sh(script);
        assertThat(run.status()).as("%s%n%s%n%s", script, run.out(), run.err()).isZero();
        return run.out();
    }

    JsonNode json(String script) throws IOException {
        return Json.MAPPER.readTree(ok(script));
    }

    /** A figure from the status of {@code mnt}, by its JSON pointer. */
    long figure(String pointer) throws IOException {
        return figure("mnt", pointer);
    }

    long figure(String mountPoint, String pointer) throws IOException {
        return status(mountPoint).requiredAt(pointer).asLong();
    }

    /**
     * What {@code balefs status --json} would print, fetched without the cost of starting another JVM. As in a script,
     * the mount point may be a glob.
     */
    private JsonNode status(String mountPoint) throws IOException {
        PathMatcher wanted = root.getFileSystem().getPathMatcher("glob:" + path(mountPoint));
        MountEntry mount = mounts().stream()
                .filter(entry -> entry.isBalefs() && wanted.matches(Path.of(entry.mountPoint())))
                .reduce((lower, upper) -> upper)
                .orElseThrow(() -> new AssertionError("no balefs is mounted on " + mountPoint));
        return Json.MAPPER.valueToTree(new ControlClient(mount).status());
    }

    /** The ids of the supervisor and the daemon of {@code mnt}. */
    String processes() throws IOException {
        long daemon = figure("/pid");
        return ProcessHandle.of(daemon)
                        .flatMap(ProcessHandle::parent)
                        .orElseThrow()
                        .pid() + " " + daemon;
    }

    List<String> warnings() throws IOException {
        return warnings("mnt");
    }

    List<String> warnings(String mountPoint) throws IOException {
        return status(mountPoint).required("warnings").findValuesAsText("kind");
    }

    void eventually(String script) throws IOException {
        ok("until (" + script + ") 2>/dev/null; do sleep 0.1; done");
    }

    /** Waits until the timestamps of what has just been written can be trusted. */
    void settle() throws IOException {
        Threads.sleep(simulated == null ? 1100 : 2100);
    }

    /** Writes an image dataset and returns its shuffled names. */
    List<String> images(String directory, int files, int medianBytes) throws IOException {
        return SyntheticDataset.write(path(directory), files, medianBytes, directory.hashCode());
    }

    /** Reads the files through a view, and checks them against the original. Returns their size. */
    long epoch(String view, String original, List<String> names) throws IOException {
        Loader.Pass pass = Loader.read(path(view), names, 8);
        assertThat(pass.checksum())
                .isEqualTo(Loader.read(path(original), names, 2).checksum());
        return pass.bytes();
    }

    /** Shows {@code server} at {@code shared} through the simulated filesystem, which counts but hardly delays. */
    void simulate() throws IOException {
        simulate(SimulatedFilesystem.Model.INSTANT);
    }

    void simulate(SimulatedFilesystem.Model model) throws IOException {
        ok("mkdir -p server shared");
        simulated = new SimulatedFilesystem(
                PROJECT + "/target/lib/simfs", root + "/server", root + "/shared", root + "/panel", model);
    }

    /** Ends the simulated filesystem's client under its users, as a restart of a real client does. */
    void stopSimulating() throws IOException {
        simulated.close();
        simulated = null;
    }

    /** Kills the daemon of a mount, so that its supervisor starts another. */
    void killDaemon(String mountPoint) throws IOException {
        ProcessHandle.of(figure(mountPoint, "/pid")).orElseThrow().destroyForcibly();
    }

    /** What the simulated filesystem was asked while the work ran. */
    Counts load(IoSupplier<?> work) throws IOException {
        ByteBuffer before = panel();
        work.run();
        ByteBuffer after = panel();
        return new Counts(
                after.getLong() - before.getLong(),
                after.getLong() - before.getLong(),
                after.getLong() - before.getLong(),
                after.getLong() - before.getLong());
    }

    private ByteBuffer panel() throws IOException {
        return ByteBuffer.wrap(Files.readAllBytes(path("panel"))).order(ByteOrder.nativeOrder());
    }

    /** Makes the simulated filesystem fail that many requests, or all of them if 0. An errno of 0 heals it. */
    void fault(int errno, int times) throws IOException {
        try (FileChannel panel = FileChannel.open(path("panel"), StandardOpenOption.WRITE)) {
            ByteBuffer words = ByteBuffer.allocate(16).order(ByteOrder.nativeOrder());
            panel.write(words.putLong(errno).putLong(times).flip(), FAULT_OFFSET);
        }
    }
}
