package io.balefs.cache.chunk;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/**
 * The link of the chain that asks a chunk's owner before the source is asked. See {@link Peers}. Whatever the owner does not
 * supply is passed on to the next link, apart from background copies: if every node made its own, the source would send the
 * chunk once for each node. Any thread may call.
 */
public final class PeerChunkSource implements ChunkSource {
    private static final Duration DISTRUST = Duration.ofMinutes(1);
    private static final Duration REMEMBER_STAGED = Duration.ofSeconds(30);
    private static final int REMEMBERED_CHUNKS = 4096;

    private final Peers peers;
    private final ChunkSource next;

    /** The chunks of which a peer has sent a range that failed the pack's checksums. */
    private final Cache<CacheKey, Boolean> distrusted = remembered(DISTRUST);

    /** The chunks of which a peer has just sent a range, which its reader may still be verifying. */
    private final Cache<CacheKey, Boolean> justReceived = remembered(Duration.ofSeconds(5));

    /** Whether the owners of the chunks that {@link #stage} has lately asked for have kept them. */
    private final Cache<CacheKey, Boolean> staged = remembered(REMEMBER_STAGED);

    private final Set<CacheKey> atOrigin = ConcurrentHashMap.newKeySet();
    private final LongAdder shardRangesPassedOn = new LongAdder();
    private final LongAdder fileRangesPassedOn = new LongAdder();

    public PeerChunkSource(Peers peers, ChunkSource next) {
        this.peers = peers;
        this.next = next;
    }

    private static Cache<CacheKey, Boolean> remembered(Duration time) {
        return Caffeine.newBuilder()
                .maximumSize(REMEMBERED_CHUNKS)
                .expireAfterWrite(time)
                .executor(Runnable::run)
                .build();
    }

    @Override
    public boolean readLocal(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        return next.readLocal(chunk, offset, into, at, length);
    }

    @Override
    @MayRestart
    public void readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        if (peers.ownerOf(chunk) == Peers.Owner.PEER) {
            checkAccess(chunk);
            if (distrusted.getIfPresent(chunk.key()) == null && peers.readRange(chunk, offset, into, at, length)) {
                justReceived.put(chunk.key(), true);
                return;
            }
            if (chunk.blob().kind() != Blob.Kind.PACK_INDEX) {
                (chunk.blob().kind().isPacked() ? shardRangesPassedOn : fileRangesPassedOn).increment();
            }
        }
        next.readRemote(chunk, offset, into, at, length);
    }

    @Override
    public Fetched fetch(Chunk chunk, NativeBuffer into, Purpose purpose) throws IOException {
        if (chunk.blob().sharing() != null) {
            peers.awaitGroup(purpose);
        }
        Peers.Owner owner = peers.ownerOf(chunk);
        if (owner == Peers.Owner.NOBODY) {
            return next.fetch(chunk, into, purpose);
        }
        checkAccess(chunk);
        boolean isOwn = owner == Peers.Owner.THIS_NODE;
        if (chunk.isVerifiable()
                && (isOwn ? peers.fetchFromEarlierOwner(chunk, into) : peers.fetch(chunk, into, purpose))) {
            return Fetched.IN_BUFFER;
        }
        if (!isOwn && purpose == Purpose.BACKGROUND) {
            throw new NotSuppliedException();
        }
        atOrigin.add(chunk.key());
        try {
            return next.fetch(chunk, into, purpose);
        } finally {
            atOrigin.remove(chunk.key());
        }
    }

    private static void checkAccess(Chunk chunk) throws IOException {
        requireNonNull(chunk.blob().sharing()).checkAccess();
    }

    /** Whether the source is sending the chunk at this moment, so that waiting for the chunk means waiting for no other node. */
    public boolean isComingFromOrigin(Chunk chunk) {
        return atOrigin.contains(chunk.key());
    }

    /** Has the owner keep a chunk, and returns whether it does. All the files in a chunk share one request. */
    public boolean stage(Chunk chunk) {
        Boolean known = staged.getIfPresent(chunk.key());
        if (known == null) {
            known = peers.stage(chunk);
            staged.put(chunk.key(), known);
        }
        return known;
    }

    /** Whether a peer has sent a range of this chunk in the last few seconds. */
    public boolean hasJustReceived(Chunk chunk) {
        return justReceived.getIfPresent(chunk.key()) != null;
    }

    /** Reads the chunk's ranges from the source for a while. The owner is told, and a whole copy may still come from it. */
    public void distrust(Chunk chunk) {
        if (distrusted.asMap().putIfAbsent(chunk.key(), true) == null) {
            peers.reportDamage(chunk);
        }
    }

    /** How many reads of shards were meant for a peer and went to the source. */
    public long shardRangesPassedOn() {
        return shardRangesPassedOn.sum();
    }

    /** How many reads of large files were meant for a peer and went to the source. */
    public long fileRangesPassedOn() {
        return fileRangesPassedOn.sum();
    }
}
