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

    /** Whether the owners of the chunks that {@link #stage} has lately asked for have kept them. */
    private final Cache<CacheKey, Boolean> staged = remembered(REMEMBER_STAGED);

    private final Set<CacheKey> atOrigin = ConcurrentHashMap.newKeySet();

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
    public SuppliedBy readRemote(Chunk chunk, int offset, NativeBuffer into, int at, int length) throws IOException {
        if (peers.ownerOf(chunk) == Peers.Owner.PEER) {
            checkAccess(chunk);
            if (distrusted.getIfPresent(chunk.key()) == null && peers.readRange(chunk, offset, into, at, length)) {
                return SuppliedBy.PEER;
            }
        }
        return next.readRemote(chunk, offset, into, at, length);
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

    /** Reads the chunk's ranges from the source for a while. The owner is told, and a whole copy may still come from it. */
    public void distrust(Chunk chunk) {
        if (distrusted.asMap().putIfAbsent(chunk.key(), true) == null) {
            peers.reportDamage(chunk);
        }
    }
}
