package io.balefs.measure.sizing;

import io.balefs.util.HumanFormat;
import java.util.List;
import java.util.stream.Stream;

/** Works out the bandwidth and the space that the jobs ask for. A rate that cannot be known is 0. */
final class BandwidthDemand {
    private static final double READ_MARGIN = 1.2;
    private static final double SPACE_MARGIN = 1.25;
    private static final int OPERATIONS_A_FILE = 4;
    private static final double SHARD_BYTES = 256 << 20;
    private static final double LARGEST_PACKED_BYTES = 4 << 20;
    /** A tar header, half a block of padding and an entry in the index. */
    private static final double PACKING_BYTES_A_FILE = 512 + 256 + 140;

    private static final double SECONDS_A_DAY = 86_400;

    final double readRate;
    final double burstRate;
    final double loadRate;
    final double hotBytes;

    private final Requirements needs;
    private final SizingReport sheet;

    BandwidthDemand(Requirements needs, SizingReport sheet) {
        this.needs = needs;
        this.sheet = sheet;
        readRate = needs.reads().stepsPerSecond() == 0 ? 0 : reads(needs.reads());
        double checkpoint = checkpoints(needs.checkpoints());
        burstRate = checkpoint / needs.checkpoints().windowSeconds();
        loadRate = needs.loads().replicas() == 0 ? 0 : loads(needs.loads());
        hotBytes = space(needs.reads(), checkpoint);
    }

    private double reads(Requirements.Reads reads) {
        int gpus = Math.max(1, needs.gpus());
        String pace =
                HumanFormat.count(reads.batch()) + " x " + HumanFormat.number(reads.stepsPerSecond()) + " steps/s";
        double sample = reads.sampleBytes() * reads.frames();
        double each = sheet.add(
                "read_bytes_per_second_per_gpu",
                "Reads, one GPU",
                sample * reads.batch() * reads.stepsPerSecond(),
                size(reads.sampleBytes()) + (reads.frames() > 1 ? " x " + reads.frames() + " frames" : "") + " x "
                        + pace);
        double all = sheet.add(
                "read_bytes_per_second",
                "Reads",
                each * gpus * READ_MARGIN,
                size(each) + "/s x " + gpus(gpus) + " + 20 %");
        double operations = sheet.add(
                "metadata_operations_per_second",
                "Metadata operations/s",
                OPERATIONS_A_FILE * reads.batch() * reads.stepsPerSecond() * gpus,
                OPERATIONS_A_FILE + " a sample x " + pace + " x " + gpus(gpus));
        boolean packs = sample <= LARGEST_PACKED_BYTES;
        sheet.add(
                "packed_metadata_operations_per_second",
                "  when packed",
                packs ? OPERATIONS_A_FILE * each * gpus / SHARD_BYTES : operations,
                packs
                        ? OPERATIONS_A_FILE + " a shard x " + size(each * gpus) + "/s / 256 MiB"
                        : "the same, since files above 4 MiB are not packed");
        sheet.assume(
                "The batch is one GPU's, every sample comes from storage, and each is one file that takes a lookup, an open, a stat and a close.");
        if (packs) {
            sheet.assume(
                    "Packed, each shard is opened once as it is read through. Freshness checks add --check-rate, 50 a second for a job.");
        }
        return all;
    }

