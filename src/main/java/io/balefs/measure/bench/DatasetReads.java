package io.balefs.measure.bench;

import io.balefs.measure.probe.Probe;
import io.balefs.measure.report.Metric;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.ReadWatches;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Shows when a job reads its datasets, on any filesystem and without the job's help. Watching a directory looks it up,
 * which a cold trial should be left to do, so only a few directories are watched.
 */
final class DatasetReads implements Probe, AutoCloseable {
    private static final int MIN_DIRECTORIES = 16;
    private static final int MAX_DIRECTORIES = 256;
    private static final int FILES_PER_DIRECTORY = 100;
    private static final long LISTEN_MILLIS = 200;

    private @Nullable ReadWatches watches;
    private double reads;

    /** If the directories cannot be watched, {@code notes} is told why, and the probe reports nothing. */
    DatasetReads(List<String> roots, List<Dataset> datasets, Consumer<String> notes) {
        try {
            watches = ReadWatches.create();
            for (int i = 0; i < roots.size(); i++) {
                for (String directory :
                        sampleDirectories(roots.get(i), datasets.get(i).files())) {
                    watches.add(directory);
                }
            }
        } catch (ErrnoException e) {
            close();
            notes.accept(
                    "Missing: the job's reads of the dataset, which inotify could not watch (" + e.getMessage() + ").");
        }
    }

    /** The directories of files that are evenly spread over the dataset, from its first file on. */
    private static Set<String> sampleDirectories(String root, List<Name> files) {
        int count = Math.max(MIN_DIRECTORIES, Math.min(MAX_DIRECTORIES, files.size() / FILES_PER_DIRECTORY));
        return LongStream.range(0, count)
                .mapToObj(i -> files.get((int) (i * files.size() / count)))
                .map(file -> LocalPaths.parent(LocalPaths.join(root, file.toString())))
                .collect(Collectors.toSet());
    }

    /** Listens for a moment before the job starts, and returns whether some other process is reading. */
    boolean hearsOthers() throws IOException {
        Threads.sleep(LISTEN_MILLIS);
        return watches != null && watches.takeCount() > 0;
    }

    @Override
    public Reading read() throws IOException {
        if (watches == null) {
            return Reading.ofTotals(Map.of());
        }
        reads += (double) watches.takeCount();
        return Reading.ofTotals(Map.of(Metric.SAMPLED_READS_PER_SECOND, reads));
    }

    @Override
    public void close() {
        if (watches != null) {
            watches.close();
            watches = null;
        }
    }
}
