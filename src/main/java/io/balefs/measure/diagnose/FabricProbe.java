package io.balefs.measure.diagnose;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.PortTraffic;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;

/**
 * Reads the counters of the training fabric, which is the network that carries collectives. Unless the user named its
 * ports, they are the InfiniBand ports that storage has not been seen to use.
 */
final class FabricProbe implements Probe {
    private final StorageWatcher storage;
    private final boolean namedByUser;

    @GuardedBy("this")
    private final List<NetworkPort> ports;

    @GuardedBy("this")
    private final PortTraffic traffic = new PortTraffic();

    FabricProbe(List<NetworkPort> ports, boolean namedByUser, StorageWatcher storage) {
        this.ports = new ArrayList<>(ports);
        this.namedByUser = namedByUser;
        this.storage = storage;
    }

    @Override
    public synchronized Reading read() {
        if (!namedByUser) {
            ports.removeAll(storage.ports());
        }
        OptionalDouble bytes = traffic.read(ports);
        return Reading.ofTotals(
                bytes.isPresent() ? Map.of(Metric.FABRIC_BYTES_PER_SECOND, bytes.getAsDouble()) : Map.of());
    }

    /** Names each port that could not be read. */
    synchronized List<String> missing() {
        return traffic.missing();
    }

    synchronized boolean sharesPortWithStorage() {
        return !Collections.disjoint(ports, storage.ports());
    }
}
