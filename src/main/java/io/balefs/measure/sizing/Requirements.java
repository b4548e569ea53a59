package io.balefs.measure.sizing;

import io.balefs.util.HumanFormat;
import org.jspecify.annotations.Nullable;

/** What a cluster has to do, as the user stated it. A number is 0 if it was not given and has no default. */
public record Requirements(
        int gpus,
        int gpusPerServer,
        boolean servingOnly,
        Reads reads,
        Checkpoints checkpoints,
        ModelLoads loads,
        Storage storage) {
    /**
     * What training reads.
     *
     * @param frames how many pieces of {@code sampleBytes} make one sample
     * @param batch the samples that one GPU takes in a step
     * @param epochBytes what one epoch reads
     * @param totalBytes all the data that is kept, whether or not an epoch reads it
     */
    public record Reads(
            double sampleBytes, int frames, int batch, double stepsPerSecond, double epochBytes, double totalBytes) {}

    /**
     * What training writes.
     *
     * @param bytes the size of a checkpoint; if given, it replaces the calculation from the parameters
     * @param windowSeconds how long writing one checkpoint may take
     * @param kept how many checkpoints stay on the hot tier
     */
    public record Checkpoints(
            double parameters,
            double bytesPerParameter,
            double bytes,
            double windowSeconds,
            double intervalSeconds,
            int kept) {}

    /** {@code replicas} copies of the model all load within {@code windowSeconds}. */
    public record ModelLoads(int replicas, double modelBytes, double windowSeconds) {}

    /**
     * The storage servers.
     *
     * @param hosts a number of hosts to check, or 0 to calculate the number
     * @param ports the 400 Gbit/s ports on each host
     */
    public record Storage(
            int hosts,
            int ports,
            double hostBytesPerSecond,
            @Nullable Protection protection,
            int racks) {}

    /** An erasure-coded stripe of data and parity pieces, each on a different host. */
    public record Protection(int data, int parity) {
        int width() {
            return data + parity;
        }

        @Override
        public String toString() {
            return data + "+" + parity;
        }
    }

    /** Why these values cannot be sized together, in terms of the options that gave them. Null if they can be. */
    public @Nullable String problem() {
        boolean asksForReadRate =
                reads.batch > 0 || reads.stepsPerSecond > 0 || (reads.sampleBytes > 0 && reads.epochBytes == 0);
        if (asksForReadRate && (reads.sampleBytes == 0 || reads.batch == 0 || reads.stepsPerSecond == 0)) {
            return "read bandwidth needs --sample-size, --batch and --steps-per-second, each above 0";
        }
        double parameters = checkpoints.parameters;
        if (parameters > 0 && parameters < 1000) {
            return "--parameters counts them all; for billions, write " + HumanFormat.number(parameters) + "B";
        }
        if (loads.replicas > 0 && loads.modelBytes == 0 && parameters == 0) {
            return "--replicas needs --model-size or --parameters";
        }
        if (checkpoints.windowSeconds > checkpoints.intervalSeconds) {
            return "--write-window is longer than --checkpoint-interval, so the job would never train";
        }
        if (reads.totalBytes > 0 && (reads.epochBytes == 0 || reads.totalBytes < reads.epochBytes)) {
            return "--total-size needs a --dataset-size that is no larger";
        }
        return gpus + reads.sampleBytes + reads.epochBytes + checkpoints.bytes + loads.modelBytes + parameters == 0
                ? "there is nothing to size; start with --gpus 64 --sample-size 200KB --batch 64 --steps-per-second 10 --parameters 70B"
                : null;
    }

    /**
     * Fills in the values that follow from others. One replica loads the model if the model's size is given, or if the
     * cluster serves a model whose parameters are given. A model has 2 bytes for each parameter unless its size is
     * given. A cluster that only serves writes no checkpoints.
     */
    Requirements withImpliedValues() {
        double parameters = checkpoints.parameters;
        boolean loadsModel = loads.replicas > 0 || loads.modelBytes > 0 || (servingOnly && parameters > 0);
        ModelLoads impliedLoads = loadsModel
                ? new ModelLoads(
                        Math.max(1, loads.replicas),
                        loads.modelBytes > 0 ? loads.modelBytes : 2 * parameters,
                        loads.windowSeconds)
                : loads;
        Checkpoints impliedCheckpoints = servingOnly
                ? new Checkpoints(
                        0,
                        checkpoints.bytesPerParameter,
                        0,
                        checkpoints.windowSeconds,
                        checkpoints.intervalSeconds,
                        checkpoints.kept)
                : checkpoints;
        return new Requirements(gpus, gpusPerServer, servingOnly, reads, impliedCheckpoints, impliedLoads, storage);
    }

    int servers() {
        return (gpus + gpusPerServer - 1) / gpusPerServer;
    }
}
