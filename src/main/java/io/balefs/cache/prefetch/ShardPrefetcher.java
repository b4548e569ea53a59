package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;

/** Copies chunks from the source to local disk: in the background for shards in use, at once when told to. */
public final class ShardPrefetcher implements AutoCloseable {
    private static final int THREADS = 4;
    private static final int BACKLOG = 64;
    private static final int FOLLOWING_CHUNKS = 3;
    private static final long RESERVE_BYTES = 24 << 20;

    private final DiskChunkStore diskStore;
    private final PrefetchBudget budget;
    private final Set<CacheKey> queued = ConcurrentHashMap.newKeySet();
    private final SingleFlight<CacheKey, Boolean> copying = new SingleFlight<>();
    private final ThreadPoolExecutor copiers = Threads.pool("balefs-stager", THREADS, BACKLOG);
    private final Queue<NativeBuffer> buffers = new ArrayBlockingQueue<>(THREADS * 2);

    public ShardPrefetcher(DiskChunkStore diskStore, PrefetchBudget budget) {
        this.diskStore = diskStore;
        this.budget = budget;
    }

    /** Queues a chunk that a reader missed and, with credit to spare, the next few for a reader going in order. */
    public void missed(Chunk chunk, int askedBytes) {
        if (!diskStore.admits(chunk, askedBytes) || !queue(chunk, 0)) {
            return;
        }
        long end = Math.min(chunk.blob().chunks(), chunk.index() + 1 + FOLLOWING_CHUNKS);
        for (long index = chunk.index() + 1; index < end; index++) {
            Chunk next = chunk.blob().chunk(index);
            if (!diskStore.contains(next) && !queue(next, RESERVE_BYTES)) {
                return;
            }
        }
    }

    private boolean queue(Chunk chunk, long reserveBytes) {
        if (!queued.add(chunk.key())) {
            return false;
        }
        if (budget.spend(chunk.length(), reserveBytes)) {
            try {
                copiers.execute(() -> copyQueued(chunk));
                return true;
            } catch (RejectedExecutionException e) {
                budget.earn(chunk.length()); // the next miss on it will ask again
            }
        }
        queued.remove(chunk.key());
        return false;
    }

    private void copyQueued(Chunk chunk) {
        try {
            if (!diskStore.hasRoom(chunk.length())) {
                budget.earn(chunk.length());
                return;
            }
            copy(chunk);
        } catch (IOException e) {
            // Readers meet the same error on their own ranges, and report it.
        } finally {
            queued.remove(chunk.key());
        }
    }

    /** Returns whether the chunk is on disk afterwards. */
    public boolean copy(Chunk chunk) throws IOException {
        return copying.share(chunk.key(), () -> {
            NativeBuffer spare = buffers.poll();
            NativeBuffer buffer = spare != null ? spare : NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES);
            try {
                diskStore.fetchOnce(chunk, () -> {
                    chunk.blob().origin().read(chunk.start(), buffer, 0, chunk.length());
                    return diskStore.store(chunk, buffer);
                });
                return diskStore.contains(chunk);
            } finally {
                if (!buffers.offer(buffer)) {
                    buffer.close();
                }
            }
        });
    }

    public int backlog() {
        return queued.size();
    }

    @Override
    public void close() {
        Threads.stop(copiers);
    }
}
