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
import org.jspecify.annotations.Nullable;

/**
 * Answers other members' requests for data and checks, from one mount. Whatever the mount cannot supply is declined, and the
 * asker then goes to the source, where it meets any error itself. Each request has a thread of its own.
 */
final class PeerAnswers implements AutoCloseable {
    private final GroupView view;
    private final ChunkSupplier chunks;
    private final Traffic traffic;
    private final Referrals referrals;
    private final SendBuffers buffers = new SendBuffers();

    PeerAnswers(GroupView view, ChunkSupplier chunks, Traffic traffic, Clock clock) {
        this.view = view;
        this.chunks = chunks;
        this.traffic = traffic;
        referrals = new Referrals(clock);
    }

    void answerDirectory(PeerRequest request, PeerConnection connection) throws IOException {
        SourcePath path = SourcePath.parse(request.name());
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

    /** The request must be of one of the kinds that name a chunk. */
    void answerChunk(PeerRequest request, PeerConnection connection) throws IOException {
        Chunk chunk = orNull(() -> chunkOf(request));
        if (chunk != null && request.kind() == PeerRequest.Kind.RANGE) {
            sendRange(chunk, request.offset(), request.length(), connection);
        } else if (chunk == null || !succeeds(() -> obtain(chunk, request.kind()))) {
            connection.reply(PeerReply.DECLINED);
        } else if (request.kind() == PeerRequest.Kind.STAGE) {
            connection.reply(new byte[0]);
        } else {
            sendWhole(chunk, request, connection);
        }
    }

    private @Nullable Chunk chunkOf(PeerRequest request) throws IOException {
        SharedName name = SharedName.decode(request.name());
        Blob blob = name == null ? null : view.findBlob(name);
        Chunk chunk = blob == null || request.number() >= blob.chunks() ? null : blob.chunk(request.number());
        return chunk != null && request.offset() + request.length() <= chunk.length() ? chunk : null;
    }

    private boolean obtain(Chunk chunk, PeerRequest.Kind kind) throws IOException {
        return switch (kind) {
            case CHUNK_FOR_READER -> chunks.obtain(chunk, Purpose.READER);
            case CHUNK_FOR_COPY -> chunks.obtain(chunk, Purpose.BACKGROUND);
            case CHUNK_FOR_WARM, STAGE -> chunks.obtain(chunk, Purpose.WARM);
            default -> chunks.awaitArrival(chunk, kind == PeerRequest.Kind.CHUNK_IF_CACHED);
        };
    }

    private void sendRange(Chunk chunk, int offset, int length, PeerConnection connection) throws IOException {
        buffers.use(length, buffer -> {
            boolean found = length > 0 && succeeds(() -> chunks.readRange(chunk, offset, buffer, length));
            send(found ? PeerReply.data(length, buffer.crc32c(0, length)) : PeerReply.DECLINED, buffer, connection);
        });
    }

    private void sendWhole(Chunk chunk, PeerRequest request, PeerConnection connection) throws IOException {
        boolean asOwner = request.kind() != PeerRequest.Kind.CHUNK_IF_CACHED
                && request.kind() != PeerRequest.Kind.CHUNK_BY_REFERRAL;
        Referrals.Wave wave = asOwner ? referrals.waveOf(chunk.key()) : new Referrals.Wave();
        OptionalLong referredTo = wave.join(request.askingNode());
        if (referredTo.isPresent() && wave.checksum.isPresent()) {
            connection.reply(PeerReply.referral(referredTo.getAsLong(), wave.checksum.getAsInt()));
            return;
        }
        buffers.use(chunk.length(), buffer -> {
            OptionalInt checksum = chunks.readWhole(chunk, buffer);
            if (checksum.isEmpty()) {
                connection.reply(PeerReply.DECLINED);
                return;
            }
            wave.checksum = checksum;
            send(
                    referredTo.isPresent()
                            ? PeerReply.referral(referredTo.getAsLong(), checksum.getAsInt())
                            : PeerReply.data(chunk.length(), checksum.getAsInt()),
                    buffer,
                    connection);
        });
    }

    private void send(PeerReply reply, NativeBuffer data, PeerConnection connection) throws IOException {
        connection.reply(reply, data.bytes());
        traffic.bytesToPeers.add(reply.length());
    }

    /** A call to the mount that may have no result. */
    private interface Search<T> {
        @Nullable
        T run() throws IOException;
    }

    private static <T> @Nullable T orNull(Search<T> search) {
        try {
            return search.run();
        } catch (IOException e) {
            return null; // a fault of the source has been logged where it happened
        }
    }

    private static boolean succeeds(Search<Boolean> call) {
        return Boolean.TRUE.equals(orNull(call));
    }

    @Override
    public void close() {
        buffers.close();
    }
}
