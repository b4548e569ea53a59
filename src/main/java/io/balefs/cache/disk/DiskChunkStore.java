package io.balefs.cache.disk;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.time.Duration;
import java.util.OptionalLong;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;

/**
 * The chunks on local disk. Nothing here throws: a cache that fails is a cache that misses, with one warning.
 *
 * <p>A chunk is written before the catalog names it, so a killed process leaves none that looks whole and is not.
 * Nothing is synced; what a power cut tears fails its checksums on the next read and is fetched again.
 */
public final class DiskChunkStore implements AutoCloseable {
    private static final int CACHED_LOCATIONS = 65_536;
    private static final long RETRY_FULL_NANOS = TimeUnit.SECONDS.toNanos(1);
    private static final long RETRY_FAILED_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final Duration CLAIM_TIMEOUT = Duration.ofSeconds(5);
    private static final ThreadLocal<NativeBuffer> PIECE =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(PieceChecksums.PIECE_BYTES + Blob.SLACK_BYTES));

    private final CacheQuota quota;
    private final Segments segments;
    private final ChunkCatalog catalog;
    private final Warnings warnings;
    private final EpochDetector epochDetector = new EpochDetector();
    private final Cache<CacheKey, Long> locations = Caffeine.newBuilder()
            .maximumSize(CACHED_LOCATIONS)
            .executor(Runnable::run)
            .build();
    private final AtomicBoolean warned = new AtomicBoolean();
    private final LongAdder storedBytes = new LongAdder();

    private volatile long fullUntilNanos;
    private volatile long failedUntilNanos;

    public DiskChunkStore(CacheDirectory cache, CacheKey source, OptionalLong limitBytes, Warnings warnings)
            throws IOException {
        this.warnings = warnings;
        quota = new CacheQuota(cache, source, limitBytes, warnings);
        segments = new Segments(cache, source, quota);
        catalog = new ChunkCatalog(cache, quota);
    }

    public CacheQuota quota() {
        return quota;
    }

    public long storedBytes() {
        return storedBytes.sum();
    }

    /** Reads part of a chunk; returns false if it is not here, or not sound. May use the slack after the range. */
    public boolean read(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        try {
            long location = locate(chunk);
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            if (chunk.blob().kind().checksItself()
                    ? segments.read(location, offset, into, at, length)
                    : readChecked(chunk, location, offset, into, at, length)) {
                return true;
            }
            discard(chunk);
        } catch (IOException e) {
            fail(e);
        }
        return false;
    }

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
                if (!readPieces(chunk, location, pieceStart, pieceEnd, PIECE.get(), 0)) {
                    return false;
                }
                PIECE.get().copyTo(from - pieceStart, into, at + from - offset, to - from);
            }
            from = to;
        }
        return true;
    }

    private boolean readPieces(Chunk chunk, long location, int from, int to, NativeBuffer into, int at)
            throws IOException {
        int length = to - from;
        int firstPiece = from / PieceChecksums.PIECE_BYTES;
        int sumsBytes = PieceChecksums.bytesFor(length);
        boolean present = length == chunk.length()
                ? segments.read(location, 0, into, at, length + sumsBytes)
                : segments.read(location, from, into, at, length)
                        && segments.read(
                                location,
                                chunk.length() + firstPiece * PieceChecksums.BYTES,
                                into,
                                at + length,
                                sumsBytes);
        if (present && !PieceChecksums.match(chunk.key(), firstPiece, into, at, length, at + length)) {
            warnDamaged();
            return false;
        }
        return present;
    }

    /** Whether the chunk is here. Asking counts as using it. */
    public boolean contains(Chunk chunk) {
        try {
            long location = locate(chunk);
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            if (segments.read(location, chunk.storedBytes() - 1, PIECE.get(), 0, 1)) {
                return true;
            }
            discard(chunk);
        } catch (IOException e) {
            fail(e);
        }
        return false;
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

    /** Whether this much, stored now, would probably stay. */
    public boolean hasRoom(long bytes) {
        long now = Clock.SYSTEM.nanos();
        return now > fullUntilNanos && now > failedUntilNanos && makeRoom(bytes, CacheQuota.NO_EVIDENCE);
    }

    /** Notes that a reader had to go to the source for a chunk, and says whether there is room to keep it. */
    public boolean admits(Chunk chunk, int askedBytes) {
        if (hasRoom(chunk.length())) {
            return true;
        }
        // A segment of small files is in use all the time, but a large file's only when its turn comes. If the order
        // of those is shuffled, only two cycles are sure to hold a whole epoch.
        int cycleBytes = chunk.length() * (chunk.blob().kind() == Blob.Kind.LARGE_FILE ? 2 : 1);
        long cycleStart = epochDetector.note(chunk.key(), askedBytes, cycleBytes, System.currentTimeMillis());
        return quota.mayHaveUnusedSince(cycleStart) && makeRoom(chunk.length(), cycleStart);
    }

    /** Makes room for up to a chunk, evicting if need be what has not been used since the given time. */
    public boolean makeRoom(long bytes, long unusedSinceMillis) {
        int length = (int) Math.min(bytes, Blob.CHUNK_BYTES) + Blob.SLACK_BYTES;
        try {
            boolean room = Clock.SYSTEM.nanos() > failedUntilNanos && segments.makeRoom(length, unusedSinceMillis);
            fullUntilNanos = room ? 0 : Clock.SYSTEM.nanos() + RETRY_FULL_NANOS;
            return room;
        } catch (IOException e) {
            fail(e);
            return false;
        }
    }

    /** Stores a chunk from the start of a buffer that has slack after it. Returns false if it was not kept. */
    public boolean store(Chunk chunk, NativeBuffer data) {
        try {
            if (!chunk.blob().kind().checksItself()) {
                PieceChecksums.append(chunk.key(), data, chunk.length());
            }
            long location = segments.append(data, chunk.storedBytes());
            if (location == ChunkCatalog.NOWHERE) {
                return false;
            }
            catalog.add(chunk.key(), location);
            storedBytes.add(chunk.length());
            return true;
        } catch (IOException e) {
            fail(e);
            return false;
        }
    }

    /** Runs the fetch of a chunk, unless another mount completes the same one first. Returns whether it ran. */
    public boolean fetchOnce(Chunk chunk, IoSupplier<?> fetch) throws IOException {
        long position = chunk.key().lockPosition();
        boolean locked = quota.locks().lock(position, CLAIM_TIMEOUT);
        try {
            if (contains(chunk)) {
                return false;
            }
            fetch.run();
            return true;
        } finally {
            if (locked) {
                quota.locks().unlock(position);
            }
        }
    }

    public void discard(Chunk chunk) {
        try {
            catalog.remove(chunk.key());
        } catch (IOException e) {
            fail(e);
        }
        locations.invalidate(chunk.key());
    }

    public void warnDamaged() {
        warnings.warn("cache_damaged", "cached data failed its checksum and is being fetched again");
    }

    public void closeUnused() {
        segments.closeUnused();
    }

    public void fail(IOException cause) {
        failedUntilNanos = Clock.SYSTEM.nanos() + RETRY_FAILED_NANOS;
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
        try {
            segments.close();
        } catch (IOException e) {
            fail(e);
        }
        catalog.close();
        quota.close();
    }
}
