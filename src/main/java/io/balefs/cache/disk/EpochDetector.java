package io.balefs.cache.disk;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.CacheKey;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Notices that a job has been through all of its data, which tells a full cache what it may evict. Under shuffled epochs
 * all data is used equally, and evicting by recency would only thrash. But suppose that a chunk was refused for want of
 * room, has since been read through, and is wanted again. Then a whole <em>cycle</em> (an epoch) has passed, and whatever
 * went unused during that cycle has gone out of use.
 *
 * <p>The detector follows a sample of the refused chunks, one in each slot of a fixed table. A new chunk seldom replaces
 * the chunk in its slot, so that a sample lasts through a long epoch. Any thread may call.
 */
final class EpochDetector {
    private static final int SLOTS = 1 << 16;
    private static final int REPLACEMENT_ODDS = 256;

    /** In a shorter cycle, a segment's modification time could not show that the segment was used. */
    private static final long MIN_CYCLE_MILLIS = 2 * CacheQuota.USE_RESOLUTION_MILLIS;

    @GuardedBy("this")
    private final long[] keys = new long[SLOTS];

    @GuardedBy("this")
    private final long[] sinceMillis = new long[SLOTS];

    @GuardedBy("this")
    private final int[] askedBytes = new int[SLOTS];

    /**
     * Notes a read of a refused chunk. Returns the start of the cycle that the read completes, or
     * {@link CacheQuota#NO_EVIDENCE}.
     *
     * @param cycleBytes how much of the chunk is read in a cycle
     */
    synchronized long noteRefusedRead(CacheKey key, int asked, int cycleBytes, long nowMillis) {
        int slot = (int) key.low() & (SLOTS - 1);
        long cycleStart = CacheQuota.NO_EVIDENCE;
        if (keys[slot] == key.high()) {
            if (askedBytes[slot] < cycleBytes || nowMillis - sinceMillis[slot] < MIN_CYCLE_MILLIS) {
                askedBytes[slot] = Math.min(cycleBytes, askedBytes[slot] + asked);
                return CacheQuota.NO_EVIDENCE;
            }
            cycleStart = sinceMillis[slot];
        } else if (keys[slot] != 0 && ThreadLocalRandom.current().nextInt(REPLACEMENT_ODDS) != 0) {
            return CacheQuota.NO_EVIDENCE;
        }
        keys[slot] = key.high();
        sinceMillis[slot] = nowMillis;
        askedBytes[slot] = asked;
        return cycleStart;
    }
}
