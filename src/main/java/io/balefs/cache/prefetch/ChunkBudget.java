package io.balefs.cache.prefetch;

import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.Peers;
import io.balefs.cache.chunk.SourceBandwidth;

/**
 * Decides how much one mount may fetch beyond what its readers ask for. Each read earns a multiple of its size, and fetching
 * a whole chunk spends the chunk's size. So the source sends at most 64 MiB plus 20 times what readers asked for.
 *
 * <p>The nodes of a job that do not share chunks would each fetch the whole dataset. So a mount's allowance is divided by
 * the number of the job's groups, where a node without a group counts as one. Other nodes' chunks have an allowance of
 * their own, so that copying them cannot use up what this node needs for the chunks that it owns. Any thread may call.
 */
public final class ChunkBudget {
    // These numbers are below 64 MiB and 20 to leave room for the range reads themselves and for the pack index.
    private static final long INITIAL_BYTES = 48 << 20;
    private static final int PER_BYTE = 18;
    private static final int PER_INDEX_BYTE = 3;
    private static final long MAX_BYTES = 16L << 30;

    /** Every node needs the start of the pack's index, however many nodes there are. */
    private static final long MIN_INITIAL_BYTES = 4 << 20;

    /** Readahead has to earn more than it spends, or it could never get ahead of its reader. */
    private static final int MIN_PER_LARGE_FILE_BYTE = 2;

    /** Copies of other nodes' shards are made slowly, because they share the network with the job. */
    private static final int COPIES_PER_SHARD_BYTE = 4;

    private final Peers peers;
    private final int jobNodes;
    private final SourceBandwidth bandwidth;
    private final PrefetchBudget fromSource;
    private final PrefetchBudget fromPeers = new PrefetchBudget(INITIAL_BYTES, MAX_BYTES);

    public ChunkBudget(Peers peers, int jobNodes, SourceBandwidth bandwidth) {
        this.peers = peers;
        this.jobNodes = jobNodes;
        this.bandwidth = bandwidth;
        long initialBytes =
                peers.equals(Peers.NONE) ? Math.max(MIN_INITIAL_BYTES, INITIAL_BYTES / jobNodes) : INITIAL_BYTES;
        fromSource = new PrefetchBudget(initialBytes, MAX_BYTES);
    }

    /** Notes a read by one of this mount's readers. */
    public void noteRead(Blob.Kind kind, int length) {
        int nodes = peers.nodes();
        fromSource.earn((long) length * perByte(kind, nodes));
        if (nodes > 1) {
            fromPeers.earn((long) length * (kind.isLarge() ? perByte(kind, nodes) : COPIES_PER_SHARD_BYTE));
        }
    }

    /** Notes a read that this mount answers for another node. */
    public void noteReadForPeer(Blob.Kind kind, int length) {
        fromSource.earn((long) length * perByte(kind, peers.nodes()));
    }

    private int perByte(Blob.Kind kind, int nodes) {
        if (kind == Blob.Kind.PACK_INDEX) {
            return PER_INDEX_BYTE;
        }
        // In a group, a read earns on the reader's node and on the owner's. A read of a large file earns a third time,
        // because the owner fetches such a chunk whenever another node's budget has paid for it.
        int earners = nodes == 1 ? 1 : kind.isLarge() ? 3 : 2;
        int groups = (jobNodes + nodes - 1) / nodes;
        return Math.max(kind.isLarge() ? MIN_PER_LARGE_FILE_BYTE : 1, PER_BYTE / (earners * groups));
    }

    /** Pays for fetching a whole chunk, if the chunk is one that this node may fetch whole and {@code reserveBytes} are left. */
    boolean spend(Chunk chunk, long reserveBytes) {
        Peers.Owner owner = peers.ownerOf(chunk);
        if (owner == Peers.Owner.PEER) {
            return chunk.isVerifiable() && fromPeers.spend(chunk.length(), reserveBytes);
        }
        // A reader waits for a large file's chunk, so the fetch cannot wait for bandwidth and is left out instead.
        // A chunk that other nodes want too is fetched all the same, or each node would read it by itself.
        boolean wantedByGroup = owner == Peers.Owner.THIS_NODE && peers.nodes() > 1;
        boolean allowed = chunk.blob().kind().isLarge()
                ? wantedByGroup || bandwidth.hasRoom()
                : owner != Peers.Owner.FAILING_PEER;
        return allowed && fromSource.spend(chunk.length(), reserveBytes);
    }

    /** Gives back what was spent on a chunk that has not been fetched after all. */
    void refund(Chunk chunk) {
        (isFromPeer(chunk) ? fromPeers : fromSource).earn(chunk.length());
    }

    boolean isFromPeer(Chunk chunk) {
        return peers.ownerOf(chunk) == Peers.Owner.PEER;
    }

    /** Pays for fetching a small file that is not packed. */
    public boolean spendOnFile(long bytes) {
        return fromSource.spend(bytes, 0);
    }
}
