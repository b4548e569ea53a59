package io.balefs.measure.bench;

import io.balefs.measure.probe.GpuProbe;
import io.balefs.measure.probe.HostCounters;
import io.balefs.measure.probe.Probe;
import io.balefs.measure.probe.Sampler;
import io.balefs.measure.probe.StorageLoad;
import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.Fd;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.StatFs;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/** Measures a benchmark's trials on all ranks at once, and holds the report that the results go into. */
public record BenchContext(RunBuilder report, RankExchange ranks, Consumer<String> log) {
    /**
     * The counters of the filesystem that holds a path. They cover the whole node, so only its first rank gets them.
     */
    List<StorageProbe> countersOf(String path) throws IOException {
        return ranks.localRank() == 0 ? List.of(StorageProbe.of(path)) : List.of();
    }

    /**
     * Runs {@code work} on all ranks at once, and merges what they measured. A metric that {@code work} returns
     * replaces the sampled value of that metric. If {@code work} returns a time, the sampled means cover only that
     * time.
     *
     * @param storage the filesystems whose counters are added up
     */
    Trial measure(List<StorageProbe> storage, List<Probe> probes, IoSupplier<Map<Metric, Double>> work)
            throws IOException {
        List<Probe> all = new ArrayList<>(probes);
        all.add(() -> sum(storage));
        if (storage.stream().anyMatch(StorageProbe::countsCalls)) {
            report.note(StorageLoad.CALLS_NOTE);
        }
        if (ranks.localRank() == 0) {
            report.note(
                    "Busy cores, and a filesystem's own counts of requests and bytes, cover the whole node and so include other jobs.");
            all.add(HostCounters::cpu);
        }
        ranks.barrier();
        Trial mine;
        try (Sampler sampler = Sampler.start(all, report::note)) {
            Map<Metric, Double> own = work.run();
            mine = sampler.stop();
            mine = mine.with(Trial.means(mine.timeline(), 0, own.getOrDefault(Metric.SECONDS, Double.MAX_VALUE)))
                    .with(own);
        }
        for (Probe probe : probes) {
            mine = probe instanceof GpuProbe gpus ? gpus.addTo(mine) : mine;
        }
        Double requests = mine.figures().get(Metric.SOURCE_METADATA_REQUESTS_PER_SECOND);
        if (requests != null) {
            mine = mine.with(Map.of(Metric.SOURCE_METADATA_REQUESTS, Math.rint(requests * mine.get(Metric.SECONDS))));
        }
        Trial merged = Trial.merge(ranks.gather(mine, Trial.class));
        double bytes = merged.figures().getOrDefault(Metric.READ_BYTES_PER_SECOND, 0.0)
                + merged.figures().getOrDefault(Metric.WRITE_BYTES_PER_SECOND, 0.0);
        return bytes == 0
                ? merged
                : merged.with(Map.of(
                        Metric.HOST_CPU_SECONDS_PER_GIGABYTE, merged.get(Metric.HOST_CPU_CORES) / (bytes / 1e9)));
    }

    private static Probe.Reading sum(List<StorageProbe> storage) throws IOException {
        List<Map<Metric, Double>> totals = new ArrayList<>();
        for (StorageProbe filesystem : storage) {
            totals.add(filesystem.read().totals());
        }
        return Probe.Reading.ofTotals(Metric.merge(totals));
    }

    void progress(String line) {
        if (ranks.isFirst()) {
            log.accept(line);
        }
    }

    /** Fails at once unless there is room for what all the ranks will write. */
    static void requireFreeSpace(String directory, long bytes, long files, String remedy) throws IOException {
        try (Fd opened = Fd.open(directory, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            StatFs usage = opened.statFs();
            if (usage.blocks() > 0 && bytes > usage.availableBytes() * 0.9) {
                throw new UserError(
                        "this would write " + HumanFormat.size(bytes) + " in " + LocalPaths.parent(directory)
                                + ", which has " + HumanFormat.size(usage.availableBytes()) + " free; " + remedy);
            }
            if (usage.files() > 0 && files > usage.freeFiles()) {
                throw new UserError(
                        "this would create " + HumanFormat.count(files) + " files in " + LocalPaths.parent(directory)
                                + ", which has " + HumanFormat.count(usage.freeFiles()) + " free inodes; " + remedy);
            }
        }
    }
}
