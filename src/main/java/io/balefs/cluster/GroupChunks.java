package io.balefs.cluster;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cache.chunk.Peers;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.OptionalInt;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Takes chunks and ranges from the members that own them, and verifies what they send. Any thread may call. */
final class GroupChunks implements Peers {
    // For how long an owner may wait for the source. Giving up early would only add to the source's load.
    private static final Duration RANGE_PATIENCE = Duration.ofSeconds(3);
    private static final Duration CHUNK_PATIENCE = Duration.ofSeconds(15);
    private static final Duration WARM_PATIENCE = Duration.ofMinutes(2);

    private static final Duration DISOWNED = Duration.ofSeconds(5);
    private static final int MAX_DISOWNED = 16_384;

    private final GroupNodes nodes;
    private final JoinWait joinWait;
    private final LongSupplier sourceId;
    private final Traffic traffic;

    /**
     * The chunks that their owners cannot keep, as when an owner has no disk or another pack. This node treats them as it
     * would without a group, or nobody would ever stage them.
     */
    private final Cache<CacheKey, Boolean> disowned = Caffeine.newBuilder()
            .maximumSize(MAX_DISOWNED)
            .expireAfterWrite(DISOWNED)
            .executor(Runnable::run)
            .build();

    /** {@code sourceId} stands for the group's source in requests. It is known by the time that there is a group. */
    GroupChunks(GroupNodes nodes, JoinWait joinWait, LongSupplier sourceId, Traffic traffic) {
        this.nodes = nodes;
        this.joinWait = joinWait;
        this.sourceId = sourceId;
        this.traffic = traffic;
    }

    @Override
    public Owner ownerOf(Chunk chunk) {
        Owners owners = nodes.owners();
        if (owners == null || chunk.blob().sharing() == null) {
            return Owner.NOBODY;
        }
        long owner = owners.ownerOf(keyOf(chunk));
        if (owner == nodes.self()) {
            return Owner.THIS_NODE;
        }
        if (owners.healthyClient(owner) == null) {
            return Owner.FAILING_PEER;
        }
        return disowned.getIfPresent(chunk.key()) == null ? Owner.PEER : Owner.NOBODY;
    }

    private static byte[] nameOf(Chunk chunk) {
        return requireNonNull(chunk.blob().sharing()).name();
    }

    private static int keyOf(Chunk chunk) {
        return Ring.keyOf(nameOf(chunk), chunk.index());
    }

    private @Nullable PeerClient clientOfOwner(Chunk chunk) {
        Owners owners = nodes.owners();
        return owners == null ? null : owners.healthyClient(owners.ownerOf(keyOf(chunk)));
    }

    @Override
    public int nodes() {
        return nodes.count();
    }

    @Override
    public void awaitGroup(Purpose purpose) throws InterruptedIOException {
        joinWait.await(purpose != Purpose.BACKGROUND);
    }

    @Override
    public boolean readRange(Chunk chunk, int offset, NativeBuffer into, int at, int length) {
        PeerClient owner = clientOfOwner(chunk);
        PeerRequest request = new PeerRequest(
                PeerRequest.Kind.RANGE,
                sourceId.getAsLong(),
                nodes.self(),
                nameOf(chunk),
                chunk.index(),
                offset,
                length);
        return owner != null
                && accept(
                        owner,
                        noteIfDisowned(chunk, owner.ask(request, into.bytes().slice(at, length), RANGE_PATIENCE)),
                        length,
                        OptionalInt.empty());
    }

    @Override
    public boolean fetch(Chunk chunk, NativeBuffer into, Purpose purpose) {
        PeerClient owner = clientOfOwner(chunk);
        if (owner == null) {
            return false;
        }
        PeerRequest.Kind kind =
                switch (purpose) {
                    case READER -> PeerRequest.Kind.CHUNK_FOR_READER;
                    case BACKGROUND -> PeerRequest.Kind.CHUNK_FOR_COPY;
                    case WARM -> PeerRequest.Kind.CHUNK_FOR_WARM;
                };
        PeerReply reply = ask(owner, kind, chunk, into);
        if (reply.status() == PeerReply.Status.REFERRAL) {
            // The owner's checksum is passed on, so that the node in between is not believed.
            if (fetchFrom(
                    reply.node(),
                    PeerRequest.Kind.CHUNK_BY_REFERRAL,
                    chunk,
                    into,
                    OptionalInt.of(chunk.checksum().orElse(reply.checksum())))) {
                return true;
            }
            reply = ask(owner, kind, chunk, into); // an owner does not refer the same node twice
        }
        return accept(owner, noteIfDisowned(chunk, reply), chunk.length(), chunk.checksum());
    }

    private PeerReply noteIfDisowned(Chunk chunk, PeerReply ownersReply) {
        if (ownersReply.status() == PeerReply.Status.CANNOT_KEEP) {
            disowned.put(chunk.key(), true);
        }
        return ownersReply;
    }

    @Override
    public void reportDamage(Chunk chunk) {
        PeerClient owner = clientOfOwner(chunk);
        if (owner != null) {
            owner.ask(requestFor(PeerRequest.Kind.VERIFY, chunk), ByteBuffer.allocate(0), RANGE_PATIENCE);
        }
    }

    @Override
    public boolean fetchFromEarlierOwner(Chunk chunk, NativeBuffer into) {
        Owners owners = nodes.owners();
        return owners != null
                && owners.earlierOwnersOf(keyOf(chunk)).stream()
                        .anyMatch(node ->
                                fetchFrom(node, PeerRequest.Kind.CHUNK_IF_CACHED, chunk, into, chunk.checksum()));
    }

    private boolean fetchFrom(long node, PeerRequest.Kind kind, Chunk chunk, NativeBuffer into, OptionalInt checksum) {
        Owners owners = nodes.owners();
        PeerClient peer = owners == null ? null : owners.healthyClient(node);
        return peer != null && accept(peer, ask(peer, kind, chunk, into), chunk.length(), checksum);
    }

    @Override
    public boolean stage(Chunk chunk) {
        PeerClient owner = clientOfOwner(chunk);
        return owner != null
                && owner.ask(requestFor(PeerRequest.Kind.STAGE, chunk), ByteBuffer.allocate(0), WARM_PATIENCE)
                                .status()
                        == PeerReply.Status.DATA;
    }

    private PeerReply ask(PeerClient peer, PeerRequest.Kind kind, Chunk chunk, NativeBuffer into) {
        Duration patience = kind == PeerRequest.Kind.CHUNK_FOR_WARM ? WARM_PATIENCE : CHUNK_PATIENCE;
        return peer.ask(requestFor(kind, chunk), into.bytes().slice(0, chunk.length()), patience);
    }

    private PeerRequest requestFor(PeerRequest.Kind kind, Chunk chunk) {
        return new PeerRequest(kind, sourceId.getAsLong(), nodes.self(), nameOf(chunk), chunk.index(), 0, 0);
    }

    /** The data has passed the reply's own checksum. That checksum must also be the expected one, if one is known. */
    private boolean accept(PeerClient peer, PeerReply reply, int length, OptionalInt expected) {
        if (reply.status() != PeerReply.Status.DATA) {
            return false;
        }
        if (reply.length() != length || expected.orElse(reply.checksum()) != reply.checksum()) {
            peer.noteFailure(new IOException("it has sent wrong bytes"));
            return false;
        }
        traffic.bytesFromPeers.add(length);
        return true;
    }
}
