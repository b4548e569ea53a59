package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ChunkBufferPool.Lease;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Fetches the chunks of large files in parallel, ahead of their readers. Readers are served from memory as soon as a
 * chunk arrives, and it goes to disk afterwards if there is room.
 */
public final class Readahead implements AutoCloseable {
    private static final int THREADS = 12;

    private final @Nullable DiskChunkStore diskStore;
    private final PrefetchBudget budget;
    private final ChunkBufferPool pool = new ChunkBufferPool(Tuning.CURRENT);
    private final SequentialReadDetector detector = new SequentialReadDetector();
    private final ThreadPoolExecutor fetchers = Threads.pool("balefs-readahead", THREADS, ChunkBufferPool.BUFFERS);

    public Readahead(@Nullable DiskChunkStore diskStore, PrefetchBudget budget) {
        this.diskStore = diskStore;
        this.budget = budget;
    }

    /** Reads from a chunk that has arrived in memory; returns false if it has not. */
    public boolean readArrived(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        Lease lease = pool.find(chunk.key());
        if (lease != null && !lease.filled.isDone()) {
            pool.giveBack(lease, 0);
            return false;
        }
        return lease != null && copy(lease, offset, into, at, length);
    }

    /** Waits for the chunk if it is on its way, or worth fetching whole; otherwise returns false. */
    public boolean readAwaited(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        DiskChunkStore disk = diskFor(chunk);
        boolean keep = disk != null && disk.admits(chunk, length);
        Lease lease = pool.find(chunk.key());
        if (lease == null && keep) {
            start(chunk, true);
            lease = pool.find(chunk.key());
        }
        return lease != null && copy(lease, offset, into, at, length);
    }

    private boolean copy(Lease lease, int offset, NativeBuffer into, int at, int length) throws IOException {
        try {
            Threads.await(lease.filled);
            lease.buffer.copyTo(offset, into, at, length);
            return true;
        } catch (ErrnoException e) {
            return false; // the reader's own range may be fine; if it is not, its read will say so
        } finally {
            pool.giveBack(lease, length);
        }
    }

    /** Notes a read, and fetches ahead if it is part of a stream. */
    public void follow(Chunk chunk, int length) {
        int ahead = detector.note(chunk, length);
        for (int i = 1; i <= Math.abs(ahead); i++) {
            long index = chunk.index() + (ahead > 0 ? i : -i);
            if (index < 0 || index >= chunk.blob().chunks()) {
                return;
            }
            Chunk next = chunk.blob().chunk(index);
            DiskChunkStore disk = diskFor(next);
            if (disk == null || !disk.contains(next)) {
                start(next, false);
            }
        }
    }

    private void start(Chunk chunk, boolean awaited) {
        if (!budget.spend(chunk.length(), 0)) {
            return;
        }
        Lease lease = pool.lend(chunk.key(), chunk.length(), awaited);
        if (lease == null) {
            budget.earn(chunk.length());
        } else {
            fetchers.execute(() -> fill(chunk, lease));
        }
    }

    private void fill(Chunk chunk, Lease lease) {
        AtomicBoolean onDisk = new AtomicBoolean();
        DiskChunkStore disk = diskFor(chunk);
        IoSupplier<Boolean> fetch = () -> {
            chunk.blob().origin().read(chunk.start(), lease.buffer, 0, chunk.length());
            lease.filled.complete(true);
            onDisk.set(disk != null && disk.hasRoom(chunk.length()) && disk.store(chunk, lease.buffer));
            return true;
        };
        try {
            if (disk == null) {
                fetch.run();
            } else if (!disk.fetchOnce(chunk, fetch)) {
                onDisk.set(disk.read(chunk, 0, lease.buffer, 0, chunk.length()));
                lease.filled.complete(onDisk.get() || fetch.run());
            }
        } catch (IOException | RuntimeException | Error e) {
            lease.filled.completeExceptionally(e);
        } finally {
            pool.giveBack(lease, onDisk.get() ? chunk.length() : 0);
        }
    }

    private @Nullable DiskChunkStore diskFor(Chunk chunk) {
        return chunk.blob().kind() == Blob.Kind.VOLATILE_FILE ? null : diskStore;
    }

    @Override
    public void close() {
        Threads.stop(fetchers);
    }
}
