package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Trial;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.HdrHistogram.Histogram;
import org.jspecify.annotations.Nullable;

/** {@code bench metadata}: the rate and latency of each metadata operation, with more and more clients. */
public final class MetadataBench {
    private static final int MAX_FILE_BYTES = 4 << 20;
    private static final long DEFAULT_FILE_BYTES = 12 << 10;
    private static final int SAMPLED_FILES = 100_000;
    private static final int LISTINGS = 10;
    private static final int HISTOGRAM_DIGITS = 2;

    private final BenchContext bench;
    private final RunBuilder report;
    private final int files;
    private final List<Long> sizes;
    private final String path;
    private final boolean pathHasNoFiles;
    private final NativeBuffer content = CheckpointBench.randomBytes(MAX_FILE_BYTES);

    private enum Operation {
        CREATE,
        STAT,
        OPEN,
        READDIR,
        UNLINK
    }

    /** Each client creates {@code files} files, whose sizes are drawn from the dataset at {@code path}. */
    public static MetadataBench prepare(BenchContext bench, String path, int files) throws IOException {
        MetadataBench benchmark = new MetadataBench(
                bench, path, files, Dataset.scan(path, SAMPLED_FILES).sampledSizes());
        benchmark.describe();
        return benchmark;
    }

    private MetadataBench(BenchContext bench, String path, int files, List<Long> sampled) {
        this.bench = bench;
        this.report = bench.report();
        this.files = files;
        this.path = path;

        pathHasNoFiles = sampled.isEmpty();
        sizes = pathHasNoFiles
                ? List.of(DEFAULT_FILE_BYTES)
                : sampled.stream().map(size -> Math.min(size, MAX_FILE_BYTES)).toList();
    }

    private void describe() {
        report.subject.put("path", path);
        report.settings.put("files a client", HumanFormat.count(files));
        report.settings.put("mean file size", HumanFormat.size(meanBytes()));
        report.note(
                pathHasNoFiles
                        ? "The path holds no files to take sizes from, so each file has 12 KiB."
                        : "Sizes are drawn from " + HumanFormat.count(sizes.size())
                                + " of the dataset's files, up to 4 MiB; create includes writing them.");
        report.note(
                "Each client is a thread with a directory of its own. readdir counts names; its latency is that of a whole listing.");
    }

    private long meanBytes() {
        return Math.round(sizes.stream().mapToLong(Long::longValue).average().orElseThrow());
    }

    /** Scratch files go beside the dataset, never into it. */
    private String defaultScratch() throws IOException {
        String parent = LocalPaths.parent(path);
        if (!pathHasNoFiles && !MountEntry.holding(parent).equals(MountEntry.holding(path))) {
            throw new UserError("there is no place beside " + path
                    + " on the same filesystem; name one for scratch files with --scratch");
        }
        return pathHasNoFiles ? path : parent;
    }

    /** {@code dropsCaches} allows dropping the whole node's cached names before each trial. */
    public void run(@Nullable String scratchParent, List<Integer> clientCounts, int repeats, boolean dropsCaches)
            throws IOException {
        String parent = scratchParent != null ? scratchParent : defaultScratch();
        CacheDropper caches = new CacheDropper(bench, dropsCaches);
        bench.ranks().barrier(); // no rank creates files until every rank has listed the path
        try (TemporaryDirectory scratch = new TemporaryDirectory(parent, ".balefs-bench-", "--scratch")) {
            long maxFiles = (long) Collections.max(clientCounts) * bench.ranks().size() * files;
            BenchContext.requireFreeSpace(
                    scratch.path(),
                    maxFiles * (meanBytes() + NativeBuffer.PAGE_BYTES),
                    maxFiles,
                    "use fewer --files or --clients");
            for (Operation operation : Operation.values()) {
                clientCounts.forEach(clients -> repeats(operation, clients));
            }
            for (int client = 0; client < Collections.max(clientCounts); client++) {
                LocalPaths.createDirectories(scratch.path() + "/" + client, 0700);
            }
            for (int repeat = 1; repeat <= repeats; repeat++) {
                for (int clients : clientCounts) {
                    bench.progress("Repeat " + repeat + " of " + repeats + ": " + clients(clients));
                    for (Operation operation : Operation.values()) {
                        if (dropsCaches) {
                            bench.ranks().barrier();
                            caches.dropNames(List.of(scratch.path()));
                        }
                        repeats(operation, clients).add(trial(scratch.path(), operation, clients));
                    }
                }
            }
        }
        MetadataReport conclusions = new MetadataReport(report, pathHasNoFiles ? "DATASET" : path);
        for (Operation operation :
                List.of(Operation.OPEN, Operation.STAT, Operation.CREATE, Operation.READDIR, Operation.UNLINK)) {
            conclusions.addOperation(
                    name(operation),
                    clientCounts.stream()
                            .map(clients -> ReportRow.of(clients(clients), "", repeats(operation, clients)))
                            .toList());
        }
        MountEntry mount = StorageProbe.of(parent).mount();
        conclusions.addCacheCaveat(mount.type(), dropsCaches && NameCaches.OF_THIS_NODE.canDrop(mount));
    }

