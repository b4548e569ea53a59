package io.balefs.vfs.freshness;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.vfs.meta.PackLookout;
import java.util.function.LongSupplier;

/**
 * Keeps the search for nested packs cheap compared with what the readers cost the source. A <em>probe</em> asks whether a
 * directory has a pack beside it, and costs one request. Opening a pack costs about six. Both are allowed at once for the
 * first few directories and for as long as they pay off, and otherwise only for a directory whose tree has already cost
 * the source more than they would. Any thread may call.
 */
final class SearchAllowance {
    /** A directory is always probed once the source has been asked this often about its tree. */
    static final int ASKS_TO_PROBE = 32;

    /** A pack that is known to exist is always opened once the source has been asked this often about its tree. */
    private static final int ASKS_TO_OPEN = 4;

    private static final int PROBES_PER_FIND = 8;
    private static final int MAX_SAVED_PROBES = 4 * PROBES_PER_FIND;
    private static final int MAX_ASKS_PER_PROBE = 4096;
    private static final int FIRST_OPENS = 16;
    private static final int USES_PER_OPEN = 16;

    private final LongSupplier uses;
    private final long repeatIntervalNanos;

    @GuardedBy("this")
    private int savedProbes = PROBES_PER_FIND;

    /** Asks earn probes, so that many small packs are found too. The price doubles for as long as nothing is found. */
    @GuardedBy("this")
    private int asksPerProbe = ASKS_TO_PROBE;

    @GuardedBy("this")
    private int unspentAsks;

    @GuardedBy("this")
    private long nextRepeatNanos;

    @GuardedBy("this")
    private long opens;

    /**
     * @param uses counts the lookups that packs have answered, and the files that have been read
     * @param repeatIntervalNanos how often one directory may be probed again because its parent has changed
     */
    SearchAllowance(LongSupplier uses, long repeatIntervalNanos) {
        this.uses = uses;
        this.repeatIntervalNanos = repeatIntervalNanos;
    }

    /** Notes that the source is being asked about a directory that no pack serves. */
    synchronized void noteAsk() {
        if (++unspentAsks >= asksPerProbe) {
            unspentAsks = 0;
            asksPerProbe = Math.min(MAX_ASKS_PER_PROBE, 2 * asksPerProbe);
            savedProbes = Math.min(MAX_SAVED_PROBES, savedProbes + 1);
        }
    }

    /** Notes that a probe has found something, or that packs are expected to have appeared. */
    synchronized void noteFind() {
        savedProbes = Math.min(MAX_SAVED_PROBES, savedProbes + PROBES_PER_FIND);
        asksPerProbe = ASKS_TO_PROBE;
    }

    /** Returns whether a directory may be probed now, and pays for that. */
    synchronized boolean takeProbe(PackLookout lookout, long nowNanos) {
        if (!lookout.hasPaidForProbe) {
            lookout.hasPaidForProbe = lookout.asks.get() >= ASKS_TO_PROBE || pay(lookout.lastMiss != null, nowNanos);
        }
        return lookout.hasPaidForProbe;
    }

    @GuardedBy("this")
    private boolean pay(boolean isRepeat, long nowNanos) {
        if (isRepeat && nowNanos >= nextRepeatNanos) {
            nextRepeatNanos = nowNanos + repeatIntervalNanos;
            return true;
        }
        if (savedProbes == 0) {
            return false;
        }
        savedProbes--;
        return true;
    }

    synchronized boolean mayOpen(int asksOfTree) {
        return asksOfTree >= ASKS_TO_OPEN || opens < FIRST_OPENS + uses.getAsLong() / USES_PER_OPEN;
    }

    synchronized void noteOpen() {
        opens++;
    }
}
