package io.balefs.cache;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.Blob.Kind;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cache.chunk.ChunkSource.SuppliedBy;
import io.balefs.cache.chunk.OriginChunkSource;
import io.balefs.cache.chunk.PeerChunkSource;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.chunk.SourceBandwidth;
import io.balefs.cache.disk.BlockChunkSource;
import io.balefs.cache.disk.CacheDirectory;
import io.balefs.cache.disk.CacheQuota;
import io.balefs.cache.disk.DiskChunkSource;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ChunkBudget;
import io.balefs.cache.prefetch.ChunkBufferPool;
import io.balefs.cache.prefetch.MemoryChunkSource;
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
import java.io.InterruptedIOException;
import java.util.OptionalLong;
import org.jspecify.annotations.Nullable;

/**
 * The data cache of one mount. It builds the chain of {@link ChunkSource}s (memory, local disk, peers, origin) and sends every
 * read down that chain. Any thread may call, also during and after {@link #close}, when every read is a miss.
 *
 * <p>A read is served at once, from this node or by range from a peer or the source, and earns {@link ChunkBudget} for
 * fetching whole chunks. {@link ShardPrefetcher} spends
 * that budget on packs and {@link Readahead} on large files. A small file that is not packed is fetched by its reader,
 * which uses {@link #readStored}, {@link #admits} and {@link #store}.
 *
 * <p>That suits a dataset, which is read in full sooner or later. Of a software environment a job reads only scattered
 * parts, so after {@link #expectSparseReads} the cache keeps just those parts.
 *
 * <p>Every buffer handed in needs {@link Blob#SLACK_BYTES} after the range.
 */
public final class DataCache implements AutoCloseable {

    /** The average header and padding of a member of a shard, which count towards having read a chunk through. */
    private static final int TAR_OVERHEAD_BYTES = 768;

