package io.balefs.measure.diagnose;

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
 * The counters of the filesystem that a job uses, and of the ports that lead there. Unless a path was given, that is the
 * one it has waited for longest, which can change. A remote one without counters is timed instead, by looking up a name
 * that no client can have cached.
 */
final class StorageWatcher implements Probe, AutoCloseable {
    static final String SYSFS = "/sys";

    private static final long LOOKUP_INTERVAL_MILLIS = 500;
    private static final Set<String> WITHOUT_COUNTERS =
            Set.of("wekafs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "smb3", "9p", "virtiofs");

    private final ThreadSampler threads;
    private final ThreadSampler.@Nullable Place given;
    private final ThreadSampler.@Nullable Place guessed;
    private final List<NetworkPort> givenPorts;
    private final Thread lookupThread;

    // The sampler's lock guards these. Totals go on across a change of filesystem.
    private final Map<Metric, Double> totals = new EnumMap<>(Metric.class);
    private final Map<Metric, Double> lastCounters = new EnumMap<>(Metric.class);
    private final Set<String> missing = new LinkedHashSet<>();
    private volatile List<NetworkPort> ports = List.of();
    private volatile ThreadSampler.@Nullable Place place;
    private volatile boolean needsTiming;
    private volatile double lookupSeconds;

    /** {@code guessed} is used until the job is seen to wait somewhere. */
    StorageWatcher(
            ThreadSampler threads,
            ThreadSampler.@Nullable Place given,
            ThreadSampler.@Nullable Place guessed,
            List<NetworkPort> ports) {
        this.threads = threads;
        this.given = given;
        this.guessed = guessed;
        this.givenPorts = ports;
        lookupThread = Threads.start("balefs-timed-probe", this::timeLookups);
    }

    @Override
    public Reading read() throws IOException {
        ThreadSampler.Place now = given != null
                ? given
                : Stream.of(threads.busiest(false), threads.busiest(true))
                        .flatMap(Optional::stream)
                        .max(Comparator.comparingDouble(ThreadSampler.Place::seconds))
                        .orElse(guessed);
        if (now == null) {
            return accumulate(NetworkPort.probe(givenPorts, Metric.STORAGE_NETWORK_BYTES_PER_SECOND)
                    .read()
                    .totals());
        }
        MountEntry mount = now.mount();
        ThreadSampler.Place before = place;
        place = now;
        if (before == null || !before.mount().equals(mount)) {
            lastCounters.clear();
            missing.clear();
            ports = mount.type().equals("wekafs")
                    ? List.of()
                    : givenPorts.isEmpty() ? NetworkPort.serving(SYSFS, sourceMount(mount)) : givenPorts;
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

    /** What a balefs mount reads from. */
    static MountEntry sourceMount(MountEntry mount) throws IOException {
        return mount.isBalefs() ? MountEntry.beneathBalefs(mount.source()).orElse(mount) : mount;
    }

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

    /** On a thread of its own, which a stalled server may keep. */
    private void timeLookups() {
        while (!Thread.currentThread().isInterrupted()) {
            ThreadSampler.Place now = place;
            if (now != null && needsTiming) {
                long start = System.nanoTime();
                LocalPaths.exists(LocalPaths.join(now.directory(), ".balefs-probe-" + UUID.randomUUID()));
                lookupSeconds = (System.nanoTime() - start) / 1e9;
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(LOOKUP_INTERVAL_MILLIS));
        }
    }

    ThreadSampler.@Nullable Place place() {
        return place;
    }

    List<NetworkPort> ports() {
        return place == null ? givenPorts : ports;
    }

    /** Call it when the sampler has stopped. */
    Set<String> missing() {
        return missing;
    }

    @Override
    public void close() {
        lookupThread.interrupt();
    }
}
