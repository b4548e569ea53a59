package io.balefs.cache;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.Blob.Kind;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CacheQuota;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.PrefetchBudget;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.cache.prefetch.Readahead;
import io.balefs.cache.prefetch.ShardPrefetcher;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.OptionalLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * The node-local data cache of one mount. A read is served at once, from here or by range from the source, and earns
 * credit for fetching whole chunks. So the source sends at most 64 MiB plus 20 times what readers asked for.
 *
 * <p>Every buffer handed in needs {@link Blob#SLACK_BYTES} after the range.
 */
public final class DataCache implements AutoCloseable {
    // Both figures leave room within the bound for the range reads themselves and for the pack index.
    private static final long INITIAL_CREDIT_BYTES = 48 << 20;
    private static final int CREDIT_PER_BYTE = 18;
    private static final int CREDIT_PER_INDEX_BYTE = 3;
    private static final long MAX_CREDIT_BYTES = 16L << 30;
    private static final int TAR_OVERHEAD_BYTES = 768;

    private final @Nullable DiskChunkStore diskStore;
    private final @Nullable ShardPrefetcher shardPrefetcher;
    private final Readahead readahead;
    private final boolean limitIsGiven;
    private final PrefetchBudget budget = new PrefetchBudget(INITIAL_CREDIT_BYTES, MAX_CREDIT_BYTES);
    private final LongAdder localReads = new LongAdder();
    private final LongAdder sourceReads = new LongAdder();
    private final LongAdder shardReads = new LongAdder();

    /** What a stage has done, and how full its directory is. */
    public record Stats(
            long limitBytes,
            long usedBytes,
            long sourceBytes,
            long stagedBytes,
            long queuedChunks,
            long localReads,
            long shardReads,
            long sourceReads) {}

    /** Without a directory, or with a limit of 0, nothing is stored. Without a limit, a share of the disk is used. */
    public DataCache(
            @Nullable CacheDirectory cache,
            CacheKey source,
            OptionalLong limitBytes,
            PrefetchScheduler scheduler,
            ChunkBufferPool buffers,
            MemoryBudget.Share memory,
            Warnings warnings) {
        DiskChunkStore opened = null;
        if (cache != null && limitBytes.orElse(1) > 0) {
            try {
                opened = new DiskChunkStore(cache, source, limitBytes, warnings);
            } catch (IOException e) {
                warnings.warn("cache_disk", "cannot cache data in " + cache.path() + ": " + e.getMessage());
            }
        }
        diskStore = opened;
        shardPrefetcher = opened == null ? null : new ShardPrefetcher(opened, budget);
        readahead = new Readahead(opened, budget);
        limitIsGiven = limitBytes.isPresent();
    }

    /** Reads a range of anything but a small file, from wherever it is nearest. */
    public void read(Blob blob, long offset, NativeBuffer into, int at, int length) throws IOException {
        for (int done = 0; done < length; ) {
            Chunk chunk = blob.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (count <= 0) {
                throw new ErrnoException(Errno.EIO);
            }
            if (blob.kind().checksItself()) {
                readPacked(chunk, within, into, at + done, count);
            } else {
                readLarge(chunk, within, into, at + done, count);
            }
            done += count;
        }
    }

    private void readPacked(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean local = diskStore != null && diskStore.read(chunk, offset, into, at, length);
        if (!local) {
            BlockingPolicy.UNBOUNDED.require();
        }
        if (chunk.blob().kind() == Kind.PACK_INDEX) {
            budget.earn((long) length * CREDIT_PER_INDEX_BYTE);
        } else {
            served(local, length);
            shardReads.add(local ? 0 : 1);
        }
        if (!local) {
            if (shardPrefetcher != null) {
                shardPrefetcher.missed(chunk, length + TAR_OVERHEAD_BYTES);
            }
            chunk.blob().origin().read(chunk.start() + offset, into, at, length);
        }
    }

    private void readLarge(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean local = readahead.readArrived(chunk, offset, into, at, length)
                || (diskStore != null && diskStore.read(chunk, offset, into, at, length));
        if (!local) {
            BlockingPolicy.UNBOUNDED.require();
        }
        served(local, length);
        readahead.follow(chunk, length);
        if (!local && !readahead.readAwaited(chunk, offset, into, at, length)) {
            chunk.blob().origin().read(chunk.start() + offset, into, at, length);
        }
    }

    /** Reads a range of a small file from local disk; returns false if it is not there. */
    public boolean readStored(Blob file, int offset, NativeBuffer into, int at, int length) {
        for (int done = 0; done < length; ) {
            Chunk chunk = file.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (diskStore == null || !diskStore.read(chunk, within, into, at + done, count)) {
                return false;
            }
            done += count;
        }
        served(true, length);
        return true;
    }

    /** Notes that a reader needed a small file from the source, and says whether there is room to keep it. */
    public boolean admits(Blob file) {
        served(false, (int) file.size());
        Chunk first = file.chunk(0);
        return diskStore != null && diskStore.admits(first, first.length());
    }

    /** Keeps a small file that lies at the start of the buffer. Returns whether it was kept. */
    public boolean store(Blob file, NativeBuffer data) {
        if (diskStore == null) {
            return false;
        }
        if (file.chunks() == 1) {
            return diskStore.store(file.chunk(0), data);
        }
        try (NativeBuffer part = NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES)) {
            for (long index = 0; index < file.chunks(); index++) {
                Chunk chunk = file.chunk(index);
                data.copyTo((int) chunk.start(), part, 0, chunk.length());
                if (!diskStore.store(chunk, part)) {
                    return false;
                }
            }
            return true;
        }
    }

    /** Whether all of a blob is on local disk. */
    public boolean contains(Blob blob) {
        for (long index = 0; index < blob.chunks(); index++) {
            if (diskStore == null || !diskStore.contains(blob.chunk(index))) {
                return false;
            }
        }
        return true;
    }

    /** Spends credit on fetching something that no reader has asked for yet, if there is credit and room. */
    public boolean spendOnPrefetch(long bytes) {
        return diskStore != null && diskStore.hasRoom(bytes) && budget.spend(bytes, 0);
    }

    /** Makes room for more, evicting if need be what has not been used since the given time. */
    public boolean makeRoom(long bytes, long unusedSinceMillis) {
        return diskStore != null
                && (diskStore.hasRoom(bytes)
                        || (diskStore.quota().mayHaveUnusedSince(unusedSinceMillis)
                                && diskStore.makeRoom(bytes, unusedSinceMillis)));
    }

    /** Copies the chunks that hold a range to local disk, whatever the credit. Returns false if they do not fit. */
    public boolean warm(Blob blob, long offset, long length, long unusedSinceMillis) throws IOException {
        for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
            Chunk chunk = blob.chunk(index);
            if (diskStore == null
                    || shardPrefetcher == null
                    || !(diskStore.contains(chunk)
                            || (makeRoom(chunk.length(), unusedSinceMillis) && shardPrefetcher.copy(chunk)))) {
                return false;
            }
        }
        return true;
    }

    /** Forgets the local copy of a range that failed its reader's checksum while the source's passed. */
    public void discard(Blob blob, long offset, int length) {
        if (diskStore != null) {
            diskStore.warnDamaged();
            for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
                diskStore.discard(blob.chunk(index));
            }
        }
    }

    private void served(boolean local, int length) {
        budget.earn((long) length * CREDIT_PER_BYTE);
        (local ? localReads : sourceReads).increment();
    }

    /** Evicts data to keep within a given --cache-size as the index grows. Returns false if the index cannot fit. */
    public boolean makeRoomForIndex() {
        try {
            return diskStore == null || !limitIsGiven || diskStore.quota().makeRoomForIndex();
        } catch (IOException e) {
            requireNonNull(diskStore).fail(e);
            return true;
        }
    }

    public void closeUnused() {
        if (diskStore != null) {
            diskStore.closeUnused();
        }
    }

    public Stats stats() {
        if (diskStore == null || shardPrefetcher == null) {
            return new Stats(0, 0, 0, 0, 0, localReads.sum(), shardReads.sum(), sourceReads.sum());
        }
        CacheQuota.Measure used = diskStore.quota().measure();
        return new Stats(
                diskStore.quota().limitBytes(),
                used.totalBytes(),
                used.sourceBytes(),
                diskStore.storedBytes(),
                shardPrefetcher.backlog(),
                localReads.sum(),
                shardReads.sum(),
                sourceReads.sum());
    }

    @Override
    public void close() {
        readahead.close();
        if (shardPrefetcher != null) {
            shardPrefetcher.close();
        }
        if (diskStore != null) {
            diskStore.close();
        }
    }
}
