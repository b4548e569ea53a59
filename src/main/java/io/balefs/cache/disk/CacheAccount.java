package io.balefs.cache.disk;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One mount's knowledge of what the cache directory holds. A scan stats every segment, which is cheap for a small cache,
 * so a small cache is scanned every time. For a large cache, the last scan is brought up to date from a running total of
 * the bytes that all mounts have granted and evicted. That total is an i64 at byte 8 of the lock file.
 *
 * <p>Only differences of the total matter, and a scan each minute replaces them. So a crash, a file that someone deletes,
 * or a mount of an earlier release, which does not keep the total, makes the account wrong for a minute at most. The
 * caller holds the quota lock, and lets one thread at a time call.
 *
 * <p>A u32 at byte 4 of the lock file counts the runs of {@link SourceEviction}. A mount that sees the count change scans
 * at once, so that it stops using the deleted segments.
 */
final class CacheAccount implements AutoCloseable {
    /** A cache with more segments than this is large. */
    static final int SMALL_CACHE_SEGMENTS = 256;

    private static final long EVICTIONS_OFFSET = 4;
    private static final long TOTAL_OFFSET = 8;
    private static final long MAX_AGE_NANOS = TimeUnit.MINUTES.toNanos(1);

    /** About fifty times what the stat of a segment takes, so that a full cache spends 2 % of the time on scans. */
    private static final long MIN_AGE_NANOS_PER_SEGMENT = 200_000;

    private final CacheDirectory cache;
    private final Fd lockFile;
    private final Clock clock;
    private final NativeBuffer buffer = NativeBuffer.allocate(Long.BYTES);

    /** Null before the first scan. */
    private @Nullable CacheUsageScan known;

    private long scannedAtNanos;

    /** The running total that {@link #known} includes. */
    private long knownTotal;

    private int seenEvictions;
    private long scans;

    CacheAccount(CacheDirectory cache, Fd lockFile, Clock clock) {
        this.cache = cache;
        this.lockFile = lockFile;
        this.clock = clock;
    }

    /** The directory's present size. In a large cache, the list of segments and their times of use may be a minute old. */
    CacheUsageScan current() throws IOException {
        CacheUsageScan last = known;
        if (last == null || !isLarge(last) || clock.nanos() - scannedAtNanos >= MAX_AGE_NANOS) {
            return scan();
        }
        long total = readTotal();
        CacheUsageScan updated = last.withDataGrowth(total - knownTotal).withCurrentSlots(cache);
        known = updated;
        knownTotal = total;
        return updated;
    }

    /** Scans a large cache again, in case that finds more to evict. Returns null if the last scan is too recent. */
    @Nullable
    CacheUsageScan rescanUnlessRecent() throws IOException {
        CacheUsageScan last = requireNonNull(known);
        return isLarge(last)
                        && clock.nanos() - scannedAtNanos >= last.segments().size() * MIN_AGE_NANOS_PER_SEGMENT
                ? scan()
                : null;
    }

    static boolean isLarge(CacheUsageScan scan) {
        return scan.segments().size() > SMALL_CACHE_SEGMENTS;
    }

    private CacheUsageScan scan() throws IOException {
        CacheUsageScan scan = CacheUsageScan.take(cache);
        known = scan;
        knownTotal = readTotal();
        scannedAtNanos = clock.nanos();
        scans++;
        return scan;
    }

    /** Call this before a file grows, so that a crash can only make the total too high. */
    void noteGranted(long bytes) throws IOException {
        addToTotal(bytes);
    }

    /** Says which segments are left after this mount has deleted some, and how much space that has freed. */
    void noteEvicted(List<CacheUsageScan.SegmentUsage> left, long freedBytes) throws IOException {
        known = requireNonNull(known).withSegments(left);
        noteFreed(freedBytes);
    }

    void noteFreed(long bytes) throws IOException {
        if (bytes > 0) {
            addToTotal(-bytes);
        }
    }

    void announceEviction() throws IOException {
        buffer.bytes().putInt(0, readEvictions() + 1);
        lockFile.writeAt(EVICTIONS_OFFSET, buffer, 0, Integer.BYTES);
    }

    /** This method does not need the quota lock. */
    boolean hasUnseenEviction() throws IOException {
        return readEvictions() != seenEvictions;
    }

    CacheUsageScan scanAfterEviction() throws IOException {
        seenEvictions = readEvictions();
        return scan();
    }

    private int readEvictions() throws IOException {
        return lockFile.readAt(EVICTIONS_OFFSET, buffer, 0, Integer.BYTES) == Integer.BYTES
                ? buffer.bytes().getInt(0)
                : 0;
    }

    private void addToTotal(long bytes) throws IOException {
        buffer.bytes().putLong(0, readTotal() + bytes);
        lockFile.writeAt(TOTAL_OFFSET, buffer, 0, Long.BYTES);
    }

    private long readTotal() throws IOException {
        return lockFile.readAt(TOTAL_OFFSET, buffer, 0, Long.BYTES) == Long.BYTES
                ? buffer.bytes().getLong(0)
                : 0;
    }

    /** How many times the directory has been scanned. */
    long scans() {
        return scans;
    }

    @Override
    public void close() {
        buffer.close();
    }
}
