package io.balefs.mount.client;

import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.mount.PathArguments;
import io.balefs.mount.UnmountedDataset;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.UserError;
import io.balefs.vfs.WarmJob;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * Has files fetched into the cache, by a mount's daemon or for a dataset that is not mounted. It makes as many requests as
 * a list needs, and adds up the results.
 */
public final class WarmClient {
    private static final int PATHS_PER_REQUEST = 4096;
    private static final int MAX_EXAMPLES = 1000;

    private final ListedPaths listedPaths;
    private final Fetcher fetcher;
    private final boolean metadataOnly;
    private final ProgressListener onProgress;
    private final long startedAtMillis = System.currentTimeMillis();
    private final List<String> missing = new ArrayList<>();
    private final List<String> errors = new ArrayList<>();
    private long files;
    private long bytes;
    private long notCached;
    private long missingCount;
    private long failedCount;

    /** Hears how many files are done, out of those that have been found so far. */
    public interface ProgressListener {
        void report(long doneFiles, long foundFiles);
    }

    /** What {@code balefs warm --json} prints. {@code missing} and {@code errors} hold the first examples. */
    public record Report(
            int schema,
            long files,
            long cachedBytes,
            long notCachedFiles,
            long missingPaths,
            long failedFiles,
            List<String> missing,
            List<String> errors) {}

    private interface Fetcher {
        WarmJob.Progress fetch(ControlRequest request, Consumer<WarmJob.Progress> progress) throws IOException;
    }

    public static WarmClient of(PathArguments.Mounted place, boolean metadataOnly, ProgressListener onProgress) {
        ControlClient daemon = new ControlClient(place.mount());
        Fetcher fetcher = (request, progress) -> daemon.ask(request, WarmJob.Progress.class, progress);
        return new WarmClient(new ListedPaths(place), fetcher, metadataOnly, onProgress);
    }

    public static WarmClient of(UnmountedDataset dataset, boolean metadataOnly, ProgressListener onProgress) {
        return new WarmClient(new ListedPaths(dataset.location()), dataset::warm, metadataOnly, onProgress);
    }

    private WarmClient(ListedPaths listedPaths, Fetcher fetcher, boolean metadataOnly, ProgressListener onProgress) {
        this.listedPaths = listedPaths;
        this.fetcher = fetcher;
        this.metadataOnly = metadataOnly;
        this.onProgress = onProgress;
    }

    /** Warms the file or the tree that this client was made for. Returns false if that does not exist. */
    public boolean warmAll() throws IOException {
        return send(List.of(listedPaths.start())).isEmpty();
    }

    /** Warms the paths in a file, one a line. The name "-" stands for standard input. */
    public void warmList(String name) throws IOException {
        try (Fd file = Fd.open(name.equals("-") ? "/dev/stdin" : name, Fd.O_RDONLY)) {
            LineReader lines = new LineReader(name, FdStreams.input(file));
            List<String> batch = new ArrayList<>();
            for (String line; (line = lines.nextFilled()) != null; ) {
                batch.add(line);
                if (batch.size() == PATHS_PER_REQUEST) {
                    warmLines(batch);
                    batch.clear();
                }
            }
            warmLines(batch);
        } catch (ErrnoException e) {
            throw new UserError("cannot read the list " + name, e);
        }
    }

    private void warmLines(List<String> lines) throws IOException {
        List<String> left = lines;
        for (ListedPaths.Interpretation how : listedPaths.interpretations()) {
            left = tryLines(left, how);
        }
        missingCount += left.size();
        left.stream().limit((long) MAX_EXAMPLES - missing.size()).forEach(missing::add);
    }

    /** Warms the lines under one interpretation, and returns those that name nothing under it. */
    private List<String> tryLines(List<String> lines, ListedPaths.Interpretation how) throws IOException {
        Map<String, String> paths = new LinkedHashMap<>();
        for (String line : lines) {
            String relative = how.pathOf(line);
            if (relative != null) {
                paths.put(line, relative);
            }
        }
        Set<String> absent = paths.isEmpty()
                ? Set.of()
                : new HashSet<>(send(paths.values().stream().distinct().toList()));
        return lines.stream()
                .filter(line -> !paths.containsKey(line) || absent.contains(paths.get(line)))
                .toList();
    }

    /** Returns the paths that do not exist. */
    private List<String> send(List<String> paths) throws IOException {
        WarmJob.Progress result = fetcher.fetch(
                new ControlRequest(ControlRequest.WARM, paths, metadataOnly, startedAtMillis), this::reportProgress);
        reportProgress(result);
        files += result.doneFiles();
        bytes += result.bytes();
        notCached += result.notCachedFiles();
        failedCount += result.failedFiles();
        result.errors().stream().limit((long) MAX_EXAMPLES - errors.size()).forEach(errors::add);
        return result.missing();
    }

    private void reportProgress(WarmJob.Progress progress) {
        onProgress.report(files + progress.doneFiles(), files + progress.foundFiles());
    }

    public Report report() {
        return new Report(Json.SCHEMA, files, bytes, notCached, missingCount, failedCount, missing, errors);
    }
}
