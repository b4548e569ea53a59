package io.balefs.vfs.freshness;

import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Makes the checks of small files that a reader waits for, as far as the {@link CheckBudget} allows. The files that are
 * served without a check are left to the {@code Sweep}. Any thread may call.
 */
public final class OptionalChecks {
    private final CheckBudget budget;
    private final Revalidator revalidator;
    private final StallGuard stallGuard;
    private final JobActivity activity;
    private final Clock clock;
    private final LongAdder awaited = new LongAdder();
    private final LongAdder awaitedNanos = new LongAdder();

    public OptionalChecks(
            CheckBudget budget, Revalidator revalidator, StallGuard stallGuard, JobActivity activity, Clock clock) {
        this.budget = budget;
        this.revalidator = revalidator;
        this.stallGuard = stallGuard;
        this.activity = activity;
        this.clock = clock;
    }

    /** Checks a file and returns what its name leads to, or returns null if the lookup has to go on without a check. */
    @MayRestart
    @Nullable
    Node beforeLookup(Location location) throws IOException {
        long startNanos = clock.nanos();
        if (!budget.letsReadersWait(startNanos) || stallGuard.isStalled()) {
            activity.noteUncheckedUse(startNanos);
            return null;
        }
        BlockingPolicy.BOUNDED.require();
        CheckBudget.Permit permit = budget.takeForReader(startNanos, activity.wasBusyLately());
        if (permit == null) {
            activity.noteUncheckedUse(startNanos);
            return null;
        }
        try {
            return stallGuard.attempt(
                    revalidator.keyOf(location),
                    Node.class,
                    () -> revalidator.check(location.directory(), location.name(), false));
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
    boolean leavesToLookup() {
        long nowNanos = clock.nanos();
        if (budget.leavesToLookup(nowNanos)) {
            return true;
        }
        activity.noteUncheckedUse(nowNanos);
        return false;
    }

    /** How many checks readers have waited for. */
    public long awaited() {
        return awaited.sum();
    }

    public long awaitedNanos() {
        return awaitedNanos.sum();
    }

    /** How many mounts on this node share the budget. */
    public int mountCount() {
        return budget.mountCount();
    }
}
