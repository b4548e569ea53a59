package io.balefs.cache.disk;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * Keeps the whole cache directory within its size, together with the other mounts that use it. Space is granted and
 * taken back under one lock between processes. Only data that has gone out of use is evicted to admit other data;
 * data in use is evicted too, to make room for the index.
 *
 * <p>Each mount has its own limit. A mount never evicts the data or the index of a source that another mount is serving
 * with a larger limit. That data still counts towards this mount's limit when it asks for space, so it may get none.
 */
public final class CacheQuota implements AutoCloseable {
    /** Asks for no more eviction than the standing rules allow. */
    public static final long NO_EVIDENCE = 0;

    private static final long ACCOUNT_LOCK = 0;
    private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(2);
    private static final long OTHER_SOURCE_IDLE_MILLIS = TimeUnit.HOURS.toMillis(1);
    private static final long OWN_IDLE_MILLIS = TimeUnit.DAYS.toMillis(1);
    private static final long MAX_HEADROOM_BYTES = 256 << 20;

    /** Losing more than one part in this many of the limit to other mounts is worth a warning. */
    private static final int NOTABLE_FRACTION = 10;

    private final CacheDirectory cache;
    private final CacheKey source;
    private final Fd lockFile;
    private final ByteLocks locks;
    private final OtherMounts otherMounts;
    private final Warnings warnings;
    private final long limitBytes;
    private final long mountedAtMillis = System.currentTimeMillis();
    private final NativeBuffer counter = NativeBuffer.allocate(Integer.BYTES);

    private volatile Known known = new Known(Set.of(), 0, 0, 0);
    private boolean warnedOfNeighbours; // guarded by this

    /** The last survey, less what was evicted since. Segments above {@code highestId} are newer than it. */
    private record Known(Set<Integer> segments, int highestId, long totalBytes, long oldestUseMillis) {}

    /** Grows a file by the bytes granted, while no other mount can count or grant. */
    interface Grant {
        void use(long bytes) throws IOException;
    }

    /** Without a limit, it takes half of what the cache could have on its disk. */
    CacheQuota(CacheDirectory cache, CacheKey source, OptionalLong limit, Warnings warnings) throws IOException {
        this.warnings = warnings;
        this.cache = cache;
        this.source = source;
        lockFile = cache.data().open(CacheDirectory.LOCK, Fd.O_RDWR | Fd.O_CREAT, 0600);
        locks = new ByteLocks(lockFile);
        CacheUsageScan scan = CacheUsageScan.take(cache);
        remember(scan.segments(), scan.totalBytes(), highestId(scan));
        limitBytes =
                limit.isPresent() ? limit.getAsLong() : (lockFile.statFs().availableBytes() + scan.totalBytes()) / 2;
        otherMounts = new OtherMounts(lockFile, source, limitBytes);
        warnIfCrowded(scan.totalBytes() - evictablePart(scan).totalBytes());
    }

    public long limitBytes() {
        return limitBytes;
    }

    /** The size of the directory, and of this source's data in it. */
    public record Measure(long totalBytes, long sourceBytes) {}

    /** As it is now; if it cannot be read, as it was last surveyed. */
    public Measure measure() {
        try {
            CacheUsageScan scan = CacheUsageScan.take(cache);
            return new Measure(
                    scan.totalBytes(),
                    scan.segments().stream()
                            .filter(segment -> segment.source().high() == source.high())
                            .mapToLong(CacheUsageScan.SegmentUsage::writtenBytes)
                            .sum());
        } catch (IOException e) {
            return new Measure(known.totalBytes, 0);
        }
    }

    ByteLocks locks() {
        return locks;
    }

    boolean isEvicted(int segment) {
        Known last = known;
        return segment <= last.highestId && !last.segments.contains(segment);
    }

    /** Whether any segment may have gone unused since then. Use only moves forward, so "no" is certain. */
    public boolean mayHaveUnusedSince(long millis) {
        return known.oldestUseMillis < millis;
    }

