package io.balefs.measure.sizing;

import io.balefs.pack.PackEntry;
import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.stream.Stream;

/**
 * Works out the bandwidth and the capacity that the jobs need, and adds each step of the calculation to the report. A
 * result is 0 if the requirements do not give enough to calculate it.
 */
final class StorageDemand {
    private static final double READ_MARGIN = 1.2;
    private static final double SPACE_MARGIN = 1.25;
    /** A lookup, an open, a stat and a close. */
    private static final int OPERATIONS_PER_FILE = 4;

    private static final double SHARD_BYTES = 256 << 20;
    /** A tar header, half a block of padding and an entry in the index. */
    private static final double PACKING_BYTES_PER_FILE = 512 + 256 + 140;

    private static final double SECONDS_PER_DAY = 86_400;

    final double readBytesPerSecond;
    final double burstBytesPerSecond;
    final double loadBytesPerSecond;
    /** The fast storage that holds one epoch's data, the recent checkpoints and the model. */
    final double hotTierBytes;

    private final Requirements requirements;
    private final SizingReport report;

    StorageDemand(Requirements requirements, SizingReport report) {
        this.requirements = requirements;
        this.report = report;
        readBytesPerSecond = requirements.reads().stepsPerSecond() == 0 ? 0 : addReads(requirements.reads());
        double checkpoint = addCheckpoints(requirements.checkpoints());
        burstBytesPerSecond = checkpoint / requirements.checkpoints().windowSeconds();
        loadBytesPerSecond = requirements.loads().replicas() == 0 ? 0 : addModelLoads(requirements.loads());
        hotTierBytes = addCapacity(requirements.reads(), checkpoint);
    }

    private double addReads(Requirements.Reads reads) {
        int gpus = Math.max(1, requirements.gpus());
        String stepRate =
                HumanFormat.count(reads.batch()) + " x " + HumanFormat.number(reads.stepsPerSecond()) + " steps/s";
        double sample = reads.sampleBytes() * reads.frames();
        double each = report.add(
                "read_bytes_per_second_per_gpu",
                "Reads, one GPU",
                sample * reads.batch() * reads.stepsPerSecond(),
                size(reads.sampleBytes()) + (reads.frames() > 1 ? " x " + reads.frames() + " frames" : "") + " x "
                        + stepRate);
        double all = report.add(
                "read_bytes_per_second",
                "Reads",
                each * gpus * READ_MARGIN,
                size(each) + "/s x " + gpus(gpus) + " + 20 %");
        double operations = report.add(
                "metadata_operations_per_second",
                "Metadata operations/s",
                OPERATIONS_PER_FILE * reads.batch() * reads.stepsPerSecond() * gpus,
                OPERATIONS_PER_FILE + " a sample x " + stepRate + " x " + gpus(gpus));
        boolean packs = sample <= PackEntry.MAX_SMALL_BYTES;
        report.add(
                "packed_metadata_operations_per_second",
                "  when packed",
                packs ? OPERATIONS_PER_FILE * each * gpus / SHARD_BYTES : operations,
                packs
                        ? OPERATIONS_PER_FILE + " a shard x " + size(each * gpus) + "/s / 256 MiB"
                        : "the same, since files above 4 MiB are not packed");
        report.assume(
                "The batch is one GPU's, every sample comes from storage, and each is one file that takes a lookup, an open, a stat and a close.");
        if (packs) {
            report.assume(
                    "Packed, each shard is opened once as it is read through. Freshness checks add --check-rate, 50 a second for a job.");
        }
        return all;
    }

