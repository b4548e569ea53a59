package io.balefs.vfs.packs;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Name;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * The packs that a mount has used so far. A pack counts once, however often it has been repacked.
 *
 * @param firstPaths the directories of the first few packs, in the order of their first use
 */
public record PacksUsed(int count, List<String> firstPaths) {
    private static final int MAX_PATHS = 5;

    /** Keeps the count. Any thread may call. */
    static final class Counter {
        @GuardedBy("this")
        private final Set<Long> pathHashes = new HashSet<>();

        @GuardedBy("this")
        private final List<String> firstPaths = new ArrayList<>();

        synchronized void add(String path) {
            if (pathHashes.add(Name.of(path).hash()) && firstPaths.size() < MAX_PATHS) {
                firstPaths.add(path);
            }
        }

        synchronized PacksUsed get() {
            return new PacksUsed(pathHashes.size(), List.copyOf(firstPaths));
        }
    }
}
