package io.balefs.measure.diagnose;

import io.balefs.measure.gpu.Gpu;
import io.balefs.measure.gpu.Nvml;
import io.balefs.measure.probe.JobProbe;
import io.balefs.measure.probe.MountedDirectory;
import io.balefs.measure.probe.NetworkPort;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.probe.ThreadSampler;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The filesystems, network ports and GPUs that are sampled beside a job. They are found before the job starts, so that
 * sampling covers the job's first moments.
 *
 * @param given where the dataset is, if the user said so
 * @param guessed the first directory that the job's command line names, if there is one
 * @param storagePorts the ports that the user named for storage; if empty, they are found from the mount
 * @param fabricPorts the ports that the user named for collectives; if empty, the InfiniBand ports are used
 * @param missing what cannot be watched, and why
 */
record WatchTargets(
        @Nullable MountedDirectory given,
        @Nullable MountedDirectory guessed,
        List<NetworkPort> storagePorts,
        List<NetworkPort> fabricPorts,
        @Nullable Nvml nvml,
        List<String> missing)
        implements AutoCloseable {
    static final String SYSFS = "/sys";

    private static final int PATH_MAX = 4096;

    /** {@code dataset} is a real path. {@code command} is empty for a job that is running already. */
    static WatchTargets open(
            @Nullable String dataset,
            List<String> command,
            List<String> storageInterfaces,
            List<String> fabricInterfaces,
            Consumer<String> notes)
            throws IOException {
        String named = firstDirectoryIn(command);
        List<NetworkPort> storagePorts = ports(storageInterfaces);
        List<NetworkPort> fabricPorts = ports(fabricInterfaces);
        MountedDirectory given = locate(dataset);
        MountedDirectory guessed = locate(named);
        warmUp();
        try {
            return new WatchTargets(given, guessed, storagePorts, fabricPorts, new Nvml(notes), List.of());
        } catch (UserError e) {
            return new WatchTargets(
                    given, guessed, storagePorts, fabricPorts, null, List.of("GPU utilization: " + e.getMessage()));
        }
    }

    /** The real path of the first word, or value of a {@code --key=value} word, that is a directory. */
    private static @Nullable String firstDirectoryIn(List<String> command) throws IOException {
        for (String word : command) {
            String candidate = word.substring(word.indexOf('=') + 1);
            if (!candidate.isEmpty() && candidate.length() < PATH_MAX && LocalPaths.exists(candidate + "/.")) {
                return LocalPaths.real(candidate);
            }
        }
        return null;
    }

    /**
     * Samples this process once, to load the sampling classes. On a busy machine, loading them later would hide the
     * job's first second.
     */
    private static void warmUp() throws IOException {
        JobProbe self = new JobProbe(ProcessHandle.current().pid());
        JobHistory history = new JobHistory();
        ThreadSampler threads = ThreadSampler.start(self, history::addLook);
        try (threads) {
            self.read();
            while (history.whole().threads().looks() == 0) {
                Threads.sleep(1);
            }
        }
    }

    private static List<NetworkPort> ports(List<String> interfaces) throws IOException {
        List<NetworkPort> ports = new ArrayList<>();
        for (String name : interfaces) {
            ports.addAll(NetworkPort.named(SYSFS, name));
        }
        return ports;
    }

    private static @Nullable MountedDirectory locate(@Nullable String path) throws IOException {
        return path == null ? null : new MountedDirectory(StorageProbe.of(path).mount(), path);
    }

    List<Gpu> gpus() {
        return nvml == null ? List.of() : nvml.gpus();
    }

    @Override
    public void close() {
        if (nvml != null) {
            nvml.close();
        }
    }
}