    /** Returns the size of one checkpoint, or 0 if none is written. */
    private double addCheckpoints(Requirements.Checkpoints checkpoints) {
        if (checkpoints.parameters() == 0 && checkpoints.bytes() == 0) {
            return 0;
        }
        double bytes = checkpoints.bytes() > 0
                ? report.add("checkpoint_bytes", "Checkpoint", checkpoints.bytes(), "as given")
                : report.add(
                        "checkpoint_bytes",
                        "Checkpoint",
                        checkpoints.parameters() * checkpoints.bytesPerParameter(),
                        HumanFormat.number(checkpoints.parameters() / 1e9) + " billion parameters x "
                                + HumanFormat.number(checkpoints.bytesPerParameter()) + " bytes");
        if (requirements.gpus() > 0) {
            report.add(
                    "checkpoint_bytes_per_gpu",
                    "  for one GPU",
                    bytes / requirements.gpus(),
                    size(bytes) + " / " + gpus(requirements.gpus()));
        }
        String window = HumanFormat.seconds(checkpoints.windowSeconds());
        String interval = HumanFormat.seconds(checkpoints.intervalSeconds());
        report.add(
                "burst_write_bytes_per_second",
                "Write burst",
                bytes / checkpoints.windowSeconds(),
                size(bytes) + " / " + window);
        report.add(
                "gpu_time_lost_percent",
                "GPU time lost",
                100 * checkpoints.windowSeconds() / checkpoints.intervalSeconds(),
                window + " every " + interval);
        report.add(
                "written_bytes_per_day",
                "Written a day",
                bytes * SECONDS_PER_DAY / checkpoints.intervalSeconds(),
                size(bytes) + " every " + interval);
        report.assume(
                "Training stops while a checkpoint is written, so storage is sized for the burst and not for the mean.");
        if (checkpoints.bytes() == 0) {
            report.assume(
                    "14 bytes a parameter holds 16-bit weights and 32-bit optimizer state; 7.2 holds bf16 with two moments, plus 20 %.");
        }
        return bytes;
    }

    private double addModelLoads(Requirements.ModelLoads loads) {
        report.assume("All replicas start at once, and each reads the whole model from shared storage.");
        return report.add(
                "load_bytes_per_second",
                "Model loading",
                loads.replicas() * loads.modelBytes() / loads.windowSeconds(),
                HumanFormat.count(loads.replicas(), "replica", "replicas") + " x " + size(loads.modelBytes()) + " / "
                        + HumanFormat.seconds(loads.windowSeconds()));
    }

    private double addCapacity(Requirements.Reads reads, double checkpoint) {
        int kept = requirements.checkpoints().kept();
        double model = requirements.loads().modelBytes();
        List<String> terms = Stream.of(
                        reads.epochBytes() > 0 ? size(reads.epochBytes()) + " an epoch" : "",
                        checkpoint > 0 ? kept + " checkpoints x " + size(checkpoint) : "",
                        model > 0 ? size(model) + " of weights" : "")
                .filter(term -> !term.isEmpty())
                .toList();
        if (terms.isEmpty()) {
            return 0;
        }
        double hot = report.add(
                "hot_tier_bytes",
                "Hot tier",
                (reads.epochBytes() + kept * checkpoint + model) * SPACE_MARGIN,
                "(" + String.join(" + ", terms) + ") + 25 %");
        if (reads.epochBytes() == 0 && !requirements.servingOnly()) {
            report.noteDatasetLeftOut();
        }
        if (reads.totalBytes() > 0) {
            report.add(
                    "object_storage_bytes",
                    "Object storage",
                    reads.totalBytes() - reads.epochBytes(),
                    size(reads.totalBytes()) + " of data - " + size(reads.epochBytes()) + " that is hot");
        }
        report.assume("Older checkpoints, and data that no epoch reads, go to object storage.");
        addNodeCache(reads, model);
        return hot;
    }

    private void addNodeCache(Requirements.Reads reads, double model) {
        double sample = reads.sampleBytes() * reads.frames();
        double overhead = sample > 0 && sample <= PackEntry.MAX_SMALL_BYTES
                ? reads.epochBytes() / sample * PACKING_BYTES_PER_FILE
                : 0;
        if (reads.epochBytes() + model == 0) {
            return;
        }
        double cache = report.add(
                "node_cache_bytes",
                "balefs cache, each node",
                reads.epochBytes() + overhead + model,
                size(reads.epochBytes() + model)
                        + (overhead > 0
                                ? " + " + size(overhead) + " of tar headers and index"
                                : " that each node reads"));
        if (reads.epochBytes() > 0 && requirements.servers() > 1) {
            report.add(
                    "sharded_node_cache_bytes",
                    "  if nodes keep their shards",
                    (cache - model) / requirements.servers() + model,
                    size(cache - model) + " / " + requirements.servers() + " servers");
            report.assume(
                    "Under a global shuffle every node comes to read everything. A smaller cache keeps what fits, and saves that share of the reads.");
        }
    }

    static String size(double bytes) {
        return HumanFormat.decimalSize(bytes);
    }

    private static String gpus(int count) {
        return HumanFormat.count(count, "GPU", "GPUs");
    }
}
