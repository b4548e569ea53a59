package io.balefs.control;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.ByteStrings;
import io.balefs.util.Warnings;
import io.prometheus.metrics.model.snapshots.CounterSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot;
import io.prometheus.metrics.model.snapshots.Labels;
import io.prometheus.metrics.model.snapshots.MetricSnapshot;
import io.prometheus.metrics.model.snapshots.MetricSnapshots;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The states of mounts and of GPUs as Prometheus metrics. docs/monitoring.md lists them. */
final class PrometheusMetrics {
    private final Map<String, CounterSnapshot.Builder> counters = new HashMap<>();
    private final Map<String, GaugeSnapshot.Builder> gauges = new HashMap<>();

    /** The label of the mount that is being added. */
    private Labels mount = Labels.EMPTY;

    private PrometheusMetrics() {}

    static MetricSnapshots of(List<MountSample> mounts, List<GpuSource.Reading> gpus) {
        PrometheusMetrics metrics = new PrometheusMetrics();
        mounts.forEach(metrics::addMount);
        gpus.forEach(metrics::addGpu);
        List<MetricSnapshot> all = new ArrayList<>();
        metrics.counters.values().forEach(counter -> all.add(counter.build()));
        metrics.gauges.values().forEach(gauge -> all.add(gauge.build()));
        return new MetricSnapshots(all);
    }

    private void addMount(MountSample sample) {
        Status status = sample.status();
        mount = Labels.of("mountpoint", ByteStrings.printable(status.mountpoint()));
        Status.Served served = status.served();
        Status.SourceLoad load = status.sourceLoad();
        counters(
                "lookups",
                "Lookups that reached the daemon",
                "layer",
                Map.of(
                        "pack",
                        served.lookupsFromPack(),
                        "cache",
                        served.lookupsFromCache() - served.lookupsFromPack(),
                        "source",
                        served.lookupsFromSource()));
        counters(
                "reads",
                "Reads that reached the daemon",
                "layer",
                Map.of(
                        "cache",
                        served.readsFromCache(),
                        "pack",
                        served.readsFromPack(),
                        "peers",
                        served.readsFromPeers(),
                        "source",
                        served.readsFromSource() - served.readsFromPack()));
        counters("kernel_requests", "Requests from the kernel", "opcode", status.kernelRequests());
        counters("source_calls", "Calls to the shared filesystem", "call", load.calls());
        counters("source_call_seconds", "Time in calls to the shared filesystem", "call", load.callSeconds());
        counters("source_errors", "Calls that the shared filesystem failed", "call", requireNonNull(load.errors()));
        Status.Checks checks = requireNonNull(status.checks());
        counters(
                "checks",
                "Optional checks of files for edits",
                "mode",
                Map.of("awaited", checks.awaited(), "background", checks.inBackground()));
        counters(
                "warnings",
                "Warnings",
                "kind",
                status.warnings().stream().collect(Collectors.toMap(Warnings.Warning::kind, Warnings.Warning::count)));
        counter("source_read_bytes", "Bytes read from the shared filesystem", load.bytesRead());
        counter("source_written_bytes", "Bytes written to the shared filesystem", load.bytesWritten());
        counter(
                "staged_bytes",
                "Bytes added to the cache directory",
                status.cache().stagedBytes());
        counter("stale_files", "Files found to have changed", served.staleFilesFound());
        counter("filled_files", "Files put into the kernel's cache ahead of readers", served.filesFilled());
        counter("restarts", "Restarts of the daemon", status.restarts());
        gauge(
                "requests_saved",
                "Metadata requests that the shared filesystem was spared, at least",
                served.requestsSaved());
        gauge("cache_used_bytes", "Size of the cache directory", status.cache().usedBytes());
        gauge(
                "cache_limit_bytes",
                "Limit of the cache directory",
                status.cache().limitBytes());
        gauge(
                "leased_names",
                "Names that the kernel holds on lease",
                requireNonNull(status.leases()).names());
        Double rotationSeconds = status.sweep() == null ? null : status.sweep().rotationSeconds();
        if (rotationSeconds != null) {
            gauge(
                    "sweep_rotation_seconds",
                    "How long the sweep takes to check everything once",
                    Math.round(rotationSeconds));
        }
        gauge("source_stalled", "1 while the shared filesystem does not answer", load.stalled() ? 1 : 0);
        gauge(
                "source_waiting",
                "1 while a call to the shared filesystem has yet to return",
                sample.waitsForSource() ? 1 : 0);
        gauge(
                "pack_stale",
                "1 from when the pack is found not to match the source until a new pack is in use",
                mount.add("source", ByteStrings.printable(status.source())),
                sample.hasStalePack() ? 1 : 0);
        Status.Cluster cluster = status.cluster();
        if (cluster != null) {
            gauge(
                    "cluster_members",
                    "Nodes in this mount's group, or 0 while it is in none",
                    cluster.group() == null ? 0 : cluster.members());
            counter("peer_received_bytes", "Bytes taken from other nodes", cluster.bytesFromPeers());
            counter("peer_sent_bytes", "Bytes sent to other nodes", cluster.bytesToPeers());
            counter("peer_failures", "Times that another node was left alone after a failure", cluster.peerFailures());
            counter("group_checks", "Checks of directories that the group has answered", cluster.checksByGroup());
        }
    }

