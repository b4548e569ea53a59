package io.balefs.mount;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * Of the symlinks that readers have followed out of a source, picks those that lead to none of the daemon's mounts. A
 * link's text may reach a mount by way of another symlink, as when /scratch stands for /lustre/scratch. So a job's daemon
 * looks up the real path of each destination, once. Any other daemon goes by the text alone, because the search could
 * lead into that daemon's own mount. Any thread may call.
 */
final class UnservedLinks {
    /** Stalled storage must not hold up a status. */
    private static final long SEARCH_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final Supplier<List<String>> mountPoints;
    private final boolean findsRealPaths;

    /** A destination stands for itself until its real path has been found. */
    private final Map<String, String> realPaths = new ConcurrentHashMap<>();

    UnservedLinks(Supplier<List<String>> mountPoints, boolean findsRealPaths) {
        this.mountPoints = mountPoints;
        this.findsRealPaths = findsRealPaths;
    }

    /** The argument and the result give the number of links for each destination. */
    synchronized Map<String, Long> among(Map<String, Long> followed) {
        Map<String, Long> unserved = new HashMap<>(followed);
        unserved.keySet().removeIf(this::isServed);
        if (findsRealPaths) {
            findRealPaths(unserved.keySet().stream()
                    .filter(path -> !realPaths.containsKey(path))
                    .toList());
            unserved.keySet().removeIf(path -> isServed(realPaths.getOrDefault(path, path)));
        }
        return unserved;
    }

    private boolean isServed(String path) {
        return mountPoints.get().stream().anyMatch(mountPoint -> LocalPaths.isWithin(path, mountPoint));
    }

    private void findRealPaths(List<String> paths) {
        paths.forEach(path -> realPaths.put(path, path));
        FutureTask<Boolean> search = new FutureTask<>(() -> paths.forEach(this::findRealPath), true);
        try {
            if (!paths.isEmpty() && Threads.tryStart("balefs-links", search)) {
                Threads.finishesWithin(search, SEARCH_NANOS);
            }
        } catch (IOException e) {
            // This thread has been interrupted. A later status has the answers.
        }
    }

    private void findRealPath(String path) {
        try {
            realPaths.put(path, LocalPaths.real(path));
        } catch (ErrnoException e) {
            // A link that leads nowhere is not served either.
        }
    }
}
