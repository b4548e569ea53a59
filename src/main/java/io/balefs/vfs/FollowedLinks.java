package io.balefs.vfs;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.pack.LinkDestinations;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/**
 * Counts the symlinks that readers have followed out of the source, by their destinations. Only the text of a link is
 * examined, so the source is asked nothing. Any thread may call.
 */
final class FollowedLinks {
    /**
     * The first few links count under the paths that they name, since such a path may be a directory with a mount of its
     * own. Later links count under the directories that hold their targets.
     */
    private static final int EXACT_DESTINATIONS = 64;

    /** Links to further destinations are not counted. */
    private static final int MAX_DESTINATIONS = 1024;

    /** The kernel may ask for a link many times. This many links are remembered, so that each counts once. */
    private static final int MAX_REMEMBERED_LINKS = 16_384;

    private final String sourceLocation;

    @GuardedBy("this")
    private final Set<Long> pathHashes = new HashSet<>();

    @GuardedBy("this")
    private final Map<String, Long> counts = new HashMap<>();

    FollowedLinks(String sourceLocation) {
        this.sourceLocation = sourceLocation;
    }

    /** Whether a link with this text could lead outside. This spares most links the search for their own path. */
    static boolean mayLeadOutside(Name target) {
        String text = target.toString();
        return text.startsWith("/") || text.contains("..");
    }

    void note(SourcePath link, Name target) throws ErrnoException {
        String text = target.toString();
        String linkPath = LocalPaths.join(sourceLocation, link.toString());
        String end = LocalPaths.lexical(text.startsWith("/") ? text : LocalPaths.parent(linkPath) + "/" + text);
        String directory = LocalPaths.parent(end);
        if (!LocalPaths.isWithin(end, sourceLocation) && !LinkDestinations.isSystem(directory)) {
            count(Name.of(linkPath).hash(), end, directory);
        }
    }

    private synchronized void count(long pathHash, String end, String directory) {
        if (pathHashes.size() < MAX_REMEMBERED_LINKS ? !pathHashes.add(pathHash) : pathHashes.contains(pathHash)) {
            return;
        }
        String destination = counts.size() < EXACT_DESTINATIONS || counts.containsKey(end) ? end : directory;
        if (counts.size() < MAX_DESTINATIONS || counts.containsKey(destination)) {
            counts.merge(destination, 1L, Long::sum);
        }
    }

    synchronized Map<String, Long> byDestination() {
        return Map.copyOf(counts);
    }
}
