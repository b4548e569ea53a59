package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Evidence for eviction from a full cache. Under shuffled epochs everything is equally hot, and evicting by recency
 * would only thrash. But once a record that was refused has been read through and is wanted again, a whole cycle has
 * passed, and whatever went unused during it has gone out of use.
 *
 * <p>It follows a fixed-size sample of the refused records.
 */
final class EpochDetector {
    private static final int SLOTS = 1 << 16;
    private static final int TAKEOVER_ODDS = 256;
    private static final long MIN_CYCLE_MILLIS = 2 * Segments.USE_RESOLUTION_MILLIS;

    private final long[] keys = new long[SLOTS];
    private final long[] sinceMillis = new long[SLOTS];
    private final int[] askedBytes = new int[SLOTS];

    /**
     * Notes a read of a refused record. Returns when the cycle that it completes began, or {@link CacheQuota#NO_EVIDENCE}.
     *
     * @param cycleBytes how much of the record is read in a cycle
     */
    synchronized long note(CacheKey key, int asked, int cycleBytes, long nowMillis) {
        int slot = (int) key.low() & (SLOTS - 1);
        long cycleStart = CacheQuota.NO_EVIDENCE;
        if (keys[slot] == key.high()) {
            if (askedBytes[slot] < cycleBytes || nowMillis - sinceMillis[slot] < MIN_CYCLE_MILLIS) {
                askedBytes[slot] = Math.min(cycleBytes, askedBytes[slot] + asked);
                return CacheQuota.NO_EVIDENCE;
            }
            cycleStart = sinceMillis[slot];
        } else if (keys[slot] != 0 && ThreadLocalRandom.current().nextInt(TAKEOVER_ODDS) != 0) {
            return CacheQuota.NO_EVIDENCE;
        }
        keys[slot] = key.high();
        sinceMillis[slot] = nowMillis;
        askedBytes[slot] = asked;
        return cycleStart;
    }
}
