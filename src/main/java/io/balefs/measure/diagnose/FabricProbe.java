package io.balefs.measure.diagnose;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * Reads the counters of the training fabric, which is the network that carries collectives. Unless the user named its
 * ports, they are the InfiniBand ports that storage has not been seen to use. That set only shrinks, and the sampler
 * skips the interval in which the total falls as a result.
 */
final class FabricProbe implements Probe {
    private final StorageWatcher storage;
    private final boolean namedByUser;

    @GuardedBy("this")
    private final List<NetworkPort> ports;

    FabricProbe(List<NetworkPort> ports, boolean namedByUser, StorageWatcher storage) {
        this.ports = new ArrayList<>(ports);
        this.namedByUser = namedByUser;
        this.storage = storage;
    }

    @Override
    public synchronized Reading read() throws IOException {
        if (!namedByUser) {
            ports.removeAll(storage.ports());
        }
        return NetworkPort.probe(ports, Metric.FABRIC_BYTES_PER_SECOND).read();
    }

    synchronized boolean sharesPortWithStorage() {
        return !Collections.disjoint(ports, storage.ports());
    }
}
