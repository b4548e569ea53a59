package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import org.jspecify.annotations.Nullable;

/**
 * Decides which chunks of one mount's large files are loaded whole into the {@link MemoryChunkSource}: the chunks ahead
 * of a sequential reader, and a chunk that a reader has missed if there is room to store it. Each load is paid for from
 * the {@link ChunkBudget}. The readers' threads call this class, and never wait for the source in it.
 */
public final class Readahead implements AutoCloseable {
    private final MemoryChunkSource memory;
    private final @Nullable DiskChunkStore diskStore;
    private final ChunkBudget budget;
    private final SequentialReadDetector detector;
    private final PrefetchScheduler.Queue queue;

    public Readahead(
            MemoryChunkSource memory,
            @Nullable DiskChunkStore diskStore,
            ChunkBudget budget,
            PrefetchScheduler scheduler,
            MemoryBudget.Share heap) {
        this.memory = memory;
        this.diskStore = diskStore;
        this.budget = budget;
        Tuning tuning = Tuning.CURRENT;
        detector = new SequentialReadDetector(tuning.readaheadChunks(), heap);
        queue = scheduler.newQueue(
                PrefetchScheduler.Priority.READAHEAD, tuning.readaheadChunks(), tuning.chunkBuffers());
    }

    /** From now on, reads ahead only by a fraction of what a reader has gone through. */
    public void expectShortRuns() {
        detector.expectShortRuns();
    }

    /** Notes any read of a large file, and loads the following chunks if the reader is sequential. */
    public void noteRead(Chunk chunk, int length) {
        int ahead = detector.noteRead(chunk, length);
        for (int i = 1; i <= Math.abs(ahead); i++) {
            long index = chunk.index() + (ahead > 0 ? i : -i);
            if (index < 0 || index >= chunk.blob().chunks()) {
                return;
            }
            Chunk next = chunk.blob().chunk(index);
            if (diskStore == null || !next.blob().kind().isStorable() || !diskStore.contains(next)) {
                load(next, false);
            }
        }
    }

    /** Notes that a reader is about to wait for a range, and loads the whole chunk if there is room to store it. */
    public void noteMiss(Chunk chunk, int length) {
        if (diskStore != null && chunk.blob().kind().isStorable() && diskStore.admits(chunk, length)) {
            load(chunk, true);
        }
    }

    /** Loads a chunk that another node's reader is waiting for. That node's budget has paid for the load. */
    public void loadForPeer(Chunk chunk) {
        memory.startLoad(chunk, true, queue, () -> {});
    }

    private void load(Chunk chunk, boolean awaited) {
        if (!memory.hasOrIsLoading(chunk) && budget.spend(chunk, 0)) {
            memory.startLoad(chunk, awaited, queue, () -> budget.refund(chunk));
        }
    }

    @Override
    public void close() {
        queue.close();
    }
}
