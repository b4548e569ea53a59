package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.cache.prefetch.ChunkBufferPool.Lease;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import io.balefs.util.SingleFlight;
import io.balefs.util.Threads;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The first link of the chain: one mount's chunks of large files that are in the {@link ChunkBufferPool} or on their way
 * there. {@link Readahead} decides which chunks to load. Readers are served as soon as a chunk arrives, and the thread
 * that loaded the chunk stores it afterwards. Any thread may call.
 *
 * <p>A load takes its buffer when it begins to run, so a load that is dropped from its queue holds nothing. A reader
 * that needs a queued load runs that load itself, so no reader depends on a free prefetch thread.
 */
public final class MemoryChunkSource implements ChunkSource, AutoCloseable {
    /** How long a reader leaves a queued load to the prefetch threads, which spares the reader the write to disk. */
    private static final long HEAD_START_NANOS = TimeUnit.MILLISECONDS.toNanos(2);

    private final ChunkBufferPool pool;
    private final ChunkSource next;
    private final ChunkBufferPool.Share share = new ChunkBufferPool.Share();

    /** A load is here until its chunk can be found in the pool, so a thread must look here first. */
    private final SingleFlight<CacheKey, Load> loads = new SingleFlight<>();

    public MemoryChunkSource(ChunkBufferPool pool, ChunkSource next) {
        this.pool = pool;
        this.next = next;
    }

    @Override
    public boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return (chunk.blob().kind().isLarge() && copy(chunk, offset, into, at, length))
                || next.readLocal(chunk, offset, into, at, length);
    }

    @Override
    @MayRestart
    public SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        if (chunk.blob().kind().isLarge()) {
            boolean loaded = awaitLoad(chunk);
            // A chunk that has been stored can lose its buffer before a waiting reader wakes.
            if (copy(chunk, offset, into, at, length) || (loaded && next.readLocal(chunk, offset, into, at, length))) {
                return SuppliedBy.MEMORY;
            }
        }
        return next.readRemote(chunk, offset, into, at, length);
    }

    /** The caller has a buffer of its own, so the pool is not used. */
    @Override
    public Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException {
        return next.fetch(chunk, into, purpose);
    }

    private boolean copy(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        Lease lease = pool.find(share, chunk.key());
        if (lease == null) {
            return false;
        }
        try {
            lease.buffer.copyTo(offset, into, at, length);
            return true;
        } finally {
            lease.release(length);
        }
    }

    /** Returns false if the chunk is not being loaded, or if the source refused the whole chunk. */
    @MayRestart
    public boolean awaitLoad(Chunk chunk) throws IOException {
        SingleFlight.Call<Load> call = loads.find(chunk.key());
        if (call == null) {
            return false;
        }
        try {
            Threads.finishesWithin(call, HEAD_START_NANOS);
            call.runOrAwait().storeIfLoadedByThisThread();
            return true;
        } catch (ErrnoException e) {
            return false; // The reader's own range may be readable. If it is not, reading that range reports the error.
        }
    }

    /** Whether the chunk is in memory. */
    public boolean has(Chunk chunk) {
        return pool.contains(share, chunk.key());
    }

    /** Whether the chunk is in memory or on its way. */
    boolean hasOrIsLoading(Chunk chunk) {
        return loads.find(chunk.key()) != null || has(chunk);
    }

    /**
     * Queues a chunk to be loaded into memory.
     *
     * @param awaited whether the caller is about to read the chunk, and so will run the load if the queue refuses it
     * @param onSkipped runs if this call leads to no fetch, for want of a buffer or because the chunk is loaded already
     */
    @NeverRestarts("another thread, or a later runOrAwait, does the load")
    void startLoad(Chunk chunk, boolean awaited, PrefetchScheduler.Queue queue, Runnable onSkipped) {
        Load load = new Load(chunk, awaited, onSkipped);
        Predicate<Runnable> executor = call -> {
            Runnable task = () -> {
                call.run();
                load.storeIfLoadedByThisThread();
            };
            load.accepted = queue.offer(task) || awaited;
            return load.accepted;
        };
        if (loads.start(chunk.key(), executor, load::run) == null || !load.accepted) {
            onSkipped.run();
        }
    }

    /** The fetch of one chunk into a buffer. Readers share {@link #run}, and do not wait for the store that follows. */
    private final class Load {
        private final Chunk chunk;
        private final boolean awaited;
        private final Runnable onSkipped;

        /** False if the load was refused, or if another load came first. Only the thread in {@link #startLoad} uses this field. */
        private boolean accepted;

        private volatile @Nullable Arrival arrival;

        Load(Chunk chunk, boolean awaited, Runnable onSkipped) {
            this.chunk = chunk;
            this.awaited = awaited;
            this.onSkipped = onSkipped;
        }

        Load run() throws IOException {
            Lease lease =
                    pool.contains(share, chunk.key()) ? null : pool.lease(share, chunk.key(), chunk.length(), awaited);
            if (lease == null) {
                onSkipped.run();
                return this;
            }
            try {
                arrival = new Arrival(Thread.currentThread(), lease, next.fetch(chunk, lease.buffer, Purpose.READER));
            } catch (IOException | RuntimeException | Error e) {
                lease.release(0);
                throw e;
            }
            lease.markFilled();
            return this;
        }

        void storeIfLoadedByThisThread() {
            Arrival mine = arrival;
            if (mine == null || !mine.loader.equals(Thread.currentThread())) {
                return;
            }
            arrival = null;
            boolean onDisk = false;
            try (Fetched fetched = mine.fetched) {
                onDisk = fetched.storeIfRoom();
            } finally {
                mine.lease.release(onDisk ? chunk.length() : 0);
            }
        }
    }

    /** What the thread that loaded a chunk holds until it has stored the chunk. */
    private record Arrival(Thread loader, Lease lease, Fetched fetched) {}

    /** Gives up this mount's buffers. Later reads go to the next link. */
    @Override
    public void close() {
        pool.close(share);
    }
}
