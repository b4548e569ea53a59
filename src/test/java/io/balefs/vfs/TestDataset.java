package io.balefs.vfs;

import io.balefs.cluster.MemberStatus;
import io.balefs.mount.MountOption;
import io.balefs.mount.MountSpec;
import io.balefs.pack.build.Pruner;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.Name;
import io.balefs.util.Await;
import io.balefs.util.Subprocess;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.vfs.api.Freshness;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** A source in a scratch directory, with a clock, a cache directory and the mounts that a test makes of it. */
final class TestDataset implements BeforeEachCallback, AfterEachCallback {
    static final Duration TTL = Duration.ofSeconds(60);

    /** Longer than a tick of the kernel's clock, so that a change shows in the timestamps. */
    private static final int TICK_MILLIS = 11;

    final FakeClock clock = new FakeClock();
    private final List<FakeKernel> mounts = new ArrayList<>();
    private TemporaryDirectory scratch;

    @Override
    public void beforeEach(ExtensionContext context) throws IOException {
        scratch = new TemporaryDirectory("balefs-test-");
        Files.createDirectory(path(""));
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException {
        for (FakeKernel mount : mounts) {
            mount.close();
        }
        Subprocess.run(List.of("rm", "-rf", path("").toString())); // some trees are too deep for a recursive removal
        scratch.close();
    }

    Path path(String relative) {
        return beside("source").resolve(relative);
    }

    /** A path in the directory that holds the source, the pack and the cache. */
    Path beside(String name) {
        return Path.of(scratch.path(), name);
    }

    void remove(String nameBesideSource) throws IOException {
        Fd.CWD.remove(Name.of(beside(nameBesideSource).toString()));
    }

    static void tick() throws IOException {
        Threads.sleep(TICK_MILLIS);
    }

    void write(String relative, String text) throws IOException {
        tick();
        Files.createDirectories(path(relative).getParent());
        Files.writeString(path(relative), text);
    }

    /** Writes files that each hold their own path, and returns those paths. */
    List<String> writeFiles(String directory, int count) throws IOException {
        Files.createDirectories(path(directory));
        List<String> paths =
                IntStream.range(0, count).mapToObj(i -> directory + "/f" + i).toList();
        for (String file : paths) {
            Files.writeString(path(file), file);
        }
        return paths;
    }

    void pack() throws IOException {
        InProcessMount.pack(path(""), 1 << 20, false, false, clock);
    }

    /** Deletes whatever only earlier packs used. */
    void prune() throws IOException {
        Pruner.prune(beside("source.balefs").toString(), Duration.ZERO, new SourceMetrics());
    }

    /** A mount that makes no optional checks and prefetches nothing. */
    FakeKernel mount(Freshness freshness) throws IOException {
        return mount(
                InProcessMount.settings(freshness, TTL, 0).with(MountOption.FETCH_AHEAD, "0"), OptionalLong.empty());
    }

    FakeKernel mount(MountSpec options, OptionalLong cacheBytes) throws IOException {
        FakeKernel mount = new FakeKernel(path(""), beside("cache"), cacheBytes, options, clock);
        mounts.add(mount);
        return mount;
    }

    /** The options of a mount in this dataset's cluster, which makes no optional checks and prefetches no directories. */
    MountSpec inCluster(Freshness freshness) {
        return InProcessMount.settings(freshness, TTL, 0)
                .with(MountOption.FETCH_AHEAD, "0")
                .with(MountOption.CLUSTER, beside("cluster").toString())
                .with(MountOption.CLUSTER_ADDRESS, "127.0.0.1");
    }

    /** A mount with a cache directory of its own, as on another node. */
    FakeKernel mountOnNode(int node, MountSpec options) throws IOException {
        FakeKernel mount = new FakeKernel(path(""), beside("cache" + node), OptionalLong.empty(), options, clock);
        mounts.add(mount);
        return mount;
    }

    /** Mounts on several nodes, and waits until all are in one group. */
    List<FakeKernel> group(int nodes, MountSpec options) throws IOException {
        List<FakeKernel> group = new ArrayList<>();
        for (int node = 0; node < nodes; node++) {
            group.add(mountOnNode(node, options));
        }
        awaitMembers(group, nodes);
        return group;
    }

    static void awaitMembers(List<FakeKernel> group, int members) throws IOException {
        Await.until(
                "the group has " + members + " members",
                () -> group.stream()
                        .map(mount -> mount.mount().cluster().status())
                        .allMatch(
                                status -> status.state() == MemberStatus.State.JOINED && status.members() == members));
    }

    void unmount(FakeKernel mount) throws IOException {
        mounts.remove(mount);
        mount.close();
    }

    static <T> Future<T> inBackground(IoSupplier<T> work) {
        FutureTask<T> task = new FutureTask<>(work::run);
        Threads.start("test", task);
        return task;
    }
}