    private static String name(Operation operation) {
        return operation.name().toLowerCase(Locale.ROOT);
    }

    private String clients(int count) {
        return HumanFormat.count((long) count * bench.ranks().size(), "client", "clients");
    }

    private List<Trial> repeats(Operation operation, int clients) {
        return report.repeats(name(operation) + ", " + clients(clients), "");
    }

    /** What one rank sends to the others. {@code latencies} is a histogram in Base64. */
    private record RankResult(double seconds, String latencies) {}

    private Trial trial(String scratch, Operation operation, int clients) throws IOException {
        bench.ranks().barrier();
        List<ClientResult> each = Threads.together(
                "balefs-client", clients, client -> () -> client(scratch + "/" + client, operation, client));
        double seconds = (each.stream().mapToLong(ClientResult::endNanos).max().orElseThrow()
                        - each.stream()
                                .mapToLong(ClientResult::startNanos)
                                .min()
                                .orElseThrow())
                / 1e9;
        Histogram all = new Histogram(HISTOGRAM_DIGITS);
        each.forEach(result -> all.add(result.latencies));
        ByteBuffer encoded = ByteBuffer.allocate(all.getNeededByteBufferCapacity());
        int length = all.encodeIntoByteBuffer(encoded);
        String text = Base64.getEncoder().encodeToString(Arrays.copyOf(encoded.array(), length));
        all.reset();
        for (RankResult rank : bench.ranks().gather(new RankResult(seconds, text), RankResult.class)) {
            seconds = Math.max(seconds, rank.seconds);
            all.add(Histogram.decodeFromByteBuffer(
                    ByteBuffer.wrap(Base64.getDecoder().decode(rank.latencies)), 0));
        }
        return Trial.of(Map.of(
                Metric.OPERATIONS_PER_SECOND,
                        all.getTotalCount() * (operation == Operation.READDIR ? files : 1) / seconds,
                Metric.LATENCY_P50_SECONDS, all.getValueAtPercentile(50) / 1e9,
                Metric.LATENCY_P90_SECONDS, all.getValueAtPercentile(90) / 1e9,
                Metric.LATENCY_P99_SECONDS, all.getValueAtPercentile(99) / 1e9,
                Metric.LATENCY_MAX_SECONDS, all.getMaxValue() / 1e9));
    }

    private record ClientResult(long startNanos, long endNanos, Histogram latencies) {}

    private ClientResult client(String directory, Operation operation, int client) throws IOException {
        Histogram latencies = new Histogram(HISTOGRAM_DIGITS);
        long began = System.nanoTime();
        for (int i = 0; i < (operation == Operation.READDIR ? LISTINGS : files); i++) {
            Name file = Name.of(directory + "/" + i);
            long start = System.nanoTime();
            try {
                perform(
                        operation,
                        directory,
                        file,
                        sizes.get((int) (((long) client * files + i) % sizes.size()))
                                .intValue());
            } catch (ErrnoException e) {
                throw new UserError("cannot " + name(operation) + " in " + directory, e);
            }
            latencies.recordValue(System.nanoTime() - start);
        }
        return new ClientResult(began, System.nanoTime(), latencies);
    }

    private void perform(Operation operation, String directory, Name file, int size) throws IOException {
        switch (operation) {
            case CREATE -> {
                try (Fd created = Fd.CWD.open(file, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0600)) {
                    created.write(content, 0, size);
                }
            }
            case STAT -> Fd.CWD.stat(file, Fd.FORCE_SYNC, 0);
            case OPEN -> Fd.CWD.open(file, Fd.O_RDONLY, 0).close();
            case READDIR -> {
                try (Fd listed = Fd.open(directory, Fd.O_RDONLY | Fd.O_DIRECTORY)) {
                    listed.list((name, type, inode) -> {});
                }
            }
            case UNLINK -> Fd.CWD.unlink(file, false);
        }
    }
}
