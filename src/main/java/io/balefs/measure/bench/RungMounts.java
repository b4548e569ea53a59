package io.balefs.measure.bench;

import io.balefs.control.ControlClient;
import io.balefs.control.Status;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.Cleanup;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.Closeable;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * The paths at which a job finds its sources on one rung. If the rung has mounts, they are new and have an empty cache.
 * As under {@code balefs run}, the ranks of a node share the mounts, which the node's first rank makes. A rank that
 * cannot see those, because it has a mount namespace of its own, makes its own.
 */
final class RungMounts implements AutoCloseable {
    private static final long JOIN_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final long GROWTH_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final long JOIN_POLL_MILLIS = 100;

    private final BenchContext bench;
    private final Rung rung;
    private final Deque<Closeable> opened = new ArrayDeque<>();
    private List<String> roots;

    private record Roots(List<String> paths) {}

    RungMounts(BenchContext bench, Rung rung) {
        this.bench = bench;
        this.rung = rung;
        roots = rung.paths();
    }

    /** Makes the mounts, if the rung has any. All ranks must call this. {@code packs} has the pack of each source. */
    void open(List<String> packs) throws IOException {
        MountChoices options = rung.options();
        if (options == null) {
            return;
        }
        RankExchange ranks = bench.ranks();
        MountChoices common = options.without(MountChoices.PLACES);
        if (rung.isCluster()) {
            String name =
                    ranks.gather("cluster-" + UUID.randomUUID(), String.class).get(0);
            common = common.with("cluster", LocalPaths.join(ranks.directory(), name));
        }
        List<String> own = ranks.localRank() == 0 ? mountAll(common, options.get("cache-dir"), packs) : List.of();
        roots = ranks.gather(new Roots(own), Roots.class).get(ranks.firstOnNode()).paths;
        if (MountEntry.at(roots.get(0)).isEmpty()) {
            roots = mountAll(common, options.get("cache-dir"), packs);
        }
    }

    private List<String> mountAll(MountChoices options, Optional<String> cacheParent, List<String> packs)
            throws IOException {
        TemporaryDirectory scratch = makeScratch(cacheParent);
        opened.push(scratch::close);
        List<String> mountPoints = new ArrayList<>();
        for (int i = 0; i < packs.size(); i++) {
            String mountPoint = scratch.path() + "/mount-" + (i + 1);
            LocalPaths.createDirectories(mountPoint, 0700);
            opened.push(new Cleanup(() -> unmount(mountPoint))::close);
            MountChoices own = (rung.usesPack() ? options.with("packs", packs.get(i)) : options)
                    .with("cache-dir", scratch.path() + "/cache");
            BalefsCommands.run(Stream.concat(Stream.of("mount", rung.paths().get(i), mountPoint), own.flags().stream())
                    .toList());
            if (rung.usesPack() && status(mountPoint).pack() == null) {
                throw new UserError("the pack " + packs.get(i)
                        + " cannot be used, so the rungs would not differ; run balefs pack again, or give --packs");
            }
            mountPoints.add(mountPoint);
        }
        return mountPoints;
    }

    /** Fails now, and not after the raw path's trials, if the mounts would have no place for their caches. */
    static void checkCacheDirectory(MountChoices options) throws IOException {
        makeScratch(options.get("cache-dir")).close();
    }

    private static TemporaryDirectory makeScratch(Optional<String> cacheParent) throws IOException {
        return cacheParent.isEmpty()
                ? new TemporaryDirectory("balefs-rung-")
                : new TemporaryDirectory(cacheParent.get(), "balefs-rung-", "--cache-dir");
    }

    private static Status status(String mountPoint) throws IOException {
        return new ControlClient(StorageProbe.of(mountPoint).mount()).status();
    }

    List<String> roots() {
        return roots;
    }

    /**
     * Waits for the mounts of a cluster rung to find each other, and returns whether each has a peer. A large job's
     * nodes form several groups, so the wait also ends once the groups have stopped growing. All ranks must call this.
     */
    boolean awaitPeers() throws IOException {
        int members = 0;
        long deadlineNanos = System.nanoTime() + JOIN_TIMEOUT_NANOS;
        while (members < bench.ranks().nodes() && System.nanoTime() - deadlineNanos < 0) {
            Threads.sleep(JOIN_POLL_MILLIS);
            int now = smallestGroup();
            deadlineNanos = now > Math.max(1, members) ? System.nanoTime() + GROWTH_TIMEOUT_NANOS : deadlineNanos;
            members = Math.max(members, now);
        }
        return !bench.ranks().gather(members > 1, Boolean.class).contains(false);
    }

    private int smallestGroup() throws IOException {
        int members = Integer.MAX_VALUE;
        for (String root : roots) {
            Status.Cluster cluster = status(root).cluster();
            members = Math.min(members, cluster == null ? 0 : cluster.members());
        }
        return members;
    }

    /**
     * Puts the report in doubt if a mount has found its pack to be out of date or damaged, since the rung then measures
     * less than a pack.
     */
    void reportPackProblems() throws IOException {
        for (String root : rung.usesPack() ? roots : List.<String>of()) {
            status(root).warnings().stream()
                    .filter(warning -> warning.kind().equals("pack_stale")
                            || warning.kind().equals("pack_damaged"))
                    .forEach(warning -> bench.report()
                            .doubt("The rungs with a pack may look slower than they are. On " + rung.name()
                                    + ", the mount warned: " + warning.message() + "."));
        }
    }

    /** The counters that this rank reads. A mount's own count stands in if the source's filesystem has none. */
    List<StorageProbe> counters() throws IOException {
        Set<StorageProbe> counters = new LinkedHashSet<>();
        for (int i = 0; i < roots.size(); i++) {
            String source = rung.paths().get(i);
            if (rung.options() == null || StorageProbe.of(source).isReadable()) {
                counters.addAll(bench.countersOf(source));
            } else if (!opened.isEmpty()) {
                counters.add(StorageProbe.of(roots.get(i)));
            }
        }
        return List.copyOf(counters);
    }

    private static void unmount(String mountPoint) throws IOException {
        if (MountEntry.at(mountPoint).isPresent()) {
            try {
                BalefsCommands.run(List.of("unmount", mountPoint));
            } catch (UserError e) {
                BalefsCommands.run(List.of("unmount", "--lazy", mountPoint));
            }
        }
    }

    /** What a failure leaves undone is tried again when the process ends. */
    @Override
    public void close() throws IOException {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }
}
