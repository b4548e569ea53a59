package io.balefs.cache.disk;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;

/**
 * The link of the chain that reads from local disk, and that stores what the later links fetch. It claims each chunk
 * before fetching it, so that the mounts which share the cache directory fetch the chunk once between them. It has no
 * state of its own, and any thread may call.
 */
public final class DiskChunkSource implements ChunkSource {
    private final DiskChunkStore store;
    private final ChunkSource next;

    public DiskChunkSource(DiskChunkStore store, ChunkSource next) {
        this.store = store;
        this.next = next;
    }

    @Override
    public boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return (chunk.blob().kind().isStorable() && store.read(chunk, offset, into, at, length))
                || next.readLocal(chunk, offset, into, at, length);
    }

    @Override
    @MayRestart
    public SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        return next.readRemote(chunk, offset, into, at, length);
    }

    @Override
    public Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException {
        if (!chunk.blob().kind().isStorable()) {
            return next.fetch(chunk, into, purpose);
        }
        ClaimedChunk claimed = new ClaimedChunk(chunk, into, store.claim(chunk));
        try {
            // Another mount may have stored the chunk while this thread waited for the claim.
            claimed.onDisk = store.read(chunk, 0, into, 0, chunk.length());
            if (!claimed.onDisk) {
                next.fetch(chunk, into, purpose).close();
            }
            return claimed;
        } catch (IOException | RuntimeException | Error e) {
            claimed.close();
            throw e;
        }
    }

    /** Only the thread that called {@link #fetch} uses this object. */
    private final class ClaimedChunk implements Fetched {
        private final Chunk chunk;
        private final NativeBuffer data;
        private final boolean holdsClaim;
        private boolean onDisk;

        ClaimedChunk(Chunk chunk, NativeBuffer data, boolean holdsClaim) {
            this.chunk = chunk;
            this.data = data;
            this.holdsClaim = holdsClaim;
        }

        @Override
        public boolean store() {
            onDisk = onDisk || store.store(chunk, data);
            return onDisk;
        }

        @Override
        public boolean storeIfRoom() {
            return onDisk || (store.hasRoom(chunk) && store());
        }

        @Override
        public void close() {
            if (holdsClaim) {
                store.releaseClaim(chunk);
            }
        }
    }
}
