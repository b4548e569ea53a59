package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.NeverRestarts;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.slf4j.LoggerFactory;

/**
 * Copies one mount's chunks to local disk. The chunks of a pack that readers miss are copied in the background, and are
 * paid for from the {@link ChunkBudget}. No reader waits for such a copy. The chunks that {@code balefs warm} asks for
 * are copied on the caller's thread. Any thread may call, and a chunk has at most one copy queued or running.
 */
public final class ShardPrefetcher implements AutoCloseable {
    private static final int FOLLOWING_CHUNKS = 3;

    /** Copying the following chunks is a guess, so it leaves this much of the budget for chunks that were missed. */
    private static final long RESERVE_BYTES = 24 << 20;

    private final ChunkSource chain;
    private final DiskChunkStore diskStore;
    private final ChunkBudget budget;
    private final PrefetchScheduler.Queue queue;

    /** Copies of other nodes' chunks have a queue of their own, so that they never hold up the chunks that this node owns. */
    private final PrefetchScheduler.Queue peerQueue;

    private final SingleFlight<CacheKey, Boolean> copies = new SingleFlight<>();
    private final AtomicInteger backgroundCopies = new AtomicInteger();
    private final Queue<NativeBuffer> spareBuffers = new ArrayBlockingQueue<>(2 * Tuning.CURRENT.shardCopies());

    public ShardPrefetcher(
            ChunkSource chain, DiskChunkStore diskStore, ChunkBudget budget, PrefetchScheduler scheduler) {
        this.chain = chain;
        this.diskStore = diskStore;
        this.budget = budget;
        queue = scheduler.newQueue(
                PrefetchScheduler.Priority.SHARDS, Tuning.CURRENT.shardCopies(), Tuning.CURRENT.shardCopyBacklog());
        peerQueue = scheduler.newQueue(
                PrefetchScheduler.Priority.SHARDS, Tuning.CURRENT.shardCopies() / 2, Tuning.CURRENT.shardCopyBacklog());
    }

    /** Queues a chunk that a reader missed. With budget to spare, it queues the next few too, for a reader going in order. */
    public void noteMiss(Chunk chunk, int askedBytes) {
        if (!diskStore.admits(chunk, askedBytes)
                || !enqueue(chunk, 0)
                || chunk.blob().kind() == Blob.Kind.PARTLY_SHOWN_SHARD) {
            return;
        }
        long end = Math.min(chunk.blob().chunks(), chunk.index() + 1 + FOLLOWING_CHUNKS);
        for (long index = chunk.index() + 1; index < end; index++) {
            Chunk next = chunk.blob().chunk(index);
            if (!diskStore.contains(next) && !enqueue(next, RESERVE_BYTES)) {
                return;
            }
        }
    }

    /** Queues a chunk that another node has asked for, if there is budget and room. */
    public void noteMissOfPeer(Chunk chunk, int askedBytes) {
        if (diskStore.admits(chunk, askedBytes)) {
            enqueue(chunk, 0);
        }
    }

    /** Waits for a copy that is queued or running, until the copy is older than the limit. */
    public void awaitCopy(Chunk chunk, Duration limit) throws IOException {
        SingleFlight.Call<Boolean> copy = copies.find(chunk.key());
        if (copy != null) {
            Threads.finishesWithin(copy, copy.createdNanos() + limit.toNanos() - System.nanoTime());
        }
    }

    /** Returns false if the chunk is being copied already, or if the budget or the queue refuses it. */
    @NeverRestarts("a prefetch thread makes the copy")
    private boolean enqueue(Chunk chunk, long reserveBytes) {
        return copies.find(chunk.key()) == null
                && copies.start(chunk.key(), call -> offer(call, chunk, reserveBytes), () -> copyInBackground(chunk))
                        != null;
    }

    private boolean offer(Runnable call, Chunk chunk, long reserveBytes) {
        if (!budget.spend(chunk, reserveBytes)) {
            return false;
        }
        backgroundCopies.incrementAndGet();
        if ((budget.isFromPeer(chunk) ? peerQueue : queue).offer(call)) {
            return true;
        }
        backgroundCopies.decrementAndGet();
        budget.refund(chunk); // The next miss in this chunk asks again.
        return false;
    }

    /** An I/O error here is not reported, because readers meet the same error in their own ranges and report it. */
    private boolean copyInBackground(Chunk chunk) throws IOException {
        try {
            if (!diskStore.hasRoom(chunk)) {
                budget.refund(chunk);
                return false;
            }
            return fetchAndStore(chunk, Purpose.BACKGROUND);
        } catch (RuntimeException | Error e) {
            // The shared call would only keep the exception, and usually nobody asks for its result.
            LoggerFactory.getLogger("balefs").error("could not copy a chunk of a shard", e);
            throw e;
        } finally {
            backgroundCopies.decrementAndGet();
        }
    }

    /** Copies a chunk that the caller has made room for, whatever the budget. Returns whether the chunk is on disk. */
    public boolean copy(Chunk chunk) throws IOException {
        // A background copy gives up if the disk was lately found full, so its "no" is not the last word.
        SingleFlight.Call<Boolean> earlier = copies.find(chunk.key());
        return (earlier != null && earlier.runOrAwait())
                || copies.share(chunk.key(), () -> fetchAndStore(chunk, Purpose.WARM));
    }

    /** As {@link #copy}, but a copy that is not under way already needs room and is paid for from the budget. */
    public boolean copyWithinBudget(Chunk chunk) throws IOException {
        SingleFlight.Call<Boolean> earlier = copies.find(chunk.key());
        if (earlier != null) {
            return earlier.runOrAwait();
        }
        return diskStore.hasRoom(chunk)
                && budget.spend(chunk, 0)
                && copies.share(chunk.key(), () -> fetchAndStore(chunk, Purpose.BACKGROUND));
    }

    private boolean fetchAndStore(Chunk chunk, Purpose purpose) throws IOException {
        NativeBuffer spare = spareBuffers.poll();
        NativeBuffer buffer = spare != null ? spare : NativeBuffer.allocate(Blob.CHUNK_BYTES + Blob.SLACK_BYTES);
        try (ChunkSource.Fetched fetched = chain.fetch(chunk, buffer, purpose)) {
            return fetched.store() && diskStore.contains(chunk); // A full catalog can fail to list a stored chunk.
        } catch (ChunkSource.NotSuppliedException e) {
            budget.refund(chunk);
            return false;
        } finally {
            if (!spareBuffers.offer(buffer)) {
                buffer.close();
            }
            if (queue.isClosed()) {
                freeSpareBuffers();
            }
        }
    }

    private void freeSpareBuffers() {
        for (NativeBuffer buffer; (buffer = spareBuffers.poll()) != null; ) {
            buffer.close();
        }
    }

    /** How many background copies are queued or running. */
    public int backlog() {
        return backgroundCopies.get();
    }

    @Override
    public void close() {
        queue.close();
        peerQueue.close();
        freeSpareBuffers();
    }
}
