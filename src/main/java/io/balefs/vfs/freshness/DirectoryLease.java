package io.balefs.vfs.freshness;

import io.balefs.util.SingleFlight;
import io.balefs.vfs.meta.Directory;
import org.jspecify.annotations.Nullable;

/**
 * The leases on the names in one directory, under {@code auto} freshness. Requests update the times and the count without
 * a lock, since a lost update only moves the end of an idle lease. {@code NameLeases} explains the rest.
 */
final class DirectoryLease {
    /** Background checks of an unused directory are paid for by its leased names, at this many names for each TTL. */
    private static final int NAMES_PER_IDLE_TTL = 16;

    private static final int MIN_IDLE_TTLS = 2;

    final Directory directory;

    /** The directory's {@code validFrom} under which every leased name was given out. */
    final long validFrom;

    /** Until this time, a check that found no change vouches for the names. */
    volatile long vouchedUntilNanos;

    /** Null until the lease is being ended. */
    volatile LeaseEndings.@Nullable Ending ending;

    /** The latest background check. Only {@code LeaseKeeper} uses this field and the next, under its monitor. */
    SingleFlight.@Nullable Call<Object> check;

    long checkStartedNanos = Directory.NEVER;

    private volatile long usedAtNanos;
    private volatile long grantedAtNanos;
    private volatile int names;
    private volatile boolean refusesGrants;

    DirectoryLease(Directory directory, long validFrom, long vouchedUntilNanos, long nowNanos) {
        this.directory = directory;
        this.validFrom = validFrom;
        this.vouchedUntilNanos = vouchedUntilNanos;
        usedAtNanos = nowNanos;
    }

    void noteUse(long nowNanos) {
        usedAtNanos = nowNanos;
    }

    /** Notes that one more name is about to be leased. Returns false if it may not be, because the lease is ending. */
    @SuppressWarnings("NonAtomicVolatileUpdate") // the count need not be exact
    boolean grant(long nowNanos) {
        usedAtNanos = nowNanos;
        grantedAtNanos = nowNanos;
        if (names < JobActivity.PAUSE_TTLS * NAMES_PER_IDLE_TTL) {
            names++;
        }
        return !refusesGrants;
    }

    void refuseGrants() {
        refusesGrants = true;
    }

    boolean mayHaveRepliesUnderWay(long nowNanos) {
        return nowNanos - grantedAtNanos < LeaseEndings.REPLY_NANOS;
    }

    boolean isOutdated() {
        return directory.validFrom() != validFrom || directory.isInRemovedTree();
    }

    /** The root is never looked up, so only the end of the job shows that the root has gone out of use. */
    boolean isIdle(long nowNanos, long ttlNanos) {
        return !directory.isRoot()
                && (nowNanos - usedAtNanos) / ttlNanos >= Math.max(MIN_IDLE_TTLS, names / NAMES_PER_IDLE_TTL);
    }
}
