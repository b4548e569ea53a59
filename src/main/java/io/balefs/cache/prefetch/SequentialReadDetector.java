package io.balefs.cache.prefetch;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Finds sequential readers of large files by the chunks they cover, not by the order of their requests. So it also
 * follows page faults, which arrive out of order around each address, several readers in one file, and a reader that
 * goes backwards. Any thread may call.
 *
 * <p>A chunk is <em>covered</em> once half of it has been read. A <em>run</em> is a row of adjacent covered chunks. The
 * read that covers a chunk asks for twice as many chunks ahead as the run is long. Loading a library reads
 * short runs that say nothing about the chunks after them, so after {@link #expectShortRuns} it asks for a quarter as many
 * as the run is long.
 */
final class SequentialReadDetector {
    private static final int SHORT_RUN_CHUNKS_PER_CHUNK_AHEAD = 4;

    private final int maxChunksAhead;
    private final Cache<CacheKey, ChunkProgress> progressByChunk;
    private volatile boolean runsAreShort;

    private static final class ChunkProgress {
        final AtomicInteger readBytes = new AtomicInteger();

        /** The length of the run that ends with this chunk, which is 0 until this chunk is covered. */
        volatile int runLength;
    }

    SequentialReadDetector(int maxChunksAhead, MemoryBudget.Share heap) {
        this.maxChunksAhead = maxChunksAhead;
        progressByChunk = heap.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.followedChunks())
                .expireAfterWrite(Duration.ofSeconds(60))
                .executor(Runnable::run)
                .build());
    }

    void expectShortRuns() {
        runsAreShort = true;
    }

    /** Returns how many chunks to fetch after this chunk. A negative number means that many chunks before it. */
    int noteRead(Chunk chunk, int length) {
        ChunkProgress progress = progressByChunk.get(chunk.key(), key -> new ChunkProgress());
        int before = progress.readBytes.getAndUpdate(read -> Math.min(chunk.length(), read + length));
        int half = (chunk.length() + 1) / 2;
        if (before >= half || before + length < half) {
            return 0;
        }
        int forward = runLengthOfNeighbour(chunk, -1);
        int backward = runLengthOfNeighbour(chunk, 1);
        int maxRunLength = maxChunksAhead * (runsAreShort ? SHORT_RUN_CHUNKS_PER_CHUNK_AHEAD : 1);
        int runLength = Math.min(Math.max(forward, backward) + 1, maxRunLength);
        progress.runLength = runLength;
        int ahead =
                Math.min(runsAreShort ? runLength / SHORT_RUN_CHUNKS_PER_CHUNK_AHEAD : 2 * runLength, maxChunksAhead);
        return backward > forward ? -ahead : ahead;
    }

    private int runLengthOfNeighbour(Chunk chunk, int step) {
        ChunkProgress progress = progressByChunk.getIfPresent(chunk.blob().key().chunk(chunk.index() + step));
        return progress == null ? 0 : progress.runLength;
    }
}
