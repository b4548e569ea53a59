package io.balefs.cache.chunk;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;

/** The last link of the chain, and the only caller of {@link Blob.Origin}. Whole chunks are paid for from the {@link SourceBandwidth}. */
public final class OriginChunkSource implements ChunkSource {
    private final SourceBandwidth bandwidth;

    public OriginChunkSource(SourceBandwidth bandwidth) {
        this.bandwidth = bandwidth;
    }

    @Override
    public boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return false;
    }

    @Override
    @MayRestart
    public SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        chunk.blob().origin().read(chunk.start() + offset, into, at, length);
        return SuppliedBy.ORIGIN;
    }

    @Override
    public Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException {
        if (purpose == Purpose.READER) {
            bandwidth.chargeWithoutWaiting(chunk.length());
        } else {
            bandwidth.await(chunk.length());
        }
        readRemote(chunk, 0, into, 0, chunk.length());
        return Fetched.IN_BUFFER;
    }
}
