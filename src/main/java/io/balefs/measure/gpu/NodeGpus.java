package io.balefs.measure.gpu;

import io.balefs.control.GpuSource;
import io.balefs.util.UserError;
import java.util.List;
import java.util.function.Consumer;

/** All the GPUs of this node, read through NVML for a mount's metrics. One thread at a time may use it. */
public final class NodeGpus implements GpuSource {
    private final Nvml nvml;

    public NodeGpus(Consumer<String> problems) throws UserError {
        nvml = Nvml.ofWholeNode(problems);
    }

    @Override
    public List<Reading> read() {
        return nvml.gpus().stream().map(NodeGpus::read).toList();
    }

    private static Reading read(Gpu gpu) {
        Gpu.Reading now = gpu.read();
        return new Reading(
                gpu.uuid(),
                gpu.name(),
                now.utilizationPercent(),
                now.smActivityPercent(),
                now.memoryBytes(),
                now.powerWatts());
    }

    @Override
    public void close() {
        nvml.close();
    }
}
