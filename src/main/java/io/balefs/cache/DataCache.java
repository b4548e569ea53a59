package io.balefs.cache;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.Blob.Kind;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.cache.chunk.OriginChunkSource;
import io.balefs.cache.disk.BlockChunkSource;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CacheQuota;
import io.balefs.cache.disk.DiskChunkSource;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.MemoryChunkSource;
import io.balefs.cache.prefetch.PrefetchBudget;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.cache.prefetch.Readahead;
import io.balefs.cache.prefetch.ShardPrefetcher;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.OptionalLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * The data cache of one mount. It builds the chain of {@link ChunkSource}s (memory, local disk, origin) and sends every
 * read down that chain. Any thread may call, also during and after {@link #close}, when every read is a miss.
 *
 * <p>A read is served at once, from this node or by range from the source, and earns {@link PrefetchBudget} for fetching
 * whole chunks. So the source sends at most 64 MiB plus 20 times what readers asked for. {@link ShardPrefetcher} spends
 * that budget on packs and {@link Readahead} on large files. A small file that is not packed is fetched by its reader,
 * which uses {@link #readStored}, {@link #admits} and {@link #store}.
 *
 * <p>That suits a dataset, which is read in full sooner or later. Of a software environment a job reads only scattered
 * parts, so after {@link #expectSparseReads} the cache keeps just those parts.
 *
 * <p>Every buffer handed in needs {@link Blob#SLACK_BYTES} after the range.
 */
public final class DataCache implements AutoCloseable {
    // These numbers are below 64 MiB and 20 to leave room for the range reads themselves and for the pack index.
    private static final long INITIAL_BUDGET_BYTES = 48 << 20;
    private static final int BUDGET_PER_BYTE = 18;
    private static final int BUDGET_PER_INDEX_BYTE = 3;
    private static final long MAX_BUDGET_BYTES = 16L << 30;

    /** The average header and padding of a member of a shard, which count towards having read a chunk through. */
    private static final int TAR_OVERHEAD_BYTES = 768;

    private final @Nullable DiskChunkStore diskStore;
    private final @Nullable ShardPrefetcher shardPrefetcher;
    private final @Nullable BlockChunkSource blockSource;
    private final MemoryChunkSource memorySource;
    private final ChunkSource chain;
    private final Readahead readahead;
    private final boolean limitIsGiven;
    private final PrefetchBudget budget = new PrefetchBudget(INITIAL_BUDGET_BYTES, MAX_BUDGET_BYTES);
    private final LongAdder localReads = new LongAdder();
    private final LongAdder sourceReads = new LongAdder();
    private final LongAdder shardReads = new LongAdder();
    private volatile boolean readsAreSparse;

    /**
     * What the data cache has done, and how full its directory is.
     *
     * @param usedBytes the size of the whole cache directory
     * @param sourceBytes the data of this mount's source in that directory
     * @param storedBytes the data that this object has stored
     * @param queuedChunks the background copies of a pack's chunks that are queued or running
     * @param hasRefusedData whether data that a reader needed has found no room
     * @param shardReads the {@code sourceReads} that went to a shard
     */
    public record Stats(
            long limitBytes,
            long usedBytes,
            long sourceBytes,
            long storedBytes,
            long queuedChunks,
            boolean hasRefusedData,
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
                opened = DiskChunkStore.open(cache, source, limitBytes, memory, Clock.SYSTEM, warnings);
            } catch (IOException e) {
                warnings.warn("cache_disk", "cannot cache data in " + cache.path() + ": " + e.getMessage());
            }
        }
        diskStore = opened;
        ChunkSource origin = new OriginChunkSource();
        blockSource = opened == null ? null : new BlockChunkSource(opened, origin);
        memorySource = new MemoryChunkSource(
                buffers, opened == null || blockSource == null ? origin : new DiskChunkSource(opened, blockSource));
        chain = memorySource;
        shardPrefetcher = opened == null ? null : new ShardPrefetcher(chain, opened, budget, scheduler);
        readahead = new Readahead(memorySource, opened, budget, scheduler, memory);
        limitIsGiven = limitBytes.isPresent();
    }

    /**
     * From now on, a miss fetches and keeps only the blocks that it touches ({@link BlockChunkSource}). Whole chunks are
     * fetched only by {@link #warm}, and ahead of a reader that has gone through a long stretch of a large file.
     */
    public void expectSparseReads() {
        readsAreSparse = true;
        readahead.expectShortRuns();
        if (blockSource != null) {
            blockSource.enable();
        }
    }

    public boolean expectsSparseReads() {
        return readsAreSparse;
    }

    /** Reads a range of anything but a small file, from the nearest link that has it. A miss needs a thread that may block. */
    @MayRestart
    public void read(Blob blob, long offset, NativeBuffer into, int at, int length) throws IOException {
        for (int done = 0; done < length; ) {
            Chunk chunk = blob.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (count <= 0) {
                throw new ErrnoException(Errno.EIO);
            }
            readWithinChunk(chunk, within, into, at + done, count);
            done += count;
        }
    }

    private void readWithinChunk(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean local = chain.readLocal(chunk, offset, into, at, length);
        if (!local) {
            // This comes before the counting, which a restarted request would repeat.
            BlockingPolicy.UNBOUNDED.require();
        }
        if (chunk.blob().kind().isPacked()) {
            notePackedRead(chunk, length, local);
        } else {
            noteLargeRead(chunk, length, local);
        }
        if (!local) {
            chain.readRemote(chunk, offset, into, at, length);
        }
    }

    private void notePackedRead(Chunk chunk, int length, boolean local) {
        if (chunk.blob().kind() == Kind.PACK_INDEX) {
            budget.earn((long) length * BUDGET_PER_INDEX_BYTE);
        } else {
            countRead(local, length);
            shardReads.add(local ? 0 : 1);
        }
        if (!local && !readsAreSparse && shardPrefetcher != null) {
            shardPrefetcher.noteMiss(chunk, length + TAR_OVERHEAD_BYTES);
        }
    }

    private void noteLargeRead(Chunk chunk, int length, boolean local) {
        countRead(local, length);
        readahead.noteRead(chunk, length);
        if (!local && !readsAreSparse) {
            readahead.noteMiss(chunk, length);
        }
    }

    /** Reads a range of a small file from this node, and returns false if the range is not here. */
    public boolean readStored(Blob file, int offset, NativeBuffer into, int at, int length) {
        boolean stored = readUncounted(file, offset, into, at, length);
        if (stored) {
            countRead(true, length);
        }
        return stored;
    }

    /** As {@link #readStored}, for a caller that is not one of the mount's readers. */
    public boolean readUncounted(Blob file, int offset, NativeBuffer into, int at, int length) {
        for (int done = 0; done < length; ) {
            Chunk chunk = file.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (!chain.readLocal(chunk, within, into, at + done, count)) {
                return false;
            }
            done += count;
        }
        return true;
    }

    /** Whether chunks can be kept on local disk at all. */
    public boolean canStage() {
        return diskStore != null;
    }

    /**
     * Reads a range of a shard from local disk, ahead of any reader, so the read is not counted and earns no budget. A chunk
     * that is missing is copied first. Returns false if there is no budget or no room for that.
     */
    public boolean readStaged(Blob shard, long offset, NativeBuffer into, int length) throws IOException {
        if (diskStore == null || shardPrefetcher == null) {
            return false;
        }
        for (int done = 0; done < length; ) {
            Chunk chunk = shard.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (!diskStore.readOnce(chunk, within, into, done, count)
                    && !(shardPrefetcher.copyWithinBudget(chunk)
                            && diskStore.readOnce(chunk, within, into, done, count))) {
                return false;
            }
            done += count;
        }
        return true;
    }

    /** Drops a chunk's pages from this node's memory. The chunk stays on local disk. */
    public void dropPages(Chunk chunk) {
        if (diskStore != null) {
            diskStore.dropPages(chunk);
        }
    }

    /** Reads a range of a small file from the source, and keeps nothing. */
    @MayRestart
    public void readFromOrigin(Blob file, int offset, NativeBuffer into, int at, int length) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        countRead(false, length);
        file.origin().read(offset, into, at, length);
    }

    /** Whether this much more data would be kept on local disk. */
    public boolean hasRoom(long bytes) {
        return diskStore != null && diskStore.hasRoom(bytes);
    }

    /** Notes that a reader needed a small file from the source, and says whether there is room to keep it. */
    public boolean admits(Blob file) {
        countRead(false, (int) file.size());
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

    /** Spends budget on fetching something that no reader has asked for yet, if there is budget and room. */
    public boolean spendOnPrefetch(long bytes) {
        return hasRoom(bytes) && budget.spend(bytes, 0);
    }

    /** Makes room for more data. If need be, this evicts what has not been used since the given time. */
    public boolean makeRoom(long bytes, long unusedSinceMillis) {
        return diskStore != null
                && (diskStore.hasRoom(bytes)
                        || (diskStore.mayHaveUnusedSince(unusedSinceMillis)
                                && diskStore.makeRoom(bytes, unusedSinceMillis)));
    }

    /** Copies the chunks that hold a range to local disk, whatever the budget. Returns false if they do not fit. */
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

    /** Forgets the local copy of a range that failed its reader's checksum while the source's copy passed. */
    public void discard(Blob blob, long offset, int length) {
        if (diskStore != null && blockSource != null) {
            diskStore.warnDamaged();
            for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
                diskStore.discard(blob.chunk(index));
                blockSource.discard(blob.chunk(index));
            }
        }
    }

    private void countRead(boolean local, int length) {
        budget.earn((long) length * BUDGET_PER_BYTE);
        (local ? localReads : sourceReads).increment();
    }

    /** Evicts data to keep within a given --cache-size as the index grows. Returns false if the index cannot fit. */
    public boolean makeRoomForIndex() {
        return diskStore == null || !limitIsGiven || diskStore.makeRoomForIndex();
    }

    /** Closes the segment files that are idle or evicted. The mount calls this from time to time. */
    public void closeUnused() {
        if (diskStore != null) {
            diskStore.closeUnused();
        }
    }

    public Stats stats() {
        if (diskStore == null || shardPrefetcher == null) {
            return new Stats(0, 0, 0, 0, 0, false, localReads.sum(), shardReads.sum(), sourceReads.sum());
        }
        CacheQuota.Usage used = diskStore.usage();
        return new Stats(
                diskStore.limitBytes(),
                used.totalBytes(),
                used.sourceBytes(),
                diskStore.storedBytes(),
                shardPrefetcher.backlog(),
                diskStore.hasRefusedData(),
                localReads.sum(),
                shardReads.sum(),
                sourceReads.sum());
    }

    /** Stops prefetching and closes the files. A fetch that is stuck on the source stores nothing when it returns. */
    @Override
    public void close() {
        readahead.close();
        memorySource.close();
        if (shardPrefetcher != null) {
            shardPrefetcher.close();
        }
        if (diskStore != null) {
            diskStore.close();
        }
    }
}
