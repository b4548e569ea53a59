package io.balefs.cache.disk;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.Peers;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;

/**
 * One mount's access to the chunks on local disk. A stored chunk is a <em>record</em>: its data, followed by
 * {@link PieceChecksums} unless it belongs to a pack. {@link Segments} holds the records, {@link ChunkCatalog} finds them,
 * and {@link CacheQuota} grants the space. Any thread may call.
 *
 * <p>A cache that fails is a cache that misses, with one warning, so reading and storing never throw. A closed store
 * misses too, and has no room.
 *
 * <p>A chunk is written before the catalog names it, so a killed process leaves no chunk that looks whole and is not.
 * Nothing is synced. A record that a power cut has torn fails its checksums on the next read, and is fetched again.
 */
public final class DiskChunkStore implements AutoCloseable {
    private static final long RETRY_FULL_NANOS = TimeUnit.SECONDS.toNanos(1);
    private static final long RETRY_FAILED_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final long CLAIM_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(5);

    /** A thread waits for a claim in steps of this length, so that {@link #close} waits for one step at most. */
    private static final Duration CLAIM_STEP = Duration.ofMillis(50);

    private static final ThreadLocal<NativeBuffer> PIECE_BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PieceChecksums.PIECE_BYTES + Blob.SLACK_BYTES));

    private final CacheQuota quota;

    /** Reads every record, and appends those that this node does not own. */
    private final Segments segments;

    private final Space ordinary;
    private final Space owned;
    private final ChunkCatalog catalog;
    private final Peers peers;
    private final Warnings warnings;
    private final EpochDetector epochDetector = new EpochDetector();
    private final Clock clock;
    private final CloseGuard guard = new CloseGuard();
    private final Cache<CacheKey, Long> locations;
    private final AtomicBoolean warned = new AtomicBoolean();
    private final LongAdder storedBytes = new LongAdder();
    private volatile boolean hasRefusedData;

    /** The fewest nodes that the group has had since the last change of ownership; 0 until an owned chunk needs room. */
    private volatile int fewestNodes;

    /** Until this time, no room is made, because the disk has failed. */
    private volatile long failedUntilNanos;

    /** Where one class of records is appended. Owned chunks have segments of their own, so that the others can be evicted first. */
    private static final class Space {
        final Segments segments;

        /** Until this time, {@link #hasRoom} says no without scanning the directory again. */
        volatile long fullUntilNanos;

        Space(Segments segments) {
            this.segments = segments;
        }
    }

    private DiskChunkStore(
            CacheQuota quota,
            Segments segments,
            Segments ownedSegments,
            ChunkCatalog catalog,
            Peers peers,
            MemoryBudget.Share heap,
            Clock clock,
            Warnings warnings) {
        this.quota = quota;
        this.segments = segments;
        ordinary = new Space(segments);
        owned = new Space(ownedSegments);
        this.catalog = catalog;
        this.peers = peers;
        this.clock = clock;
        this.warnings = warnings;
        locations = heap.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.chunkLocations())
                .executor(Runnable::run)
                .build());
    }

    /** The caller must keep {@code cache} open until it has closed the store. {@code peers} says which chunks this node owns. */
    public static DiskChunkStore open(
            CacheDirectory cache,
            CacheKey source,
            OptionalLong limitBytes,
            Peers peers,
            MemoryBudget.Share heap,
            Clock clock,
            Warnings warnings)
            throws IOException {
        CacheQuota quota = CacheQuota.open(cache, source, limitBytes, clock, warnings);
        try {
            return new DiskChunkStore(
                    quota,
                    new Segments(cache, source, quota, false),
                    new Segments(cache, source, quota, true),
                    ChunkCatalog.open(cache, quota),
                    peers,
                    heap,
                    clock,
                    warnings);
        } catch (IOException | RuntimeException e) {
            quota.close();
            throw e;
        }
    }

    private Space spaceFor(Chunk chunk) {
        return peers.ownerOf(chunk) == Peers.Owner.THIS_NODE ? owned : ordinary;
    }

    /**
     * An earlier mount may have been in another group, and a group that has grown by a third has taken a quarter of this
     * node's chunks. A smaller change does not count, because displacing a segment also costs the chunks that are still owned.
     */
    private void followOwnership() throws IOException {
        int nodes = peers.nodes();
        if (3 * nodes >= 4 * fewestNodes) {
            quota.noteOwnershipChange();
            fewestNodes = nodes;
        } else {
            fewestNodes = Math.min(fewestNodes, nodes);
        }
    }

    public long limitBytes() {
        return quota.limitBytes();
    }

    /** A closed store reports nothing in use. */
    public CacheQuota.Usage usage() {
        if (!guard.enter()) {
            return new CacheQuota.Usage(0, 0);
        }
        try {
            return quota.usage();
        } finally {
            guard.leave();
        }
    }

    /** Whether any data may have gone unused since the given time. This makes no system call. */
    public boolean mayHaveUnusedSince(long millis) {
        return quota.mayHaveUnusedSince(millis);
    }

    /** The data that this object has stored. */
    public long storedBytes() {
        return storedBytes.sum();
    }

    /** Reads part of a chunk, and may overwrite the slack after the range. Returns false if the chunk is absent or damaged. */
    boolean read(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        if (!guard.enter()) {
            return false;
        }
        try {
            long location = locate(chunk);
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            if (chunk.blob().kind().isPacked()
                    ? segments.read(location, offset, into, at, length)
                    : readChecked(chunk, location, offset, into, at, length)) {
                return true;
            }
            discard(chunk);
        } catch (IOException e) {
            fail(e);
        } finally {
            guard.leave();
        }
        return false;
    }

    /** Reads whole pieces straight into the buffer. A piece that the range only touches is checked in {@link #PIECE_BUFFER}. */
    private boolean readChecked(Chunk chunk, long location, int offset, NativeBuffer into, int at, int length)
            throws IOException {
        int end = offset + length;
        int wholePiecesEnd = end == chunk.length() ? end : end - end % PieceChecksums.PIECE_BYTES;
        for (int from = offset; from < end; ) {
            int to = wholePiecesEnd;
            int pieceStart = from - from % PieceChecksums.PIECE_BYTES;
            if (from == pieceStart && from < wholePiecesEnd) {
                if (!readPieces(chunk, location, from, to, into, at + from - offset)) {
                    return false;
                }
            } else {
                int pieceEnd = Math.min(chunk.length(), pieceStart + PieceChecksums.PIECE_BYTES);
                to = Math.min(end, pieceEnd);
                if (!readPieces(chunk, location, pieceStart, pieceEnd, PIECE_BUFFER.get(), 0)) {
                    return false;
                }
                PIECE_BUFFER.get().copyTo(from - pieceStart, into, at + from - offset, to - from);
            }
            from = to;
        }
        return true;
    }

    private boolean readPieces(Chunk chunk, long location, int from, int to, NativeBuffer into, int at)
            throws IOException {
        int length = to - from;
        int firstPiece = from / PieceChecksums.PIECE_BYTES;
        int checksumBytes = PieceChecksums.bytesFor(length);
        boolean present = length == chunk.length()
                ? segments.read(location, 0, into, at, length + checksumBytes)
                : segments.read(location, from, into, at, length)
                        && segments.read(
                                location,
                                chunk.length() + firstPiece * PieceChecksums.ENTRY_BYTES,
                                into,
                                at + length,
                                checksumBytes);
        if (present && !PieceChecksums.match(chunk.key(), firstPiece, into, at, length, at + length)) {
            warnDamaged();
            return false;
        }
        return present;
    }

    /** Whether the chunk is here. Asking counts as a use, which delays its eviction. */
    public boolean contains(Chunk chunk) {
        if (!guard.enter()) {
            return false;
        }
        try {
            long location = locate(chunk);
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            if (segments.read(location, PieceChecksums.recordBytes(chunk) - 1, PIECE_BUFFER.get(), 0, 1)) {
                return true;
            }
            discard(chunk);
        } catch (IOException e) {
            fail(e);
        } finally {
            guard.leave();
        }
        return false;
    }

    /** Reads part of a pack's chunk that will not be read again soon. Returns false if the chunk is absent. */
    public boolean readOnce(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        if (!guard.enter()) {
            return false;
        }
        try {
            long location = locate(chunk);
            return location != ChunkCatalog.NOWHERE && segments.readOnce(location, offset, into, at, length);
        } catch (IOException e) {
            fail(e);
            return false;
        } finally {
            guard.leave();
        }
    }

    /** Writes a chunk's pages to the disk, and drops them from memory. */
    public void dropPages(Chunk chunk) {
        if (!guard.enter()) {
            return;
        }
        try {
            long location = locate(chunk);
            if (location != ChunkCatalog.NOWHERE) {
                segments.dropPages(location, PieceChecksums.recordBytes(chunk));
            }
        } catch (IOException e) {
            fail(e);
        } finally {
            guard.leave();
        }
    }

    private long locate(Chunk chunk) throws IOException {
        // Small files are too many to remember, and each is read once an epoch.
        if (chunk.blob().kind() == Blob.Kind.SMALL_FILE) {
            return catalog.find(chunk.key());
        }
        Long cached = locations.getIfPresent(chunk.key());
        if (cached != null) {
            return cached;
        }
        long location = catalog.find(chunk.key());
        if (location != ChunkCatalog.NOWHERE) {
            locations.put(chunk.key(), location);
        }
        return location;
    }

    /** Whether there is room for this much data, up to a chunk, after evicting only what has long been idle. */
    public boolean hasRoom(long bytes) {
        return hasRoom(ordinary, bytes);
    }

    public boolean hasRoom(Chunk chunk) {
        return hasRoom(spaceFor(chunk), chunk.length());
    }

    private boolean hasRoom(Space space, long bytes) {
        long now = clock.nanos();
        return now > space.fullUntilNanos && now > failedUntilNanos && makeRoom(space, bytes, CacheQuota.NO_EVIDENCE);
    }

    /** Notes that a reader had to go to the source for a chunk, and says whether there is room to keep it. */
    public boolean admits(Chunk chunk, int askedBytes) {
        if (hasRoom(chunk)) {
            return true;
        }
        // A segment of small files is in use all the time, but a large file's segment only when its turn comes.
        // If large files are shuffled, only the time of two reads of a chunk is sure to hold a whole epoch.
        int cycleBytes = chunk.length() * (chunk.blob().kind() == Blob.Kind.LARGE_FILE ? 2 : 1);
        long cycleStart = epochDetector.noteRefusedRead(chunk.key(), askedBytes, cycleBytes, clock.epochMillis());
        boolean admitted = quota.mayHaveUnusedSince(cycleStart) && makeRoom(chunk, cycleStart);
        if (!admitted && !hasRefusedData && clock.nanos() > failedUntilNanos) {
            hasRefusedData = true;
        }
        return admitted;
    }

    /** Whether data that a reader needed has been turned away for lack of room. */
    public boolean hasRefusedData() {
        return hasRefusedData;
    }

    /** Makes room for up to a chunk. If need be, this evicts what has not been used since the given time. */
    public boolean makeRoom(long bytes, long unusedSinceMillis) {
        return makeRoom(ordinary, bytes, unusedSinceMillis);
    }

    public boolean makeRoom(Chunk chunk, long unusedSinceMillis) {
        return makeRoom(spaceFor(chunk), chunk.length(), unusedSinceMillis);
    }

    private boolean makeRoom(Space space, long bytes, long unusedSinceMillis) {
        int length = (int) Math.min(bytes, Blob.CHUNK_BYTES) + Blob.SLACK_BYTES;
        if (space.segments.hasReserved(length) && space.fullUntilNanos == 0 && clock.nanos() > failedUntilNanos) {
            return true;
        }
        if (!guard.enter()) {
            return false;
        }
        try {
            if (space == owned) {
                followOwnership();
            }
            boolean room = clock.nanos() > failedUntilNanos && space.segments.makeRoom(length, unusedSinceMillis);
            space.fullUntilNanos = room ? 0 : clock.nanos() + RETRY_FULL_NANOS;
            return room;
        } catch (IOException e) {
            fail(e);
            return false;
        } finally {
            guard.leave();
        }
    }

    /** Stores a chunk from the start of a buffer that has slack after it. Returns false if it was not kept. */
    public boolean store(Chunk chunk, NativeBuffer data) {
        if (!guard.enter()) {
            return false;
        }
        try {
            if (!chunk.blob().kind().isPacked()) {
                PieceChecksums.append(chunk.key(), data, chunk.length());
            }
            long location = spaceFor(chunk).segments.append(data, PieceChecksums.recordBytes(chunk));
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            catalog.add(chunk.key(), location);
            storedBytes.add(chunk.length());
            return true;
        } catch (IOException e) {
            fail(e);
            return false;
        } finally {
            guard.leave();
        }
    }

    /**
     * Takes the lock between mounts that says who is fetching a chunk. Returns false if the lock was not free within
     * five seconds, because its holder may be suspended or stalled. The caller then fetches the chunk all the same.
     */
    boolean claim(Chunk chunk) throws IOException {
        long deadlineNanos = clock.nanos() + CLAIM_TIMEOUT_NANOS;
        while (clock.nanos() < deadlineNanos && guard.enter()) {
            try {
                if (quota.locks().lock(chunk.key().lockPosition(), CLAIM_STEP)) {
                    return true;
                }
            } finally {
                guard.leave();
            }
        }
        return false;
    }

    /** Closing the store releases its claims too, because it closes the lock file. */
    void releaseClaim(Chunk chunk) {
        if (!guard.enter()) {
            return;
        }
        try {
            quota.locks().unlock(chunk.key().lockPosition());
        } catch (IOException e) {
            fail(e);
        } finally {
            guard.leave();
        }
    }

    /** Evicts data until the indexes have room to grow. Returns false if nothing more can go and they still have none. */
    public boolean makeRoomForIndex() {
        if (!guard.enter()) {
            return true;
        }
        try {
            return quota.makeRoomForIndex();
        } catch (IOException e) {
            fail(e);
            return true;
        } finally {
            guard.leave();
        }
    }

    /** Forgets where a chunk lies. Its space comes back when its segment is evicted. */
    public void discard(Chunk chunk) {
        if (!guard.enter()) {
            return;
        }
        try {
            catalog.remove(chunk.key());
        } catch (IOException e) {
            fail(e);
        } finally {
            guard.leave();
        }
        locations.invalidate(chunk.key());
    }

    public void warnDamaged() {
        warnings.warn("cache_damaged", "cached data failed its checksum and is being fetched again");
    }

    /** Closes the segments that are idle or evicted, among them those that {@code balefs cache evict} has just deleted. */
    public void closeUnused() {
        if (!guard.enter()) {
            return;
        }
        try {
            if (quota.noticeEviction()) {
                locations.invalidateAll();
                ordinary.fullUntilNanos = 0;
                owned.fullUntilNanos = 0;
            }
        } catch (IOException e) {
            fail(e);
        } finally {
            segments.closeUnused();
            owned.segments.closeUnused();
            guard.leave();
        }
    }

    private void fail(IOException cause) {
        failedUntilNanos = clock.nanos() + RETRY_FAILED_NANOS;
        if (warned.compareAndSet(false, true)) {
            warnings.warn(
                    "cache_disk",
                    cause instanceof ErrnoException error && error.isAbsent()
                            ? "the cache directory has been deleted, so data is read from the source; mount again to cache it"
                            : "the cache disk is full or failing; reading from the source: " + cause.getMessage());
        }
    }

    @Override
    public void close() {
        if (!guard.close()) {
            return;
        }
        try (segments) {
            owned.segments.close();
        } catch (IOException e) {
            fail(e);
        }
        catalog.close();
        quota.close();
    }
}
