package io.balefs.cache.disk;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.time.Duration;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * Keeps the cache directory within one mount's size limit, together with the other mounts that use the directory. Each
 * mount has its own instance and its own limit, and a limit applies to the whole directory.
 *
 * <p><b>Terms.</b> A <em>segment</em> is a file of cached data and the unit of eviction. Its modification time is its
 * last use. A <em>slot</em> is the directory of one mount's metadata index. A <em>scan</em> ({@link CacheUsageScan})
 * stats all of those files. <em>Headroom</em> is the part of the limit that data leaves free, so that the indexes can
 * grow and compact between two scans.
 *
 * <p><b>Counting and granting.</b> File lengths are the account. {@link #reserve} takes the quota lock, asks the {@link
 * CacheAccount} for the directory's size, evicts, and lets its caller lengthen a file before it unlocks. That length is
 * the reservation, which every later scan by any process counts. A large cache is not scanned for each grant, so each
 * segment is examined once more just before it is evicted.
 *
 * <p><b>Eviction.</b> Segments go in the order of their last use. Shuffled epochs use all data equally, so evicting data
 * in use to admit other data would only thrash. To admit data, a segment must therefore be <em>out of use</em>:
 *
 * <ul>
 *   <li>it has not been used since a time that the caller gives, such as the start of an epoch ({@link EpochDetector});
 *   <li>or it belongs to another source, and has been idle for an hour or has no running mount;
 *   <li>or it belongs to this source, and has been idle for a day of this mount's life.
 * </ul>
 *
 * In a group of nodes, the chunks that this node owns also displace the source's other data ({@link #reserveForOwned}).
 * An index matters more than data, so {@link #makeRoomForIndex} evicts segments in use too, and then empties the slots
 * that no mount holds.
 *
 * <p><b>Invariants.</b> A grant never takes the directory past the limit less the headroom. A source is
 * <em>protected</em> while another mount serves it with a larger limit ({@link OtherMounts}), or while its mount is
 * between two daemons. Nothing of a protected source is evicted. Its files still count against this mount's grants, so
 * this mount may get no space. Segment ids only grow, so a catalog entry for an evicted segment never comes to name
 * other bytes. A reader that has an evicted segment open can go on reading it.
 *
 * <p><b>Locks.</b> The quota lock is byte 0 of the lock file, whose first four bytes also hold the last segment id. The
 * kernel releases that lock when its holder dies. A holder may be suspended, so a mount waits two seconds and then does
 * without. The lock belongs to the open file and does not exclude this mount's other threads; this object's monitor does.
 * {@link #isEvicted} is on the path of a cache hit, so it takes no lock and consults the last scan.
 */
public final class CacheQuota implements AutoCloseable {
    /** A value of {@code unusedSinceMillis} before every use, with which only the rules about idle segments apply. */
    public static final long NO_EVIDENCE = 0;

    /** The {@link #useResolutionMillis} of a small cache. */
    static final long USE_RESOLUTION_MILLIS = 400;

    static final long QUOTA_LOCK = 0;

    private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(2);
    private static final long OTHER_SOURCE_IDLE_MILLIS = TimeUnit.HOURS.toMillis(1);
    private static final long OWN_IDLE_MILLIS = TimeUnit.DAYS.toMillis(1);
    private static final long MAX_HEADROOM_BYTES = 256 << 20;

    /** Losing more than one part in this many of the limit to other mounts is worth a warning. */
    private static final int CROWDED_DIVISOR = 10;

    private final CacheDirectory cache;
    private final CacheKey source;
    private final Fd lockFile;
    private final ByteLocks locks;
    private final OtherMounts otherMounts;
    private final Warnings warnings;
    private final long limitBytes;
    private final long mountedAtMillis;
    private final Clock clock;

    @GuardedBy("this")
    private final CacheAccount account;

    /** The list that {@link #lastScan} was made from. */
    @GuardedBy("this")
    private List<CacheUsageScan.SegmentUsage> rememberedSegments = List.of();

    @GuardedBy("this")
    private final NativeBuffer idBuffer = NativeBuffer.allocate(Integer.BYTES);

    private volatile int lastIdOfEarlierOwnership;
    private volatile LastScan lastScan = new LastScan(Map.of(), 0, 0, 0);

    @GuardedBy("this")
    private boolean warnedOfOtherMounts;

    /** The last scan, less what this mount evicted from it. Segments above {@code highestId} are newer than the scan. */
    private record LastScan(
            Map<Integer, CacheKey> sourceBySegment, int highestId, long totalBytes, long oldestUseMillis) {}

    /** Grows a file by the bytes granted, while no other mount can count or grant. */
    interface Grant {
        void use(long bytes) throws IOException;
    }

    private CacheQuota(
            CacheDirectory cache,
            CacheKey source,
            Fd lockFile,
            OtherMounts otherMounts,
            long limitBytes,
            Clock clock,
            Warnings warnings) {
        this.cache = cache;
        this.source = source;
        this.lockFile = lockFile;
        this.otherMounts = otherMounts;
        this.limitBytes = limitBytes;
        this.clock = clock;
        this.warnings = warnings;
        locks = new ByteLocks(lockFile);
        account = new CacheAccount(cache, lockFile, clock);
        mountedAtMillis = clock.epochMillis();
    }

    /** If no limit is given, the limit is half of what the cache directory could grow to on its disk. */
    static CacheQuota open(CacheDirectory cache, CacheKey source, OptionalLong limit, Clock clock, Warnings warnings)
            throws IOException {
        Fd lockFile = cache.openLockFile();
        try {
            CacheUsageScan scan = CacheUsageScan.take(cache);
            long limitBytes = limit.isPresent()
                    ? limit.getAsLong()
                    : (lockFile.statFs().availableBytes() + scan.totalBytes()) / 2;
            OtherMounts otherMounts = OtherMounts.announce(lockFile, source, limitBytes);
            CacheQuota quota = new CacheQuota(cache, source, lockFile, otherMounts, limitBytes, clock, warnings);
            quota.remember(quota.highestId(scan.segments()), scan.segments(), scan.totalBytes());
            quota.warnIfCrowded(scan.totalBytes() - quota.evictablePart(scan).totalBytes());
            return quota;
        } catch (IOException | RuntimeException e) {
            lockFile.close();
            throw e;
        }
    }

    long limitBytes() {
        return limitBytes;
    }

    /** The size of the directory, and of this source's data in it. */
    public record Usage(long totalBytes, long sourceBytes) {}

    /** If the directory cannot be examined, the total of the last scan is returned. */
    Usage usage() {
        try {
            CacheUsageScan scan = lastScan.sourceBySegment.size() > CacheAccount.SMALL_CACHE_SEGMENTS
                    ? currentUnderLock()
                    : CacheUsageScan.take(cache);
            return new Usage(
                    scan.totalBytes(),
                    scan.segments().stream()
                            .filter(segment -> segment.source().high() == source.high())
                            .mapToLong(CacheUsageScan.SegmentUsage::writtenBytes)
                            .sum());
        } catch (IOException e) {
            return new Usage(lastScan.totalBytes, 0);
        }
    }

    private synchronized CacheUsageScan currentUnderLock() throws IOException {
        if (!locks.lock(QUOTA_LOCK, LOCK_TIMEOUT)) {
            return CacheUsageScan.take(cache);
        }
        try {
            return account.current();
        } finally {
            locks.unlock(QUOTA_LOCK);
        }
    }

    /** How many times granting and evicting have scanned the directory. */
    synchronized long scans() {
        return account.scans();
    }

    /**
     * How closely a segment's modification time follows its use. Each step costs a system call, so the steps grow with the
     * number of segments.
     */
    long useResolutionMillis() {
        return USE_RESOLUTION_MILLIS * Math.max(1, lastScan.sourceBySegment.size() / CacheAccount.SMALL_CACHE_SEGMENTS);
    }

    /** The lock file, on which chunks are also claimed. */
    ByteLocks locks() {
        return locks;
    }

    /** Whether the last scan found the segment gone. An eviction by another mount shows only after the next scan. */
    boolean isEvicted(int segment) {
        LastScan last = lastScan;
        return segment <= last.highestId && !last.sourceBySegment.containsKey(segment);
    }

    /** Whether the last scan found that a segment belongs to another source than this mount's. */
    boolean isForeign(int segment) {
        CacheKey owner = lastScan.sourceBySegment.get(segment);
        return owner != null && owner.high() != source.high();
    }

    /**
     * Scans the directory if a {@link SourceEviction} has run since the last call, and returns whether one has. Otherwise
     * this costs one small read.
     */
    synchronized boolean noticeEviction() throws IOException {
        if (!account.hasUnseenEviction() || !locks.lock(QUOTA_LOCK, LOCK_TIMEOUT)) {
            return false;
        }
        try {
            CacheUsageScan scan = account.scanAfterEviction();
            // The newest segments may be gone without any scan having seen them.
            remember(Math.max(storedId(), highestId(scan.segments())), scan.segments(), scan.totalBytes());
            return true;
        } finally {
            locks.unlock(QUOTA_LOCK);
        }
    }

    /** Whether any segment may have gone unused since the given time. A time of last use only grows, so "no" is certain. */
    boolean mayHaveUnusedSince(long millis) {
        return lastScan.oldestUseMillis < millis;
    }

    /**
     * Grants between {@code needed} and {@code wanted} bytes, or returns false.
     *
     * @param unusedSinceMillis a time such that data not used since then is known to be out of use
     * @param keptSegment a segment that must stay, or {@link ChunkCatalog#NO_SEGMENT}
     */
    boolean reserve(long needed, long wanted, long unusedSinceMillis, int keptSegment, Grant grant) throws IOException {
        return reserve(
                needed,
                wanted,
                segment -> segment.id() != keptSegment && isOutOfUse(segment, unusedSinceMillis),
                grant);
    }

    /**
     * As the other {@code reserve}, for chunks that this node owns. This source's other data gives way to them. If that is not
     * enough, so do the owned segments from before {@link #noteOwnershipChange}, whose chunks may be other nodes' by now.
     */
    boolean reserveForOwned(long needed, long wanted, long unusedSinceMillis, int keptSegment, Grant grant)
            throws IOException {
        return reserve(needed, wanted, ruleForOwned(unusedSinceMillis, keptSegment, 0), grant)
                || reserve(
                        needed, wanted, ruleForOwned(unusedSinceMillis, keptSegment, lastIdOfEarlierOwnership), grant);
    }

    private EvictionRule ruleForOwned(long unusedSinceMillis, int keptSegment, int lastDisplacedId) {
        return segment -> segment.id() != keptSegment
                && ((segment.source().high() == source.high() && (!segment.owned() || segment.id() <= lastDisplacedId))
                        || isOutOfUse(segment, unusedSinceMillis));
    }

    /** Says that this node now owns other chunks than when the existing segments were written. */
    synchronized void noteOwnershipChange() throws IOException {
        lastIdOfEarlierOwnership = Math.max(storedId(), lastScan.highestId);
    }

    private synchronized boolean reserve(long needed, long wanted, EvictionRule rule, Grant grant) throws IOException {
        if (!locks.lock(QUOTA_LOCK, LOCK_TIMEOUT)) {
            return false;
        }
        try {
            long room = makeRoom(account.current(), needed, rule);
            CacheUsageScan rescan = room < needed ? account.rescanUnlessRecent() : null;
            if (rescan != null) {
                room = makeRoom(rescan, needed, rule);
            }
            if (room < needed) {
                return false;
            }
            long granted = Math.min(wanted, room);
            account.noteGranted(granted);
            grant.use(granted);
            return true;
        } finally {
            locks.unlock(QUOTA_LOCK);
        }
    }

    /** Evicts what it takes to free the needed bytes, if that much is out of use. Returns how much may be granted. */
    @GuardedBy("this")
    private long makeRoom(CacheUsageScan scan, long needed, EvictionRule rule) throws IOException {
        long ceiling = limitBytes - headroom(scan);
        if (ceiling - scan.totalBytes() >= needed && isRemembered(scan)) {
            return ceiling - scan.totalBytes();
        }
        CacheUsageScan evictable = evictablePart(scan);
        long protectedBytes = scan.totalBytes() - evictable.totalBytes();
        warnIfCrowded(protectedBytes);
        // Nothing is evicted if even evicting all that may go would not make room.
        long target = protectedBytes > ceiling - needed ? Long.MAX_VALUE : ceiling - needed - protectedBytes;
        return ceiling - protectedBytes - evict(scan, evictable, target, rule);
    }

    /** Whether a scan has the very segments that were last looked through, so that there is nothing new to learn from it. */
    @GuardedBy("this")
    @SuppressWarnings("ReferenceEquality") // comparing the contents would take the time that this check saves
    private boolean isRemembered(CacheUsageScan scan) {
        return CacheAccount.isLarge(scan) && scan.segments() == rememberedSegments;
    }

    /**
     * Evicts until the indexes have room to grow. Returns false if nothing more can go and they still have none. The
     * files of protected sources do not count here, so that other mounts cannot drive this mount's index into memory.
     */
    synchronized boolean makeRoomForIndex() throws IOException {
        if (!locks.lock(QUOTA_LOCK, LOCK_TIMEOUT)) {
            return true;
        }
        try {
            CacheUsageScan scan = account.current();
            if (scan.totalBytes() <= limitBytes - headroom(scan) / 2 && isRemembered(scan)) {
                return true;
            }
            CacheUsageScan evictable = evictablePart(scan);
            long ceiling = limitBytes - headroom(evictable) / 2;
            long total = evict(scan, evictable, ceiling, segment -> true);
            for (CacheUsageScan.SlotUsage slot : evictable.slots()) {
                if (total > ceiling && cache.emptyIfIdle(slot.name())) {
                    total -= slot.bytes() - CacheUsageScan.treeBytes(cache.indexes(), slot.name());
                }
            }
            return total <= ceiling;
        } finally {
            locks.unlock(QUOTA_LOCK);
        }
    }

    /** An id that no segment has had. Only a {@link Grant} may call this method, because it needs the quota lock. */
    synchronized int newSegmentId() throws IOException {
        int id = Math.max(storedId(), lastScan.highestId) + 1;
        idBuffer.bytes().putInt(0, id);
        lockFile.writeAt(0, idBuffer, 0, Integer.BYTES);
        return id;
    }

    /** Room for the index to grow and compact between two scans. */
    private long headroom(CacheUsageScan scan) {
        return Math.min(limitBytes / 16, MAX_HEADROOM_BYTES) + scan.indexBytes() / 2;
    }

    private interface EvictionRule {
        boolean allows(CacheUsageScan.SegmentUsage segment) throws IOException;
    }

    /** The scan without the protected sources. */
    private CacheUsageScan evictablePart(CacheUsageScan scan) throws IOException {
        Set<CacheKey> all = scan.sources();
        Set<CacheKey> evictable = new HashSet<>();
        for (CacheKey candidate : all) {
            if (!otherMounts.anyServesWithLargerLimit(candidate) && !isBetweenDaemons(candidate, scan)) {
                evictable.add(candidate);
            }
        }
        return evictable.equals(all) ? scan : scan.only(evictable);
    }

    /** Whether a mount of this source has no daemon at the moment. Its supervisor still holds the lock of its slot. */
    private boolean isBetweenDaemons(CacheKey candidate, CacheUsageScan scan) throws IOException {
        if (otherMounts.anyServes(candidate)) {
            return false;
        }
        int heldSlots = 0;
        for (CacheUsageScan.SlotUsage slot : scan.slots()) {
            heldSlots += slot.source().equals(candidate) && cache.isHeld(slot.name()) ? 1 : 0;
        }
        int ownSlots = candidate.high() == source.high() ? 1 : 0;
        return heldSlots > ownSlots;
    }

    private synchronized void warnIfCrowded(long protectedBytes) {
        if (protectedBytes > limitBytes / CROWDED_DIVISOR && !warnedOfOtherMounts) {
            warnedOfOtherMounts = true;
            warnings.warn(
                    "cache_shared",
                    "running mounts with a larger --cache-size keep " + HumanFormat.size(protectedBytes) + " in "
                            + cache.path()
                            + ", so this mount can add " + HumanFormat.size(Math.max(0, limitBytes - protectedBytes))
                            + " and not the " + HumanFormat.size(limitBytes)
                            + " that it asked for. Raise its --cache-size, or give it a --cache-dir of its own.");
        }
    }

    /** Evicts from a part of the scan, oldest first, until that part is down to the target. Returns its new size. */
    @GuardedBy("this")
    private long evict(CacheUsageScan scan, CacheUsageScan part, long targetBytes, EvictionRule rule)
            throws IOException {
        long freedBytes = 0;
        Set<Integer> gone = new HashSet<>();
        Map<Integer, CacheUsageScan.SegmentUsage> usedSince = new HashMap<>();
        for (CacheUsageScan.SegmentUsage listed : part.segments()) {
            if (part.totalBytes() - freedBytes <= targetBytes || !rule.allows(listed)) {
                continue;
            }
            CacheUsageScan.SegmentUsage segment = CacheUsageScan.current(cache, listed);
            if (segment == null) {
                gone.add(listed.id());
            } else if (rule.allows(segment)) {
                cache.data().remove(segment.name());
                freedBytes += segment.bytes();
                gone.add(segment.id());
            } else {
                usedSince.put(segment.id(), segment);
            }
        }
        List<CacheUsageScan.SegmentUsage> left = scan.segments().stream()
                .filter(segment -> !gone.contains(segment.id()))
                .map(segment -> usedSince.getOrDefault(segment.id(), segment))
                .sorted(Comparator.comparingLong(CacheUsageScan.SegmentUsage::usedAtMillis))
                .toList();
        account.noteEvicted(left, freedBytes);
        remember(highestId(scan.segments()), left, scan.totalBytes() - freedBytes);
        return part.totalBytes() - freedBytes;
    }

    private boolean isOutOfUse(CacheUsageScan.SegmentUsage segment, long unusedSinceMillis) throws IOException {
        long now = clock.epochMillis();
        if (segment.usedAtMillis() + useResolutionMillis() - USE_RESOLUTION_MILLIS < unusedSinceMillis) {
            return true;
        }
        if (segment.source().high() == source.high()) {
            // Time before this mount does not count: the job may be about to read it all again.
            return now - Math.max(segment.usedAtMillis(), mountedAtMillis) > OWN_IDLE_MILLIS;
        }
        return now - segment.usedAtMillis() > OTHER_SOURCE_IDLE_MILLIS || !otherMounts.anyServes(segment.source());
    }

    private int highestId(List<CacheUsageScan.SegmentUsage> segments) {
        int highest = lastScan.highestId;
        for (CacheUsageScan.SegmentUsage segment : segments) {
            highest = Math.max(highest, segment.id());
        }
        return highest;
    }

    @GuardedBy("this")
    private int storedId() throws IOException {
        int stored = lockFile.readAt(0, idBuffer, 0, Integer.BYTES) == Integer.BYTES
                ? idBuffer.bytes().getInt(0)
                : 0;
        return stored < 0 || stored > 900_000_000 ? 0 : stored; // A segment's name has room for nine digits.
    }

    private synchronized void remember(int highestId, List<CacheUsageScan.SegmentUsage> segments, long totalBytes) {
        rememberedSegments = segments;
        Map<Integer, CacheKey> sourceBySegment = new HashMap<>();
        segments.forEach(segment -> sourceBySegment.put(segment.id(), segment.source()));
        lastScan = new LastScan(
                sourceBySegment,
                highestId,
                totalBytes,
                segments.isEmpty() ? 0 : segments.get(0).usedAtMillis());
    }

    @Override
    public synchronized void close() {
        account.close();
        idBuffer.close();
        lockFile.close();
    }
}
