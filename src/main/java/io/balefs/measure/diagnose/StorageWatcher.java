package io.balefs.measure.diagnose;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.CounterRates;
import io.balefs.measure.probe.DirectoryWait;
import io.balefs.measure.probe.MountedDirectory;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.PortTraffic;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.StorageLoad;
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
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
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
 * <p>Some remote filesystems have no counters that time their requests. For those, a background thread times the lookup
 * of a random name, which no client can have cached. The sampler's thread calls {@link #read}.
 */
final class StorageWatcher implements Probe, AutoCloseable {
    private static final long LOOKUP_INTERVAL_MILLIS = 500;

    /** Over a shorter time, a counter that has not moved says nothing. */
    private static final double MIN_RATE_SECONDS = 0.2;

    private static final Set<String> WITHOUT_COUNTERS =
            Set.of("wekafs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "smb3", "9p", "virtiofs");

    private final ThreadSampler threads;
    private final @Nullable MountedDirectory given;
    private final @Nullable MountedDirectory guessed;
    private final List<NetworkPort> givenPorts;
    private volatile @Nullable Thread lookupThread;

    /** Each filesystem is followed by itself, so that one's figures are never given as another's. */
    @GuardedBy("this")
    private final Map<MountEntry, Counters> byMount = new HashMap<>();

    /** The counters of the current filesystem. Until there is one, they cover only the ports that the user named. */
    @GuardedBy("this")
    private Counters counters = new Counters();

    private volatile List<NetworkPort> ports = List.of();
    private volatile @Nullable MountedDirectory watched;
    private volatile boolean needsTiming;
    private volatile double lookupSeconds;

    private static final class Counters {
        final CounterRates rates = new CounterRates();
        final PortTraffic traffic = new PortTraffic();
        final Set<String> missing = new LinkedHashSet<>();
    }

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
                        .max(Comparator.comparingDouble(DirectoryWait::seconds))
                        .map(DirectoryWait::directory)
                        .orElse(guessed);
        Map<Metric, Double> totals = new EnumMap<>(Metric.class);
        if (current != null) {
            follow(current);
            totals.putAll(readFilesystem(current.mount()));
        }
        counters.traffic.read(ports()).ifPresent(bytes -> totals.put(Metric.STORAGE_NETWORK_BYTES_PER_SECOND, bytes));
        Map<Metric, Double> levels = counters.rates.add(totals, System.nanoTime());
        if (needsTiming && lookupSeconds > 0) {
            levels.put(Metric.LOOKUP_SECONDS, lookupSeconds);
        }
        return new Reading(Map.of(), levels);
    }

    @GuardedBy("this")
    private void follow(MountedDirectory directory) throws IOException {
        MountEntry mount = directory.mount();
        MountedDirectory previous = watched;
        watched = directory;
        if (previous == null || !previous.mount().equals(mount)) {
            counters = byMount.computeIfAbsent(mount, key -> new Counters());
            ports = mount.type().equals("wekafs")
                    ? List.of()
                    : givenPorts.isEmpty() ? NetworkPort.serving(WatchTargets.SYSFS, sourceMount(mount)) : givenPorts;
        }
    }

    @GuardedBy("this")
    private Map<Metric, Double> readFilesystem(MountEntry mount) throws IOException {
        try {
            StorageLoad load = new StorageProbe(mount).load();
            needsTiming = load.countsCalls();
            if (load.countsCalls()) {
                counters.missing.add(
                        "Lustre's requests, their times and its bytes: they are in debugfs, which needs root");
            }
            return load.totals();
        } catch (UserError e) {
            counters.missing.add(String.valueOf(e.getMessage()));
            needsTiming =
                    WITHOUT_COUNTERS.contains(mount.type()) || mount.type().startsWith("fuse");
            return Map.of();
        }
    }

    /** Replaces the sampled rates of storage, which may mix several filesystems, with those of the current one. */
    synchronized void replaceRates(Map<Metric, Double> figures) {
        byMount.values().forEach(other -> figures.keySet().removeAll(other.rates.metrics()));
        figures.putAll(counters.rates.means(MIN_RATE_SECONDS));
    }

    /** The mount that holds the source of a balefs mount. Any other mount is returned as it is. */
    static MountEntry sourceMount(MountEntry mount) throws IOException {
        return mount.isBalefs() ? MountEntry.beneathBalefs(mount.source()).orElse(mount) : mount;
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
        return Stream.concat(counters.missing.stream(), counters.traffic.missing().stream())
                .toList();
    }

    @Override
    public void close() {
        requireNonNull(lookupThread).interrupt();
    }
}
