package io.balefs.stage;

import io.balefs.source.Patience;
import io.balefs.stage.Blob.Chunk;
import io.balefs.stage.ChunkPool.Loan;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Io;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Fetches the chunks of large files in parallel, ahead of their readers. Readers are served from memory as soon as a
 * chunk arrives, and it goes to disk afterwards if there is room.
 */
final class Readahead implements AutoCloseable {
    private static final int THREADS = 12;

    private final @Nullable Shelf shelf;
    private final Credit credit;
    private final ChunkPool pool = new ChunkPool();
    private final Streams streams = new Streams();
    private final ThreadPoolExecutor fetchers = Threads.pool("balefs-readahead", THREADS, ChunkPool.BUFFERS);

    Readahead(@Nullable Shelf shelf, Credit credit) {
        this.shelf = shelf;
        this.credit = credit;
    }

    /** Reads from a chunk that has arrived in memory; returns false if it has not. */
    boolean readArrived(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        Loan loan = pool.find(chunk.key());
        if (loan != null && !loan.filled.isDone()) {
            pool.giveBack(loan, 0);
            return false;
        }
        return loan != null && copy(loan, offset, into, at, length);
    }

    /** Waits for the chunk if it is on its way, or worth fetching whole; otherwise returns false. */
    boolean readAwaited(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        Patience.LONG.require();
        Shelf disk = diskFor(chunk);
        boolean keep = disk != null && disk.admits(chunk, length);
        Loan loan = pool.find(chunk.key());
        if (loan == null && keep) {
            start(chunk, true);
            loan = pool.find(chunk.key());
        }
        return loan != null && copy(loan, offset, into, at, length);
    }

    private boolean copy(Loan loan, int offset, NativeBuffer into, int at, int length) throws IOException {
        try {
            Threads.await(loan.filled);
            loan.buffer.copyTo(offset, into, at, length);
            return true;
        } catch (ErrnoException e) {
            return false; // the reader's own range may be fine; if it is not, its read will say so
        } finally {
            pool.giveBack(loan, length);
        }
    }

    /** Notes a read, and fetches ahead if it is part of a stream. */
    void follow(Chunk chunk, int length) {
        int ahead = streams.note(chunk, length);
        for (int i = 1; i <= Math.abs(ahead); i++) {
            long index = chunk.index() + (ahead > 0 ? i : -i);
            if (index < 0 || index >= chunk.blob().chunks()) {
                return;
            }
            Chunk next = chunk.blob().chunk(index);
            Shelf disk = diskFor(next);
            if (disk == null || !disk.contains(next)) {
                start(next, false);
            }
        }
    }

    private void start(Chunk chunk, boolean awaited) {
        if (!credit.spend(chunk.length(), 0)) {
            return;
        }
        Loan loan = pool.lend(chunk.key(), chunk.length(), awaited);
        if (loan == null) {
            credit.earn(chunk.length());
        } else {
            fetchers.execute(() -> fill(chunk, loan));
        }
    }

    private void fill(Chunk chunk, Loan loan) {
        AtomicBoolean onDisk = new AtomicBoolean();
        Shelf disk = diskFor(chunk);
        Io<Boolean> fetch = () -> {
            chunk.blob().origin().read(chunk.start(), loan.buffer, 0, chunk.length());
            loan.filled.complete(true);
            onDisk.set(disk != null && disk.hasRoom(chunk.length()) && disk.store(chunk, loan.buffer));
            return true;
        };
        try {
            if (disk == null) {
                fetch.run();
            } else if (!disk.fetchOnce(chunk, fetch)) {
                onDisk.set(disk.read(chunk, 0, loan.buffer, 0, chunk.length()));
                loan.filled.complete(onDisk.get() || fetch.run());
            }
        } catch (IOException | RuntimeException | Error e) {
            loan.filled.completeExceptionally(e);
        } finally {
            pool.giveBack(loan, onDisk.get() ? chunk.length() : 0);
        }
    }

    private @Nullable Shelf diskFor(Chunk chunk) {
        return chunk.blob().kind() == Blob.Kind.VOLATILE_FILE ? null : shelf;
    }

    @Override
    public void close() {
        Threads.stop(fetchers);
    }
}
