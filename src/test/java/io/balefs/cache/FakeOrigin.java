package io.balefs.cache;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;

/** A file in which each aligned long holds its own offset. It records its reads, and can stall or fail whole chunks. */
public final class FakeOrigin implements Blob.Origin {
    /** The offsets of the reads of a whole chunk, each recorded before it stalls. */
    public final List<Long> chunkReads = new CopyOnWriteArrayList<>();

    public final List<Long> rangeReads = new CopyOnWriteArrayList<>();
    public volatile boolean failsChunks;

    private volatile CompletableFuture<Boolean> gate = CompletableFuture.completedFuture(true);

    public Blob blob(String name, int chunks, Blob.Kind kind) {
        return new Blob(CacheKey.NONE.with(ByteStrings.encode(name)), (long) chunks * Blob.CHUNK_BYTES, kind, this);
    }

    /** Like a stalled filesystem, a stalled read ignores interrupts. */
    public void stallChunks() {
        gate = new CompletableFuture<>();
    }

    public void resume() {
        gate.complete(true);
    }

    @Override
    public void read(long offset, NativeBuffer into, int at, int length) throws IOException {
        boolean whole = length == Blob.CHUNK_BYTES;
        (whole ? chunkReads : rangeReads).add(offset);
        if (whole && gate.join() && failsChunks) {
            throw new ErrnoException(Errno.EIO);
        }
        for (int i = 0; i < length; i += Long.BYTES) {
            into.bytes().putLong(at + i, offset + i);
        }
    }
}