    /**
     * Grants between {@code needed} and {@code wanted} bytes, or returns false.
     *
     * @param unusedSinceMillis a time such that data not used since then is known to be out of use
     * @param keep a segment that must stay
     */
    synchronized boolean reserve(long needed, long wanted, long unusedSinceMillis, int keep, Grant grant)
            throws IOException {
        if (!locks.lock(ACCOUNT_LOCK, LOCK_TIMEOUT)) {
            return false;
        }
        try {
            CacheUsageScan scan = CacheUsageScan.take(cache);
            long ceiling = limitBytes - headroom(scan);
            CacheUsageScan evictable = evictablePart(scan);
            long spared = scan.totalBytes() - evictable.totalBytes();
            warnIfCrowded(spared);
            // Nothing is evicted if even evicting all that may go would not make room.
            long target = spared > ceiling - needed ? Long.MAX_VALUE : ceiling - needed - spared;
            long total = spared
                    + evict(
                            scan,
                            evictable,
                            target,
                            segment -> segment.id() != keep && isOutOfUse(segment, unusedSinceMillis));
            if (ceiling - total < needed) {
                return false;
            }
            grant.use(Math.min(wanted, ceiling - total));
            return true;
        } finally {
            locks.unlock(ACCOUNT_LOCK);
        }
    }

    /**
     * Evicts until the index has room to grow; returns false if nothing more can go and it still has none. What is kept
     * for mounts with larger limits does not count here, so that those mounts cannot drive this one's index into memory.
     */
    public synchronized boolean makeRoomForIndex() throws IOException {
        if (!locks.lock(ACCOUNT_LOCK, LOCK_TIMEOUT)) {
            return true;
        }
        try {
            CacheUsageScan scan = CacheUsageScan.take(cache);
            CacheUsageScan evictable = evictablePart(scan);
            long ceiling = limitBytes - headroom(evictable) / 2;
            long total = evict(scan, evictable, ceiling, segment -> true);
            for (CacheUsageScan.SlotUsage slot : evictable.slots()) {
                if (total > ceiling) {
                    total -= emptyIfIdle(slot.name());
                }
            }
            return total <= ceiling;
        } finally {
            locks.unlock(ACCOUNT_LOCK);
        }
    }

    /** An id that no segment has had. Call it from a {@link Grant}. */
    int newSegmentId() throws IOException {
        int id = Math.max(storedId(), known.highestId) + 1;
        counter.bytes().putInt(0, id);
        lockFile.writeAt(0, counter, 0, Integer.BYTES);
        return id;
    }

    /** Room for the index to grow and compact between two surveys. */
    private long headroom(CacheUsageScan scan) {
        return Math.min(limitBytes / 16, MAX_HEADROOM_BYTES) + scan.indexBytes() / 2;
    }

    private interface Rule {
        boolean allows(CacheUsageScan.SegmentUsage segment) throws IOException;
    }

    /** The whole survey, unless mounts with larger limits are running; then only what belongs to other sources. */
    private CacheUsageScan evictablePart(CacheUsageScan scan) throws IOException {
        Set<CacheKey> all = scan.sources();
        Set<CacheKey> evictable = new HashSet<>();
        for (CacheKey candidate : all) {
            if (!otherMounts.serveWithLargerLimit(candidate) && !isBetweenDaemons(candidate, scan)) {
                evictable.add(candidate);
            }
        }
        return evictable.equals(all) ? scan : scan.only(evictable);
    }

    /** Whether a mount of this source has no daemon at the moment. Its supervisor still holds the lock of its slot. */
    private boolean isBetweenDaemons(CacheKey candidate, CacheUsageScan scan) throws IOException {
        if (otherMounts.serve(candidate)) {
            return false;
        }
        int heldSlots = 0;
        for (CacheUsageScan.SlotUsage slot : scan.slots()) {
            heldSlots += slot.source().equals(candidate) && cache.isHeld(slot.name()) ? 1 : 0;
        }
        int ownSlots = candidate.high() == source.high() ? 1 : 0;
        return heldSlots > ownSlots;
    }