    private double checkpoints(Requirements.Checkpoints saves) {
        if (saves.parameters() == 0 && saves.bytes() == 0) {
            return 0;
        }
        double bytes = saves.bytes() > 0
                ? sheet.add("checkpoint_bytes", "Checkpoint", saves.bytes(), "as given")
                : sheet.add(
                        "checkpoint_bytes",
                        "Checkpoint",
                        saves.parameters() * saves.bytesPerParameter(),
                        HumanFormat.number(saves.parameters() / 1e9) + " billion parameters x "
                                + HumanFormat.number(saves.bytesPerParameter()) + " bytes");
        if (needs.gpus() > 0) {
            sheet.add(
                    "checkpoint_bytes_per_gpu",
                    "  for one GPU",
                    bytes / needs.gpus(),
                    size(bytes) + " / " + gpus(needs.gpus()));
        }
        String window = HumanFormat.seconds(saves.windowSeconds());
        String interval = HumanFormat.seconds(saves.intervalSeconds());
        sheet.add(
                "burst_write_bytes_per_second",
                "Write burst",
                bytes / saves.windowSeconds(),
                size(bytes) + " / " + window);
        sheet.add(
                "gpu_time_lost_percent",
                "GPU time lost",
                100 * saves.windowSeconds() / saves.intervalSeconds(),
                window + " every " + interval);
        sheet.add(
                "written_bytes_per_day",
                "Written a day",
                bytes * SECONDS_A_DAY / saves.intervalSeconds(),
                size(bytes) + " every " + interval);
        sheet.assume(
                "Training stops while a checkpoint is written, so storage is sized for the burst and not for the mean.");
        if (saves.bytes() == 0) {
            sheet.assume(
                    "14 bytes a parameter holds 16-bit weights and 32-bit optimizer state; 7.2 holds bf16 with two moments, plus 20 %.");
        }
        return bytes;
    }

    private double loads(Requirements.Loads loads) {
        sheet.assume("All replicas start at once, and each reads the whole model from shared storage.");
        return sheet.add(
                "load_bytes_per_second",
                "Model loading",
                loads.replicas() * loads.modelBytes() / loads.windowSeconds(),
                HumanFormat.count(loads.replicas(), "replica", "replicas") + " x " + size(loads.modelBytes()) + " / "
                        + HumanFormat.seconds(loads.windowSeconds()));
    }

    private double space(Requirements.Reads reads, double checkpoint) {
        int kept = needs.checkpoints().kept();
        double model = needs.loads().modelBytes();
        List<String> terms = Stream.of(
                        reads.epochBytes() > 0 ? size(reads.epochBytes()) + " an epoch" : "",
                        checkpoint > 0 ? kept + " checkpoints x " + size(checkpoint) : "",
                        model > 0 ? size(model) + " of weights" : "")
                .filter(term -> !term.isEmpty())
                .toList();
        if (terms.isEmpty()) {
            return 0;
        }
        double hot = sheet.add(
                "hot_tier_bytes",
                "Hot tier",
                (reads.epochBytes() + kept * checkpoint + model) * SPACE_MARGIN,
                "(" + String.join(" + ", terms) + ") + 25 %");
        if (reads.epochBytes() == 0 && !needs.servingOnly()) {
            sheet.assume("The hot tier leaves out the dataset; give --dataset-size.");
        }
        if (reads.allBytes() > 0) {
            sheet.add(
                    "object_storage_bytes",
                    "Object storage",
                    reads.allBytes() - reads.epochBytes(),
                    size(reads.allBytes()) + " of data - " + size(reads.epochBytes()) + " that is hot");
        }
        sheet.assume("Older checkpoints, and data that no epoch reads, go to object storage.");
        nodeCache(reads, model);
        return hot;
    }

    private void nodeCache(Requirements.Reads reads, double model) {
        double sample = reads.sampleBytes() * reads.frames();
        double overhead =
                sample > 0 && sample <= LARGEST_PACKED_BYTES ? reads.epochBytes() / sample * PACKING_BYTES_A_FILE : 0;
        if (reads.epochBytes() + model == 0) {
            return;
        }
        double cache = sheet.add(
                "node_cache_bytes",
                "balefs cache, each node",
                reads.epochBytes() + overhead + model,
                size(reads.epochBytes() + model)
                        + (overhead > 0
                                ? " + " + size(overhead) + " of tar headers and index"
                                : " that each node reads"));
        if (reads.epochBytes() > 0 && needs.servers() > 1) {
            sheet.add(
                    "sharded_node_cache_bytes",
                    "  if nodes keep their shards",
                    (cache - model) / needs.servers() + model,
                    size(cache - model) + " / " + needs.servers() + " servers");
            sheet.assume(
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
