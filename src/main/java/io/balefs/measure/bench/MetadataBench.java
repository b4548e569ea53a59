package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.measure.report.Estimate;
import io.balefs.measure.report.Metric;
import io.balefs.measure.report.ReportRow;
import io.balefs.measure.report.RunBuilder;
import io.balefs.measure.report.Summary;
import io.balefs.measure.report.Tone;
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
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import org.HdrHistogram.Histogram;
import org.jspecify.annotations.Nullable;

/** {@code bench metadata}: the rate and latency of each metadata operation, with more and more clients. */
public final class MetadataBench {
    private static final int MAX_FILE_BYTES = 4 << 20;
    private static final long DEFAULT_FILE_BYTES = 12 << 10;
    private static final int SAMPLED_FILES = 100_000;
    private static final int LISTINGS = 10;
    private static final int HISTOGRAM_DIGITS = 2;

    /** A rate is known well enough to plan with if its interval reaches no further than this share to either side. */
    private static final double MAX_SETTLED_SPREAD = 0.15;

    /** The types of filesystem whose clients ask the server when statx is given AT_STATX_FORCE_SYNC. Lustre does not. */
    private static final Pattern HONOURING_FORCE_SYNC = Pattern.compile("nfs4?|cifs|smb3|ceph|beegfs|virtiofs|fuse.*");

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
        String cacheDoubt =
                dropsCaches ? "" : cacheDoubt(StorageProbe.of(parent).mount().type());
        report.note(
                dropsCaches
                        ? "Every trial is a cold one."
                        : cacheDoubt.isEmpty()
                                ? "stat makes the client ask the server. open and readdir may use the client's cache."
                                : cacheDoubt);
        for (Operation operation : Operation.values()) {
            ReportRow best = clientCounts.stream()
                    .map(clients -> ReportRow.of(clients(clients), "", repeats(operation, clients)))
                    .max(Comparator.comparingDouble(row -> row.mean(Metric.OPERATIONS_PER_SECOND)))
                    .orElseThrow();
            if (operation == Operation.OPEN) {
                summarize(best, repeats, cacheDoubt);
            }
            report.chart(
                    "Operations a second: " + name(operation),
                    Metric.OPERATIONS_PER_SECOND,
                    clientCounts.stream()
                            .map(clients -> ReportRow.of(clients(clients), "", repeats(operation, clients)))
                            .toList(),
                    row -> Tone.NEUTRAL);
            report.findings.put(name(operation) + "_peak_per_second", best.mean(Metric.OPERATIONS_PER_SECOND));
            report.verdict.add(
                    name(operation) + " peaks at " + HumanFormat.number(best.mean(Metric.OPERATIONS_PER_SECOND))
                            + " a second with " + best.name() + "; 99 % take at most "
                            + HumanFormat.seconds(best.mean(Metric.LATENCY_P99_SECONDS)) + ".");
        }
        Collections.swap(report.verdict, 0, 2); // open comes first, because it matters most to a dataset's readers
        Collections.swap(report.barCharts, 0, 2);
    }

    /** Why the figures of a type of filesystem may be those of the client's cache. Empty if its stat asks the server. */
    static String cacheDoubt(String type) {
        if (HONOURING_FORCE_SYNC.matcher(type).matches()) {
            return "";
        }
        return (type.equals(NameCaches.LUSTRE)
                        ? "Lustre answers stat, open and readdir from this node's cache while the node holds the files' locks"
                        : "On " + type + ", stat, open and readdir may be answered from this node's cache")
                + ", so their rates overstate what a new job gets. As root, --drop-caches empties that cache before each trial.";
    }

    private void summarize(ReportRow opens, int repeats, String cacheDoubt) {
        Estimate rate = opens.get(Metric.OPERATIONS_PER_SECOND);
        boolean settled = rate.settles(rate.mean(), rate.mean() * MAX_SETTLED_SPREAD);
        report.summary = new Summary(
                settled && cacheDoubt.isEmpty() ? Tone.NEUTRAL : Tone.UNSURE,
                "Pack this dataset if a job needs anywhere near " + HumanFormat.number(rate.mean())
                        + " of its files a second.",
                "A job looks up and opens each file that it reads, and opens alone peak at "
                        + opens.format(Metric.OPERATIONS_PER_SECOND) + " a second, with " + opens.name() + ".",
                cacheDoubt.isEmpty() ? Summary.confidenceOf(repeats, settled) : "Low. " + cacheDoubt,
                List.of(Summary.command("bench", "ladder", pathHasNoFiles ? "DATASET" : path)));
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
