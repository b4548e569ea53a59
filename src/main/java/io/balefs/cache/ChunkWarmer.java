package io.balefs.cache;

import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cache.chunk.PeerChunkSource;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.disk.DiskChunkStore;
import io.balefs.cache.prefetch.ShardPrefetcher;
import java.io.IOException;

/** Copies chunks to local disk for {@code balefs warm}, whatever the budget. Any thread may call. */
record ChunkWarmer(DiskChunkStore store, ShardPrefetcher copier, Peers peers, PeerChunkSource peerSource) {
    /**
     * Returns false if the chunk does not fit, even after evicting what has not been used since the given time. Another node's
     * chunk is left on that node's disk if it cannot be kept here.
     */
    boolean warm(Chunk chunk, long unusedSinceMillis) throws IOException {
        if (store.contains(chunk)) {
            return true;
        }
        peers.awaitGroup(Purpose.WARM);
        if (peers.ownerOf(chunk) == Peers.Owner.PEER) {
            // A copy evicts nothing, since what has not been used yet may be chunks that this node owns.
            return (chunk.isVerifiable() && store.hasRoom(chunk) && copier.copy(chunk)) || peerSource.stage(chunk);
        }
        boolean room = store.hasRoom(chunk)
                || (store.mayHaveUnusedSince(unusedSinceMillis) && store.makeRoom(chunk, unusedSinceMillis));
        return room && copier.copy(chunk);
    }
}
