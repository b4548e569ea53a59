package io.balefs.cache;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cache.chunk.PeerChunkSource;
import io.balefs.cache.disk.BlockChunkSource;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ChunkBudget;
import io.balefs.cache.prefetch.MemoryChunkSource;
import io.balefs.cache.prefetch.Readahead;
import io.balefs.cache.prefetch.ShardPrefetcher;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.SingleFlight;
import java.io.IOException;
import java.time.Duration;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/**
 * Answers other nodes from one mount's chain of {@link ChunkSource}s. A chunk that is missing is fetched as it would be for
 * this mount's own readers, and shares their fetch.
 *
 * <p>If this node's view of the group is newer than the asker's, the chain asks the chunk's present owner. That cannot go
 * round in a circle, because each step leads to a node that comes earlier in the chunk's order on the ring.
 */
final class CachedChunkSupplier implements ChunkSupplier {
    /** A reader waits this long for its range to arrive with the whole chunk. After that, reading the range by itself is quicker. */
    private static final Duration RANGE_PATIENCE = Duration.ofMillis(100);

    private static final Duration COPY_PATIENCE = Duration.ofSeconds(2);
    private static final int REMEMBERED_REPAIRS = 4096;

    private final MemoryChunkSource chain;
    private final PeerChunkSource peerSource;
    private final Readahead readahead;
    private final ChunkBudget budget;
    private final @Nullable Disk disk;
    private final SingleFlight<Range, Boolean> blockFetches = new SingleFlight<>();

    /** The damaged chunks that have been discarded once. If a second copy is damaged too, then so is the source's. */
    private final Cache<CacheKey, Boolean> repaired = Caffeine.newBuilder()
            .maximumSize(REMEMBERED_REPAIRS)
            .executor(Runnable::run)
            .build();

    private record Range(CacheKey chunk, int offset, int length) {}

    /** The parts of a data cache that exist only if it stores anything. */
    record Disk(DiskChunkStore store, BlockChunkSource blocks, ShardPrefetcher copier) {}

    CachedChunkSupplier(
            MemoryChunkSource chain,
            PeerChunkSource peerSource,
            Readahead readahead,
            ChunkBudget budget,
            @Nullable Disk disk) {
        this.chain = chain;
        this.peerSource = peerSource;
        this.readahead = readahead;
        this.budget = budget;
        this.disk = disk;
    }

    @Override
    public boolean readRange(Chunk chunk, int offset, NativeBuffer into, int length) {
        boolean found = chain.readLocal(chunk, offset, into, 0, length);
        budget.noteReadForPeer(chunk.blob().kind(), found ? length : 0);
        return found;
    }

    @Override
    public void obtainRange(Chunk chunk, int offset, int length) throws IOException {
        // A range that arrives is counted again when it is read, which happens once for each chunk that is fetched.
        budget.noteReadForPeer(chunk.blob().kind(), length);
        if (disk != null && disk.blocks.keepsBlocksOf(chunk)) {
            if (disk.store.hasRoom(length)) {
                obtainBlocks(disk.blocks, chunk, offset, length);
            }
        } else if (chunk.blob().kind().isLarge()) {
            readahead.noteMiss(chunk, length);
            chain.awaitLoad(chunk);
        } else if (disk != null) {
            disk.copier.noteMissOfPeer(chunk, length);
            disk.copier.awaitCopy(chunk, RANGE_PATIENCE);
        }
    }

    /** The nodes of a job want the same blocks of an environment at the same moment, so they share each fetch. */
    private void obtainBlocks(BlockChunkSource blocks, Chunk chunk, int offset, int length) throws IOException {
        blockFetches.share(new Range(chunk.key(), offset, length), () -> {
            try (NativeBuffer unused = NativeBuffer.allocate(length + Blob.SLACK_BYTES)) {
                blocks.readRemote(chunk, offset, unused, 0, length);
            }
            return true;
        });
    }

    @Override
    public boolean hasRoomFor(Chunk chunk) {
        return disk != null && disk.store.hasRoom(chunk);
    }

    @Override
    public boolean obtain(Chunk chunk, Purpose purpose) throws IOException {
        if (purpose == Purpose.WARM) {
            return disk != null
                    && (disk.store.contains(chunk) || (disk.store.hasRoom(chunk) && disk.copier.copy(chunk)));
        }
        if (has(chunk)) {
            return true;
        }
        if (chunk.blob().kind().isLarge()) {
            readahead.loadForPeer(chunk);
        } else if (disk != null) {
            disk.copier.noteMissOfPeer(chunk, 0);
        }
        return awaitArrival(chunk, false);
    }

    @Override
    public boolean awaitArrival(Chunk chunk, boolean onlyFromOrigin) throws IOException {
        if (!onlyFromOrigin || peerSource.isComingFromOrigin(chunk)) {
            chain.awaitLoad(chunk);
            if (disk != null) {
                disk.copier.awaitCopy(chunk, COPY_PATIENCE);
            }
        }
        return has(chunk);
    }

    @Override
    public boolean has(Chunk chunk) {
        return chain.has(chunk) || (disk != null && disk.store.contains(chunk));
    }

    @Override
    public OptionalInt readWhole(Chunk chunk, NativeBuffer into) {
        if (!chain.readLocal(chunk, 0, into, 0, chunk.length())) {
            return OptionalInt.empty();
        }
        int checksum = into.crc32c(0, chunk.length());
        if (chunk.checksum().orElse(checksum) == checksum) {
            return OptionalInt.of(checksum);
        }
        if (disk != null && repaired.asMap().putIfAbsent(chunk.key(), true) == null) {
            disk.store.warnDamaged();
            disk.store.discard(chunk);
        }
        return OptionalInt.empty();
    }
}