    private final @Nullable DiskChunkStore diskStore;
    private final @Nullable ShardPrefetcher shardPrefetcher;
    private final @Nullable BlockChunkSource blockSource;
    private final @Nullable ChunkWarmer warmer;
    private final MemoryChunkSource memorySource;
    private final ChunkSource chain;
    private final Readahead readahead;
    private final boolean limitIsGiven;
    private final Peers peers;
    private final PeerChunkSource peerSource;
    private final SourceBandwidth bandwidth;
    private final ChunkBudget budget;
    private final ChunkSupplier supplier;
    private final Warnings warnings;
    private final ReadCounts counts;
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
            long sourceReads,
            long peerReads) {}

    /** Without a directory, or with a limit of 0, nothing is stored. Without a limit, a share of the disk is used. */
    public DataCache(
            @Nullable CacheDirectory cache,
            CacheKey source,
            OptionalLong limitBytes,
            FetchSettings fetching,
            PrefetchScheduler scheduler,
            ChunkBufferPool buffers,
            MemoryBudget.Share memory,
            Warnings warnings) {
        DiskChunkStore opened = null;
        if (cache != null && limitBytes.orElse(1) > 0) {
            try {
                opened = DiskChunkStore.open(
                        cache, source, limitBytes, fetching.peers(), memory, Clock.SYSTEM, warnings);
            } catch (IOException e) {
                warnings.warn("cache_disk", "cannot cache data in " + cache.path() + ": " + e.getMessage());
            }
        }
        diskStore = opened;
        this.warnings = warnings;
        peers = fetching.peers();
        counts = new ReadCounts(peers);
        bandwidth = fetching.newBandwidth();
        budget = new ChunkBudget(peers, fetching.jobNodes(), bandwidth);
        ChunkSource origin = new OriginChunkSource(bandwidth);
        blockSource = opened == null ? null : new BlockChunkSource(opened, origin);
        // Blocks come after the peers, because a block from a peer could not be verified before it is kept.
        peerSource = new PeerChunkSource(peers, blockSource == null ? origin : blockSource);
        memorySource =
                new MemoryChunkSource(buffers, opened == null ? peerSource : new DiskChunkSource(opened, peerSource));
        chain = memorySource;
        shardPrefetcher = opened == null ? null : new ShardPrefetcher(chain, opened, budget, scheduler);
        readahead = new Readahead(memorySource, opened, budget, scheduler, memory);
        warmer = opened == null || shardPrefetcher == null
                ? null
                : new ChunkWarmer(opened, shardPrefetcher, peers, peerSource);
        limitIsGiven = limitBytes.isPresent();
        CachedChunkSupplier.Disk disk = null;
        if (opened != null && blockSource != null && shardPrefetcher != null) {

            disk = new CachedChunkSupplier.Disk(opened, blockSource, shardPrefetcher);
        }
        supplier = new CachedChunkSupplier(memorySource, peerSource, readahead, budget, disk);
    }

    /** This cache as other nodes use it. */
    public ChunkSupplier supplier() {
        return supplier;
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

    /**
     * Reads a range of anything but a small file, from the nearest link that has it. A miss needs a thread that may block.
     *
     * @return whether any part of the range was read from a peer, which a pack's reader needs for {@link #discard}
     */
    @MayRestart
    public boolean read(Blob blob, long offset, NativeBuffer into, int at, int length) throws IOException {
        boolean fromPeer = false;
        for (int done = 0; done < length; ) {
            Chunk chunk = blob.chunk((offset + done) / Blob.CHUNK_BYTES);
            int within = (int) (offset + done - chunk.start());
            int count = Math.min(length - done, chunk.length() - within);
            if (count <= 0) {
                throw new ErrnoException(Errno.EIO);
            }
            fromPeer |= readWithinChunk(chunk, within, into, at + done, count);
            done += count;
        }
        return fromPeer;
    }

    private boolean readWithinChunk(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        boolean local = chain.readLocal(chunk, offset, into, at, length);
        if (!local) {
            // This comes before the counting, which a restarted request would repeat.
            BlockingPolicy.UNBOUNDED.require();
            if (chunk.blob().sharing() != null) {
                peers.awaitGroup(Purpose.READER);
            }
        }
        budget.noteRead(chunk.blob().kind(), length);

        if (chunk.blob().kind().isPacked()) {
            notePackedRead(chunk, length, local);
        } else {
            noteLargeRead(chunk, length, local);
        }
        if (local) {
            counts.countLocal(chunk);
            return false;
        }
        SuppliedBy suppliedBy = SuppliedBy.ORIGIN; // only the origin can fail a read
        try {
            suppliedBy = chain.readRemote(chunk, offset, into, at, length);
        } finally {
            counts.countRemote(chunk, suppliedBy);
        }
        return suppliedBy == SuppliedBy.PEER;
    }

    private void notePackedRead(Chunk chunk, int length, boolean local) {
        if (!local && !readsAreSparse && shardPrefetcher != null) {
            shardPrefetcher.noteMiss(chunk, length + TAR_OVERHEAD_BYTES);
        }
    }

    private void noteLargeRead(Chunk chunk, int length, boolean local) {
        readahead.noteRead(chunk, length);
        if (!local && !readsAreSparse) {
            readahead.noteMiss(chunk, length);
        }
    }

    /** Reads a range of a small file from this node, and returns false if the range is not here. */
    public boolean readStored(Blob file, int offset, NativeBuffer into, int at, int length) {
        boolean stored = readUncounted(file, offset, into, at, length);
        if (stored) {
            countSmallFileRead(true, length);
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
        countSmallFileRead(false, length);
        file.origin().read(offset, into, at, length);
    }

    /** Whether this much more data would be kept on local disk. */
    public boolean hasRoom(long bytes) {
        return diskStore != null && diskStore.hasRoom(bytes);
    }

    /** Notes that a reader needed a small file from the source, and says whether there is room to keep it. */
    public boolean admits(Blob file) {
        countSmallFileRead(false, (int) file.size());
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
        return hasRoom(bytes) && budget.spendOnFile(bytes);
    }

    /** Waits until {@code --source-bandwidth} allows this much to be fetched in the background. */
    public void awaitBandwidth(long bytes) throws InterruptedIOException {
        bandwidth.await(bytes);
    }

    /** Makes room for more data. If need be, this evicts what has not been used since the given time. */
    public boolean makeRoom(long bytes, long unusedSinceMillis) {
        return diskStore != null
                && (diskStore.hasRoom(bytes)
                        || (diskStore.mayHaveUnusedSince(unusedSinceMillis)
                                && diskStore.makeRoom(bytes, unusedSinceMillis)));
    }

    /** Has the {@link ChunkWarmer} copy the chunks that hold a range. Returns false if the chunks do not fit. */
    public boolean warm(Blob blob, long offset, long length, long unusedSinceMillis) throws IOException {
        for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
            if (warmer == null || !warmer.warm(blob.chunk(index), unusedSinceMillis)) {
                return false;
            }
        }
        return true;
    }

    /**
     * Stops using the copy of a range that failed its reader's checksum while the source's copy passed.
     *
     * @param fromPeer what {@link #read} has returned. If the damage was in a part of the range that came from this node after
     *     all, the next read finds that out, because that read does not go to the peer
     */
    public void discard(Blob blob, long offset, int length, boolean fromPeer) {
        for (long index = offset / Blob.CHUNK_BYTES; index * Blob.CHUNK_BYTES < offset + length; index++) {
            Chunk chunk = blob.chunk(index);
            if (fromPeer) {
                peerSource.distrust(chunk);
                warnings.warn(
                        "peer_damaged",
                        "data from another node failed the pack's checksum, and is read from the source");
            } else if (diskStore != null && blockSource != null) {
                diskStore.warnDamaged();
                diskStore.discard(chunk);
                blockSource.discard(chunk);
            }
        }
    }

    private void countSmallFileRead(boolean local, int length) {
        budget.noteRead(Kind.SMALL_FILE, length);
        (local ? counts.local : counts.fromSource).increment();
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
        long local = counts.local.sum();
        long fromShards = counts.fromShards.sum();
        long fromSource = counts.fromSource.sum();
        long fromPeers = counts.fromPeers.sum();
        if (diskStore == null || shardPrefetcher == null) {
            return new Stats(0, 0, 0, 0, 0, false, local, fromShards, fromSource, fromPeers);
        }
        CacheQuota.Usage used = diskStore.usage();
        return new Stats(
                diskStore.limitBytes(),
                used.totalBytes(),
                used.sourceBytes(),
                diskStore.storedBytes(),
                shardPrefetcher.backlog(),
                diskStore.hasRefusedData(),
                local,
                fromShards,
                fromSource,
                fromPeers);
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
