package io.balefs.cluster;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.vfs.api.Change;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;

/**
 * Changes that wait to be sent, or to be acted on. A change that is waiting already is not added again. When the queue is
 * full, a further change is dropped, and is found as it would be without a group. Refreshes have room of their own, and go
 * first, because a user has asked for them. Any thread may call.
 */
final class ChangeQueue {
    static final int MAX_CHANGES = 4096;

    @GuardedBy("this")
    private final Set<Change> refreshes = new LinkedHashSet<>();

    @GuardedBy("this")
    private final Set<Change> others = new LinkedHashSet<>();

    synchronized void add(Change change) {
        Set<Change> queue = change.kind() == Change.Kind.REFRESHED ? refreshes : others;
        if (queue.size() < MAX_CHANGES && queue.add(change)) {
            notifyAll();
        }
    }

    /** Takes up to this many changes, and does not wait. */
    synchronized List<Change> poll(int maxChanges) {
        List<Change> taken = Stream.concat(refreshes.stream(), others.stream())
                .limit(maxChanges)
                .toList();
        for (Change change : taken) {
            refreshes.remove(change);
            others.remove(change);
        }
        return taken;
    }

    synchronized Change take() throws InterruptedException {
        while (refreshes.isEmpty() && others.isEmpty()) {
            wait();
        }
        return poll(1).get(0);
    }
}
