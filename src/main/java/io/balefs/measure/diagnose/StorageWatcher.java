package io.balefs.measure.diagnose;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.MountedDirectory;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.measure.report.Metric;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Reads the counters of the filesystem that a job uses, and of the network ports that lead to it. If the user gave no
 * path, that is the filesystem for which the job has waited longest so far, which can change. Until the job is seen to
 * wait, the directory that its command names is used.
 *
 * <p>Some remote filesystems have no counters. For those, a background thread times the lookup of a random name, which
 * no client can have cached. The sampler's thread calls {@link #read}.
 */
final class StorageWatcher implements Probe, AutoCloseable {
    private static final long LOOKUP_INTERVAL_MILLIS = 500;
    private static final Set<String> WITHOUT_COUNTERS =
            Set.of("wekafs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "smb3", "9p", "virtiofs");

    private final ThreadSampler threads;
    private final @Nullable MountedDirectory given;
    private final @Nullable MountedDirectory guessed;
    private final List<NetworkPort> givenPorts;
    private volatile @Nullable Thread lookupThread;

    /** What the counters have grown by so far. The sums continue across a change of filesystem. */
    @GuardedBy("this")
    private final Map<Metric, Double> totals = new EnumMap<>(Metric.class);

    @GuardedBy("this")
    private final Map<Metric, Double> lastCounters = new EnumMap<>(Metric.class);

    @GuardedBy("this")
    private final Set<String> missing = new LinkedHashSet<>();

    private volatile List<NetworkPort> ports = List.of();
    private volatile @Nullable MountedDirectory watched;
    private volatile boolean needsTiming;
    private volatile double lookupSeconds;

    private StorageWatcher(ThreadSampler threads, WatchTargets targets) {
        this.threads = threads;
        given = targets.given();
        guessed = targets.guessed();
        givenPorts = targets.storagePorts();
    }

    static StorageWatcher start(ThreadSampler threads, WatchTargets targets) {
        StorageWatcher watcher = new StorageWatcher(threads, targets);
        watcher.lookupThread = Threads.start("balefs-timed-probe", watcher::timeLookups);
        return watcher;
    }

    @Override
    public synchronized Reading read() throws IOException {
        MountedDirectory current = given != null
                ? given
                : Stream.of(threads.busiest(false), threads.busiest(true))
                        .flatMap(Optional::stream)
                        .max(Comparator.comparingDouble(ThreadSampler.DirectoryWait::seconds))
                        .map(ThreadSampler.DirectoryWait::directory)
                        .orElse(guessed);
        if (current == null) {
            return accumulate(NetworkPort.probe(givenPorts, Metric.STORAGE_NETWORK_BYTES_PER_SECOND)
                    .read()
                    .totals());
        }
        MountEntry mount = current.mount();
        MountedDirectory previous = watched;
        watched = current;
        if (previous == null || !previous.mount().equals(mount)) {
            lastCounters.clear();
            missing.clear();
            ports = mount.type().equals("wekafs")
                    ? List.of()
                    : givenPorts.isEmpty() ? NetworkPort.serving(WatchTargets.SYSFS, sourceMount(mount)) : givenPorts;
        }
        Map<Metric, Double> counters = new EnumMap<>(Metric.class);
        try {
            counters.putAll(new StorageProbe(mount).load().totals());
            needsTiming = false;
        } catch (UserError e) {
            missing.add(String.valueOf(e.getMessage()));
            needsTiming =
                    WITHOUT_COUNTERS.contains(mount.type()) || mount.type().startsWith("fuse");
        }
        try {
            counters.putAll(NetworkPort.probe(ports, Metric.STORAGE_NETWORK_BYTES_PER_SECOND)
                    .read()
                    .totals());
        } catch (UserError e) {
            missing.add(String.valueOf(e.getMessage()));
        }
        return accumulate(counters);
    }

    /** The mount that holds the source of a balefs mount. Any other mount is returned as it is. */
    static MountEntry sourceMount(MountEntry mount) throws IOException {
        return mount.isBalefs() ? MountEntry.beneathBalefs(mount.source()).orElse(mount) : mount;
    }

    @GuardedBy("this")
    private Reading accumulate(Map<Metric, Double> counters) {
        counters.forEach((metric, value) -> totals.merge(
                metric,
                Math.max(0, value - Objects.requireNonNullElse(lastCounters.put(metric, value), value)),
                Double::sum));
        Map<Metric, Double> known = new EnumMap<>(totals);
        known.keySet().retainAll(counters.keySet());
        return new Reading(
                known, needsTiming && lookupSeconds > 0 ? Map.of(Metric.LOOKUP_SECONDS, lookupSeconds) : Map.of());
    }

    /**
     * Runs on a thread of its own, because a stalled server can block a lookup indefinitely. For the same reason
     * {@link #close} does not wait for that thread.
     */
    private void timeLookups() {
        while (!Thread.currentThread().isInterrupted()) {
            MountedDirectory current = watched;
            if (current != null && needsTiming) {
                long start = System.nanoTime();
                LocalPaths.exists(LocalPaths.join(current.path(), ".balefs-probe-" + UUID.randomUUID()));
                lookupSeconds = (System.nanoTime() - start) / 1e9;
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(LOOKUP_INTERVAL_MILLIS));
        }
    }

    @Nullable
    MountedDirectory watched() {
        return watched;
    }

    List<NetworkPort> ports() {
        return watched == null ? givenPorts : ports;
    }

    /** Why counters of the current filesystem could not be read. The list is complete once the sampler has stopped. */
    synchronized List<String> missing() {
        return List.copyOf(missing);
    }

    @Override
    public void close() {
        requireNonNull(lookupThread).interrupt();
    }
}