    private synchronized void warnIfCrowded(long sparedBytes) {
        if (sparedBytes > limitBytes / NOTABLE_FRACTION && !warnedOfNeighbours) {
            warnedOfNeighbours = true;
            warnings.warn(
                    "cache_shared",
                    "running mounts with a larger --cache-size keep " + HumanFormat.size(sparedBytes) + " in "
                            + cache.path()
                            + ", so this mount can add " + HumanFormat.size(Math.max(0, limitBytes - sparedBytes))
                            + " and not the " + HumanFormat.size(limitBytes)
                            + " that it asked for. Raise its --cache-size, or give it a --cache-dir of its own.");
        }
    }

    /** Evicts from a part of the survey, oldest first, until that part is down to the target. Returns its new size. */
    private long evict(CacheUsageScan scan, CacheUsageScan part, long targetBytes, Rule rule) throws IOException {
        long partBytes = part.totalBytes();
        Set<CacheUsageScan.SegmentUsage> evicted = new HashSet<>();
        for (CacheUsageScan.SegmentUsage segment : part.segments()) {
            if (partBytes > targetBytes && rule.allows(segment)) {
                cache.data().remove(segment.name());
                partBytes -= segment.bytes();
                evicted.add(segment);
            }
        }
        remember(
                scan.segments().stream()
                        .filter(segment -> !evicted.contains(segment))
                        .toList(),
                scan.totalBytes() - part.totalBytes() + partBytes,
                highestId(scan));
        return partBytes;
    }

    private boolean isOutOfUse(CacheUsageScan.SegmentUsage segment, long unusedSinceMillis) throws IOException {
        long now = System.currentTimeMillis();
        if (segment.usedAtMillis() < unusedSinceMillis) {
            return true;
        }
        if (segment.source().high() == source.high()) {
            // Time before this mount does not count: the job may be about to read it all again.
            return now - Math.max(segment.usedAtMillis(), mountedAtMillis) > OWN_IDLE_MILLIS;
        }
        return now - segment.usedAtMillis() > OTHER_SOURCE_IDLE_MILLIS || !otherMounts.serve(segment.source());
    }

    /** Deletes the index in a slot that no mount holds, and returns the bytes freed. */
    private long emptyIfIdle(Name name) throws IOException {
        try (CacheDirectory.Slot slot = cache.tryClaim(name)) {
            long freed = 0;
            for (Name inside : slot == null ? List.<Name>of() : slot.directory().names()) {
                if (!inside.equals(CacheDirectory.LOCK)) {
                    freed += CacheUsageScan.treeBytes(requireNonNull(slot).directory(), inside);
                    slot.directory().remove(inside);
                }
            }
            return freed;
        }
    }

    private int highestId(CacheUsageScan scan) {
        int highest = known.highestId;
        for (CacheUsageScan.SegmentUsage segment : scan.segments()) {
            highest = Math.max(highest, segment.id());
        }
        return highest;
    }

    private int storedId() throws IOException {
        int stored = lockFile.readAt(0, counter, 0, Integer.BYTES) == Integer.BYTES
                ? counter.bytes().getInt(0)
                : 0;
        return stored < 0 || stored > 900_000_000 ? 0 : stored; // a damaged counter must still give a valid name
    }

    private void remember(List<CacheUsageScan.SegmentUsage> segments, long totalBytes, int highestId) {
        Set<Integer> ids = new HashSet<>();
        segments.forEach(segment -> ids.add(segment.id()));
        known = new Known(
                ids,
                highestId,
                totalBytes,
                segments.isEmpty() ? 0 : segments.get(0).usedAtMillis());
    }

    @Override
    public void close() {
        lockFile.close();
    }
}
