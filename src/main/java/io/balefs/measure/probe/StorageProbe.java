package io.balefs.measure.probe;

import io.balefs.control.ControlClient;
import io.balefs.control.Status;
import io.balefs.sys.FdStreams;
import io.balefs.sys.MountEntry;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.function.ToDoubleFunction;

/** The counters of the filesystem that holds a path. They cover the whole node, not one job. */
public record StorageProbe(MountEntry mount) implements Probe {
    /** The type of native/simfs.c, which names its file of counters as the mount's source. */
    public static final String SIMULATED = "fuse.simfs";

    public static StorageProbe of(String realPath) throws IOException {
        return new StorageProbe(MountEntry.holding(realPath)
                .orElseThrow(() -> new UserError("cannot find the filesystem of " + realPath)));
    }

    public boolean isReadable() {
        try {
            load();
            return true;
        } catch (IOException e) {
            return false;
        }
    }

    /** Whether the counters can be read and {@link StorageLoad#countsCalls count calls} in place of requests. */
    public boolean countsCalls() {
        try {
            return load().countsCalls();
        } catch (IOException e) {
            return false;
        }
    }

    @Override
    public Reading read() throws IOException {
        return load().reading();
    }

    public StorageLoad load() throws IOException {
        try {
            return switch (mount.type()) {
                case "nfs", "nfs4" ->
                    NfsCounters.parse(FdStreams.readText("/proc/self/mountstats"), mount.mountPoint());
                case "lustre" ->
                    LustreCounters.read(
                            List.of("/sys/kernel/debug/lustre", "/proc/fs/lustre"), LustreMount.nameOf(mount));
                case MountEntry.BALEFS ->
                    ofMounts(List.of(new ControlClient(mount).status().sourceLoad()));
                case SIMULATED ->
                    ofSimulated(
                            ByteBuffer.wrap(FdStreams.readAll(mount.source())).order(ByteOrder.nativeOrder()));
                case "wekafs" ->
                    throw new UserError(
                            "Weka's client bypasses the interface counters, and the format of its own is not known to balefs");
                default -> throw new UserError("balefs knows none for " + mount.type());
            };
        } catch (IOException | NumberFormatException e) {
            throw new UserError("the request counters of " + mount.mountPoint(), e);
        }
    }

    /** What these mounts have asked of their sources, together. */
    public static StorageLoad ofMounts(List<Status.SourceLoad> loads) {
        return new StorageLoad(
                sum(loads, Status.SourceLoad::metadataRequests),
                sum(loads, Status.SourceLoad::metadataSeconds),
                sum(loads, load -> load.calls().getOrDefault("open", 0L)),
                sum(loads, Status.SourceLoad::bytesRead),
                sum(loads, Status.SourceLoad::bytesWritten));
    }

    private static double sum(List<Status.SourceLoad> loads, ToDoubleFunction<Status.SourceLoad> counter) {
        return loads.stream().mapToDouble(counter).sum();
    }

    private static StorageLoad ofSimulated(ByteBuffer words) {
        return new StorageLoad(
                (double) words.getLong(0),
                words.getLong(56) / 1e9,
                (double) words.getLong(8),
                (double) words.getLong(24),
                (double) words.getLong(48));
    }
}
