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
final class StorageWatch implements Probe, AutoCloseable {
    static final String SYSFS = "/sys";

    private static final long TIMING_MILLIS = 500;
    private static final Set<String> WITHOUT_COUNTERS =
            Set.of("wekafs", "lustre", "gpfs", "beegfs", "ceph", "panfs", "cifs", "smb3", "9p", "virtiofs");

    private final ThreadSampler threads;
    private final ThreadSampler.@Nullable Place given;
    private final ThreadSampler.@Nullable Place guessed;
    private final List<NetworkPort> givenPorts;
    private final Thread timer;

    // The sampler's lock guards these. Totals go on across a change of filesystem.
    private final Map<Metric, Double> totals = new EnumMap<>(Metric.class);
    private final Map<Metric, Double> last = new EnumMap<>(Metric.class);
    private final Set<String> missing = new LinkedHashSet<>();
    private volatile List<NetworkPort> ports = List.of();
    private volatile ThreadSampler.@Nullable Place place;
    private volatile boolean needsTiming;
    private volatile double timedSeconds;

    /** {@code guessed} is used until the job is seen to wait somewhere. */
    StorageWatch(
            ThreadSampler threads,
            ThreadSampler.@Nullable Place given,
            ThreadSampler.@Nullable Place guessed,
            List<NetworkPort> ports) {
        this.threads = threads;
        this.given = given;
        this.guessed = guessed;
        this.givenPorts = ports;
        timer = Threads.start("balefs-timed-probe", this::time);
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
            return add(NetworkPort.probe(givenPorts, Metric.STORAGE_NETWORK_BYTES_PER_SECOND)
                    .read()
                    .totals());
        }
        MountEntry mount = now.mount();
        ThreadSampler.Place before = place;
        place = now;
        if (before == null || !before.mount().equals(mount)) {
            last.clear();
            missing.clear();
            ports = mount.type().equals("wekafs")
                    ? List.of()
                    : givenPorts.isEmpty() ? NetworkPort.serving(SYSFS, beneath(mount)) : givenPorts;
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
        return add(counters);
    }

    /** What a balefs mount reads from. */
    static MountEntry beneath(MountEntry mount) throws IOException {
        return mount.isBalefs() ? MountEntry.beneathBalefs(mount.source()).orElse(mount) : mount;
    }

    private Reading add(Map<Metric, Double> counters) {
        counters.forEach((figure, value) -> totals.merge(
                figure, Math.max(0, value - Objects.requireNonNullElse(last.put(figure, value), value)), Double::sum));
        Map<Metric, Double> known = new EnumMap<>(totals);
        known.keySet().retainAll(counters.keySet());
        return new Reading(
                known, needsTiming && timedSeconds > 0 ? Map.of(Metric.LOOKUP_SECONDS, timedSeconds) : Map.of());
    }

    /** On a thread of its own, which a stalled server may keep. */
    private void time() {
        while (!Thread.currentThread().isInterrupted()) {
            ThreadSampler.Place now = place;
            if (now != null && needsTiming) {
                long start = System.nanoTime();
                LocalPaths.exists(LocalPaths.join(now.directory(), ".balefs-probe-" + UUID.randomUUID()));
                timedSeconds = (System.nanoTime() - start) / 1e9;
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(TIMING_MILLIS));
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
        timer.interrupt();
    }
}
