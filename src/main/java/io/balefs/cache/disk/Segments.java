package io.balefs.cache.disk;

import static io.balefs.cache.disk.ChunkCatalog.NO_SEGMENT;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.FdCache;
import io.balefs.util.Tuning;
import java.io.IOException;

/**
 * The files that hold one source's cached records. A mount reads any segment, but appends only to one that it created,
 * its <em>tail</em>, so two mounts never write to one file. Bytes once written are not changed, and a segment is evicted
 * whole. The tail grows in steps that {@link CacheQuota} grants, and is cut back to its used length when it is sealed.
 *
 * <p>Any thread may call. The monitor is held to choose where a record goes, but not to read or write the record.
 */
final class Segments implements AutoCloseable {
    private static final long MIN_BYTES = 4 << 20;
    private static final long MAX_BYTES = 256 << 20;
    private static final long MAX_GROWTH_BYTES = 64 << 20;
    private static final int SEGMENTS_IN_A_FULL_CACHE = 32;
    private static final int ALIGN_ABOVE_BYTES = 256 << 10;

    private final Fd directory;
    private final CacheKey source;
    private final CacheQuota quota;
    private final boolean owned;
    private final long segmentBytes;
    private final FdCache<Integer, Segment> openSegments = new FdCache<>(Tuning.CURRENT.openDataFiles());

    @GuardedBy("this")
    private int tail = NO_SEGMENT;

    /** Where the last record of the tail ends. */
    @GuardedBy("this")
    private long usedBytes;

    /** The length of the tail's file. */
    @GuardedBy("this")
    private long reservedBytes;

    /** The tail's id and its unused bytes, as one {@link ChunkCatalog#location}, for threads that do not hold the monitor. */
    private volatile long spare = ChunkCatalog.NOWHERE;

    private static final class Segment implements FdCache.OpenFile {
        final Fd fd;
        volatile long markedAtMillis;

        Segment(Fd fd) {
            this.fd = fd;
        }

        /** The kernel sets the modification time, so this method reads the real clock. */
        void markUsed(long resolutionMillis) throws IOException {
            long now = System.currentTimeMillis();
            if (Math.abs(now - markedAtMillis) >= resolutionMillis) {
                markedAtMillis = now;
                fd.touch();
            }
        }

        @Override
        public void close() {
            fd.close();
        }
    }

    /** {@code owned} says whether the tail is for chunks that this node owns for a group. */
    Segments(CacheDirectory cache, CacheKey source, CacheQuota quota, boolean owned) {
        this.owned = owned;
        this.directory = cache.data();
        this.source = source;
        this.quota = quota;
        // A segment's last record can take it a little past this size, which the limit on file size must allow for.
        long maxBytes = Math.min(MAX_BYTES, Host.fileSizeLimitBytes() - MIN_BYTES);
        this.segmentBytes = Math.max(MIN_BYTES, Math.min(maxBytes, quota.limitBytes() / SEGMENTS_IN_A_FULL_CACHE));
    }

