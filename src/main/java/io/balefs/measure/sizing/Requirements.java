package io.balefs.measure.sizing;

import org.jspecify.annotations.Nullable;

/** What a cluster is to do. Sizes are in bytes and times in seconds; 0 says that something was not given. */
public record Requirements(
        int gpus,
        int gpusPerServer,
        boolean servingOnly,
        Reads reads,
        Checkpoints checkpoints,
        ModelLoads loads,
        Storage storage) {
    /** {@code batch} is for one GPU, and {@code frames} is how many pieces of {@code sampleBytes} make a sample. */
    public record Reads(
            double sampleBytes, int frames, int batch, double stepsPerSecond, double epochBytes, double totalBytes) {}

    /** {@code bytes} stands in place of the parameters. */
    public record Checkpoints(
            double parameters,
            double bytesPerParameter,
            double bytes,
            double windowSeconds,
            double intervalSeconds,
            int kept) {}

    public record ModelLoads(int replicas, double modelBytes, double windowSeconds) {}

    /** The storage hosts. {@code ports} are of 400 Gbit/s. */
    public record Storage(
            int hosts,
            int ports,
            double hostBytesPerSecond,
            @Nullable Protection protection,
            int racks) {}

    /** A stripe of so many data and parity pieces, each on its own host. */
    public record Protection(int data, int parity) {
        int width() {
            return data + parity;
        }

        @Override
        public String toString() {
            return data + "+" + parity;
        }
    }

    int servers() {
        return (gpus + gpusPerServer - 1) / gpusPerServer;
    }
}
