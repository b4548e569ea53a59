package io.balefs.cluster;

import io.balefs.cache.ChunkSupplier;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.chunk.Blob.Chunk;
import io.balefs.cache.chunk.ChunkSource.Purpose;
import io.balefs.cluster.wire.PeerConnection;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.source.SourcePath;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Clock;
import io.balefs.vfs.api.GroupView;
import io.balefs.vfs.api.SharedName;
import io.balefs.vfs.api.Sighting;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.OptionalInt;
import java.util.OptionalLong;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/**
 * Answers other members' requests for data and checks, from one mount. Whatever the mount cannot supply is declined, and the
 * asker then goes to the source, where it meets any error itself. Each request has a thread of its own.
 */
final class PeerAnswers implements AutoCloseable {
    /** Requests that are stuck on a stalled source must leave connections for those that this node's cache can answer. */
    private static final int MAX_FETCHING_REQUESTS = 512;

    private final GroupView view;
    private final ChunkSupplier chunks;
    private final Traffic traffic;
    private final Referrals referrals;
    private final SendBuffers buffers = new SendBuffers();
    private final Semaphore fetching = new Semaphore(MAX_FETCHING_REQUESTS);

    /** A call to the mount that may wait for the source, and may have no result. */
    private interface Search<T> {
        @Nullable
        T run() throws IOException;
    }

    PeerAnswers(GroupView view, ChunkSupplier chunks, Traffic traffic, Clock clock) {
        this.view = view;
        this.chunks = chunks;
        this.traffic = traffic;
        referrals = new Referrals(clock);
    }

    /** The request must name a directory or a chunk. */
    void answer(PeerRequest request, PeerConnection connection) throws IOException {
        if (request.kind() == PeerRequest.Kind.DIRECTORY) {
            answerDirectory(request, connection);
            return;
        }
        Chunk chunk = orNull(() -> chunkOf(request));
        if (chunk == null) {
            connection.reply(PeerReply.CANNOT_KEEP);
        } else if (!send(chunk, request, connection)) {
            connection.reply(
                    chunk.blob().kind().isPacked() && !chunks.hasRoomFor(chunk)
                            ? PeerReply.CANNOT_KEEP
                            : PeerReply.DECLINED);
        }
    }

    private void answerDirectory(PeerRequest request, PeerConnection connection) throws IOException {
        SourcePath path = SourcePath.parse(request.name());
        connection.noteFetch();
        Sighting seen = path == null ? null : orNull(() -> view.see(path, request.number()));
        if (seen == null) {
            connection.reply(PeerReply.DECLINED);
        } else {
            connection.reply(ByteBuffer.allocate(2 * Long.BYTES)
                    .putLong(seen.version())
                    .putLong(seen.ageNanos())
                    .array());
        }
    }

    private @Nullable Chunk chunkOf(PeerRequest request) throws IOException {
        SharedName name = SharedName.decode(request.name());
        Blob blob = name == null ? null : view.findBlob(name);
        Chunk chunk = blob == null || request.number() >= blob.chunks() ? null : blob.chunk(request.number());
        return chunk != null && request.offset() + request.length() <= chunk.length() ? chunk : null;
    }

    /** Returns false if no reply has been sent. */
    private boolean send(Chunk chunk, PeerRequest request, PeerConnection connection) throws IOException {
        return switch (request.kind()) {
            case RANGE -> request.length() > 0 && sendRange(chunk, request.offset(), request.length(), connection);
            case STAGE -> stage(chunk, connection);
            case VERIFY ->
                buffers.use(chunk.length(), buffer -> {
                    chunks.readWhole(chunk, buffer);
                    return false;
                });
            default ->
                (chunks.has(chunk) || fetch(connection, () -> obtain(chunk, request.kind())))
                        && sendWhole(chunk, request, connection);
        };
    }

    private boolean obtain(Chunk chunk, PeerRequest.Kind kind) throws IOException {
        return switch (kind) {
            case CHUNK_FOR_READER -> chunks.obtain(chunk, Purpose.READER);
            case CHUNK_FOR_COPY -> chunks.obtain(chunk, Purpose.BACKGROUND);
            case CHUNK_FOR_WARM -> chunks.obtain(chunk, Purpose.WARM);
            default -> chunks.awaitArrival(chunk, kind == PeerRequest.Kind.CHUNK_IF_CACHED);
        };
    }

    private boolean stage(Chunk chunk, PeerConnection connection) throws IOException {
        boolean kept = fetch(connection, () -> chunks.obtain(chunk, Purpose.WARM));
        if (kept) {
            connection.reply(new byte[0]);
        }
        return kept;
    }

    private boolean sendRange(Chunk chunk, int offset, int length, PeerConnection connection) throws IOException {
        SendBuffers.Use sendIfHere = buffer -> chunks.readRange(chunk, offset, buffer, length)
                && reply(PeerReply.data(length, buffer.crc32c(0, length)), buffer, connection);
        Search<Boolean> obtain = () -> {
            chunks.obtainRange(chunk, offset, length);
            return true;
        };
        return buffers.use(length, sendIfHere) || (fetch(connection, obtain) && buffers.use(length, sendIfHere));
    }

    private boolean sendWhole(Chunk chunk, PeerRequest request, PeerConnection connection) throws IOException {
        boolean asOwner = request.kind() != PeerRequest.Kind.CHUNK_IF_CACHED
                && request.kind() != PeerRequest.Kind.CHUNK_BY_REFERRAL;
        Referrals.Wave wave = asOwner ? referrals.waveOf(chunk.key()) : new Referrals.Wave();
        OptionalLong referredTo = wave.join(request.askingNode());
        if (referredTo.isPresent() && wave.checksum.isPresent()) {
            connection.reply(PeerReply.referral(referredTo.getAsLong(), wave.checksum.getAsInt()));
            return true;
        }
        return buffers.use(chunk.length(), buffer -> {
            OptionalInt checksum = chunks.readWhole(chunk, buffer);
            if (checksum.isEmpty()) {
                return false;
            }
            wave.checksum = checksum;
            return reply(
                    referredTo.isPresent()
                            ? PeerReply.referral(referredTo.getAsLong(), checksum.getAsInt())
                            : PeerReply.data(chunk.length(), checksum.getAsInt()),
                    buffer,
                    connection);
        });
    }

    /** Returns true, for the callers that say whether they have replied. */
    private boolean reply(PeerReply reply, NativeBuffer data, PeerConnection connection) throws IOException {
        connection.reply(reply, data.bytes());
        traffic.bytesToPeers.add(reply.length());
        return true;
    }

    private boolean fetch(PeerConnection connection, Search<Boolean> call) {
        connection.noteFetch();
        if (!fetching.tryAcquire()) {
            return false;
        }
        try {
            return Boolean.TRUE.equals(orNull(call));
        } finally {
            fetching.release();
        }
    }

    private static <T> @Nullable T orNull(Search<T> search) {
        try {
            return search.run();
        } catch (IOException e) {
            return null; // a fault of the source has been logged where it happened
        }
    }

    @Override
    public void close() {
        buffers.close();
    }
}