    /** Reads a range of the record at a location. Returns false if the segment is gone or too short. */
    boolean read(long location, int offset, NativeBuffer into, int at, int length) throws IOException {
        try (FdCache.Lease<Segment> lease = lease(ChunkCatalog.segmentOf(location))) {
            lease.file().markUsed(quota.useResolutionMillis());
            return lease.file().fd.readAt(ChunkCatalog.offsetOf(location) + offset, into, at, length) == length;
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return false;
            }
            throw e;
        }
    }

    /**
     * As {@link #read}, for a long range that will not be read again soon. If the range is not in memory, it is read with
     * O_DIRECT, which spares the copy and leaves no pages behind. The buffer needs a page to spare.
     */
    boolean readOnce(long location, int offset, NativeBuffer into, int at, int length) throws IOException {
        int id = ChunkCatalog.segmentOf(location);
        long position = ChunkCatalog.offsetOf(location) + offset;
        try (FdCache.Lease<Segment> lease = lease(id)) {
            if ((position | at) % NativeBuffer.PAGE_BYTES == 0
                    && lease.file().fd.isOnlyOnDisk(position + length / 2)) {
                lease.file().markUsed(quota.useResolutionMillis());
                try (Fd direct = directory.open(
                        CacheUsageScan.segmentName(source, id), Fd.O_RDONLY | Fd.O_NOFOLLOW | Fd.O_DIRECT, 0)) {
                    return direct.readAt(position, into, at, NativeBuffer.roundUpToPage(length)) >= length;
                }
            }
        } catch (ErrnoException e) {
            // The filesystem may refuse O_DIRECT. The ordinary read meets any other error again.
        }
        return read(location, offset, into, at, length);
    }

    /** Drops the pages of the record at a location from memory. A segment that is gone has none. */
    void dropPages(long location, int length) throws IOException {
        try (FdCache.Lease<Segment> lease = lease(ChunkCatalog.segmentOf(location))) {
            lease.file().fd.writeAndDropPages(ChunkCatalog.offsetOf(location), length);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOENT)) {
                throw e;
            }
        }
    }

    /** Writes a record and returns its location, or {@link ChunkCatalog#NOWHERE} if there is no room. */
    long append(NativeBuffer from, int length) throws IOException {
        long location = allocate(length);
        if (location != ChunkCatalog.NOWHERE) {
            try (FdCache.Lease<Segment> lease = lease(ChunkCatalog.segmentOf(location))) {
                lease.file().fd.writeAt(ChunkCatalog.offsetOf(location), from, 0, length);
            } catch (ErrnoException e) {
                sealIfTail(ChunkCatalog.segmentOf(location));
                if (e.is(Errno.ENOENT)) {
                    return ChunkCatalog.NOWHERE;
                }
                throw e;
            }
        }
        return location;
    }

    private synchronized long allocate(int length) throws IOException {
        if (!makeRoom(length, CacheQuota.NO_EVIDENCE)) {
            return ChunkCatalog.NOWHERE;
        }
        int start = startOf(length);
        usedBytes = (long) start + length;
        publishSpare();
        return ChunkCatalog.location(tail, start);
    }

    /** Large records start on a page boundary. Small records are packed tightly. */
    @GuardedBy("this")
    private int startOf(int length) {
        return length > ALIGN_ABOVE_BYTES ? NativeBuffer.roundUpToPage((int) usedBytes) : (int) usedBytes;
    }

    @GuardedBy("this")
    private void publishSpare() {
        spare = ChunkCatalog.location(tail, (int) Math.max(0, reservedBytes - usedBytes - NativeBuffer.PAGE_BYTES));
    }

    /** Whether space for a record of this length is reserved already. Every miss asks this, so it takes no lock. */
    boolean hasReserved(int length) {
        long seen = spare;
        return ChunkCatalog.offsetOf(seen) >= length && !quota.isEvicted(ChunkCatalog.segmentOf(seen));
    }

    /** Reserves space for a record of this length, evicting what is out of use. Returns false if there is no room. */
    synchronized boolean makeRoom(int length, long unusedSinceMillis) throws IOException {
        long end = (long) startOf(length) + length;
        if (tail != NO_SEGMENT && end <= reservedBytes && !quota.isEvicted(tail)) {
            return true;
        }
        if (tail != NO_SEGMENT && (end > segmentBytes + MIN_BYTES / 16 || !tailExists())) {
            seal();
            end = length;
        }
        long needed = end - reservedBytes;
        long step =
                Math.min(Math.max(MIN_BYTES, Math.min(reservedBytes, MAX_GROWTH_BYTES)), segmentBytes - reservedBytes);
        try {
            long wanted = Math.max(needed, step);
            return owned
                    ? quota.reserveForOwned(needed, wanted, unusedSinceMillis, tail, this::grow)
                    : quota.reserve(needed, wanted, unusedSinceMillis, tail, this::grow);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOENT) || tail == NO_SEGMENT) {
                throw e;
            }
            seal(); // The tail was evicted while this thread waited for the quota lock.
            return makeRoom(length, unusedSinceMillis);
        }
    }

    private synchronized void grow(long bytes) throws IOException {
        if (tail == NO_SEGMENT) {
            int id = quota.newSegmentId();
            directory
                    .open(
                            CacheUsageScan.segmentName(source, id),
                            Fd.O_RDWR | Fd.O_CREAT | Fd.O_EXCL,
                            owned ? CacheUsageScan.OWNED_MODE : 0600)
                    .close();
            tail = id;
        }
        // The file's length is the reservation that other mounts see.
        resizeTail(reservedBytes + bytes);
    }

    @GuardedBy("this")
    private void resizeTail(long bytes) throws IOException {
        try (FdCache.Lease<Segment> lease = lease(tail)) {
            lease.file().fd.truncate(bytes);
            reservedBytes = bytes;
            publishSpare();
        }
    }

    @GuardedBy("this")
    private boolean tailExists() {
        try {
            return directory
                    .stat(CacheUsageScan.segmentName(source, tail), Fd.NOFOLLOW, 0)
                    .isRegular();
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** After a failed write, later records go to a new segment. */
    private synchronized void sealIfTail(int segment) throws IOException {
        if (tail == segment) {
            seal();
        }
    }

    /** Stops appending to the tail, and gives back the reserved space that it did not use. */
    @GuardedBy("this")
    private void seal() throws IOException {
        try {
            if (tail != NO_SEGMENT && reservedBytes > usedBytes && tailExists()) {
                resizeTail(usedBytes);
            }
        } catch (ErrnoException e) {
            if (!e.is(Errno.ENOENT)) { // The tail can be evicted at any moment.
                throw e;
            }
        } finally {
            tail = NO_SEGMENT;
            usedBytes = 0;
            reservedBytes = 0;
            publishSpare();
        }
    }

    private FdCache.Lease<Segment> lease(int id) throws IOException {
        FdCache.Lease<Segment> lease = openSegments.find(id);
        if (lease != null) {
            return lease;
        }
        Fd fd = directory.open(CacheUsageScan.segmentName(source, id), Fd.O_RDWR | Fd.O_NOFOLLOW, 0);
        lease = openSegments.add(id, new Segment(fd));
        try {
            fd.adviseRandom();
        } catch (ErrnoException e) {
            lease.close();
            throw e;
        }
        return lease;
    }

    /** Closes idle and evicted segments, because a deleted file keeps its space for as long as it is open. */
    void closeUnused() {
        openSegments.dropIf(quota::isEvicted);
        openSegments.closeIdle();
    }

    @Override
    public synchronized void close() throws IOException {
        try {
            seal();
        } finally {
            openSegments.close();
        }
    }
}
