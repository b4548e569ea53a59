package io.balefs.cache;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.SuppliedBy;
import io.balefs.cache.chunk.Peers;
import java.util.concurrent.atomic.LongAdder;

/** Counts the reads of a mount's files by where they were served from. Reads of a pack's index do not count. Any thread may call. */
final class ReadCounts {
    final LongAdder local = new LongAdder();
    final LongAdder fromPeers = new LongAdder();
    final LongAdder fromSource = new LongAdder();

    /** The part of {@link #fromSource} that went to a shard. */
    final LongAdder fromShards = new LongAdder();

    private final Peers peers;

    ReadCounts(Peers peers) {
        this.peers = peers;
    }

    void countLocal(Chunk chunk) {
        if (chunk.blob().kind() != Blob.Kind.PACK_INDEX) {
            local.increment();
        }
    }

    /** A read that has waited for its whole chunk counts as a read from a peer if a peer owns the chunk. */
    void countRemote(Chunk chunk, SuppliedBy supplier) {
        if (chunk.blob().kind() == Blob.Kind.PACK_INDEX) {
            return;
        }
        if (supplier == SuppliedBy.PEER
                || (supplier == SuppliedBy.MEMORY && peers.ownerOf(chunk) == Peers.Owner.PEER)) {
            fromPeers.increment();
        } else {
            fromSource.increment();
            fromShards.add(chunk.blob().kind().isPacked() ? 1 : 0);
        }
    }
}
