package io.balefs.vfs.freshness;

import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Makes the checks of small files that the {@link CheckBudget} allows, with a reader waiting or in the background. Any
 * thread may call.
 */
public final class OptionalChecks {
    private final CheckBudget budget;
    private final Revalidator revalidator;
    private final StallGuard stallGuard;
    private final Invalidations invalidations;
    private final Clock clock;
    private final LongAdder awaited = new LongAdder();
    private final LongAdder awaitedNanos = new LongAdder();
    private final LongAdder inBackground = new LongAdder();

    public OptionalChecks(
            CheckBudget budget,
            Revalidator revalidator,
            StallGuard stallGuard,
            Invalidations invalidations,
            Clock clock) {
        this.budget = budget;
        this.revalidator = revalidator;
        this.stallGuard = stallGuard;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    /** Checks a file and returns what its name leads to, or returns null if the lookup has to go on without a check. */
    @MayRestart
    @Nullable
    Node beforeLookup(Location location, FileNode file) throws IOException {
        long startNanos = clock.nanos();
        if (!budget.letsReadersWait(startNanos) || stallGuard.isStalled()) {
            sampleInBackground(location, file, startNanos);
            return null;
        }
        BlockingPolicy.BOUNDED.require();
        CheckBudget.Permit permit = budget.takeForReader(startNanos);
        if (permit == null) {
            return null;
        }
        try {
            return stallGuard.attempt(revalidator.keyOf(location), Node.class, () -> check(location));
        } catch (ErrnoException e) {
            if (e.isDenied()) {
                throw e;
            }
            return null; // a check that failed is no worse than one that the budget did not allow
        } finally {
            long tookNanos = clock.nanos() - startNanos;
            budget.finish(permit, tookNanos);
            awaited.increment();
            awaitedNanos.add(tookNanos);
        }
    }

    /**
     * Whether a listing should leave out the file's attributes, so that a lookup can check it. A listing never waits.
     */
    boolean leavesToLookup(Location location, FileNode file) {
        long nowNanos = clock.nanos();
        if (budget.leavesToLookup(nowNanos)) {
            return true;
        }
        sampleInBackground(location, file, nowNanos);
        return false;
    }

    @NeverRestarts("a thread of the StallGuard makes the check")
    private void sampleInBackground(Location location, FileNode file, long nowNanos) {
        CheckBudget.Permit permit = stallGuard.isStalled() ? null : budget.takeForBackground(file.cacheId(), nowNanos);
        if (permit == null) {
            return;
        }
        inBackground.increment();
        stallGuard.runInBackground(revalidator.keyOf(location), () -> {
            try {
                Node now = check(location);
                if (now.cacheId() != file.cacheId()) {
                    invalidations.dropName(location.directory().cacheId(), location.name(), false);
                }
                return now;
            } finally {
                budget.finish(permit, clock.nanos() - nowNanos);
            }
        });
    }

    private Node check(Location location) throws IOException {
        return revalidator.check(location.directory(), location.name(), false);
    }

    /** How many checks readers have waited for. */
    public long awaited() {
        return awaited.sum();
    }

    public long awaitedNanos() {
        return awaitedNanos.sum();
    }

    public long inBackground() {
        return inBackground.sum();
    }

    /** How many mounts on this node share the budget. */
    public int mountCount() {
        return budget.mountCount();
    }
}