    private void addGpu(GpuSource.Reading gpu) {
        Labels labels =
                Labels.of("uuid", ByteStrings.printable(gpu.uuid()), "model", ByteStrings.printable(gpu.model()));
        gaugeIfKnown(
                "gpu_utilization_ratio",
                "Share of time in which the GPU ran any kernel",
                labels,
                ratio(gpu.utilizationPercent()));
        gaugeIfKnown(
                "gpu_sm_activity_ratio",
                "Share of the GPU's streaming multiprocessors that were busy",
                labels,
                ratio(gpu.smActivityPercent()));
        gaugeIfKnown(
                "gpu_memory_used_bytes",
                "GPU memory that is allocated or reserved by the driver",
                labels,
                gpu.memoryBytes());
        gaugeIfKnown("gpu_power_watts", "Power that the GPU draws", labels, gpu.powerWatts());
    }

    private static @Nullable Double ratio(@Nullable Double percent) {
        return percent == null ? null : percent / 100;
    }

    private void counter(String name, String help, long value) {
        counterNamed(name, help).dataPoint(point(mount, value));
    }

    private void counters(String name, String help, String label, Map<String, ? extends Number> values) {
        CounterSnapshot.Builder counter = counterNamed(name, help);
        values.forEach((key, value) -> counter.dataPoint(point(mount.add(label, key), value)));
    }

    private CounterSnapshot.Builder counterNamed(String name, String help) {
        return counters.computeIfAbsent(
                name, unused -> CounterSnapshot.builder().name("balefs_" + name).help(help));
    }

    private static CounterSnapshot.CounterDataPointSnapshot point(Labels labels, Number value) {
        // A difference of two counters can be negative, because the counters are read at slightly different times.
        return CounterSnapshot.CounterDataPointSnapshot.builder()
                .labels(labels)
                .value(Math.max(0, value.doubleValue()))
                .build();
    }

    private void gauge(String name, String help, long value) {
        gauge(name, help, mount, (double) value);
    }

    private void gaugeIfKnown(String name, String help, Labels labels, @Nullable Double value) {
        if (value != null) {
            gauge(name, help, labels, value);
        }
    }

    private void gauge(String name, String help, Labels labels, double value) {
        gauges.computeIfAbsent(
                        name,
                        unused -> GaugeSnapshot.builder().name("balefs_" + name).help(help))
                .dataPoint(GaugeSnapshot.GaugeDataPointSnapshot.builder()
                        .labels(labels)
                        .value(value)
                        .build());
    }
}
