package io.balefs.control;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.UserError;
import io.prometheus.metrics.exporter.httpserver.HTTPServer;
import io.prometheus.metrics.model.registry.MultiCollector;
import io.prometheus.metrics.model.registry.PrometheusRegistry;
import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;

/** A daemon's servers of {@code /metrics}. Mounts that name the same address share one server. Any thread may call. */
public final class MetricsPorts {
    @GuardedBy("this")
    private final Map<InetSocketAddress, Port> ports = new HashMap<>();

    private record Port(Closeable server, List<Supplier<Status>> mounts) {}

    /** Serves a mount's metrics until the result is closed. The port is given up with its last mount. */
    public synchronized Closeable serve(InetSocketAddress address, Supplier<Status> mount) throws UserError {
        Port port = ports.containsKey(address) ? ports.get(address) : open(address);
        ports.put(address, port);
        port.mounts.add(mount);
        return () -> withdraw(address, port, mount);
    }

    private synchronized void withdraw(InetSocketAddress address, Port port, Supplier<Status> mount)
            throws IOException {
        if (port.mounts.remove(mount) && port.mounts.isEmpty()) {
            ports.remove(address);
            port.server.close();
        }
    }

    private static Port open(InetSocketAddress address) throws UserError {
        List<Supplier<Status>> mounts = new CopyOnWriteArrayList<>();
        PrometheusRegistry registry = new PrometheusRegistry();
        registry.register((MultiCollector)
                () -> PrometheusMetrics.of(mounts.stream().map(Supplier::get).toList()));
        try {
            HTTPServer server = HTTPServer.builder()
                    .inetAddress(InetAddress.getByName(address.getHostString()))
                    .port(address.getPort())
                    .registry(registry)
                    .buildAndStart();
            return new Port(server, mounts);
        } catch (IOException e) {
            throw new UserError("cannot serve --metrics on " + address.getHostString() + ":" + address.getPort(), e);
        }
    }
}
