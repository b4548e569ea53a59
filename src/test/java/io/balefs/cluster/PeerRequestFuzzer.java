package io.balefs.cluster;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cache.chunk.Blob;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.SharedName;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ProtocolException;
import java.util.List;
import java.util.UUID;

/** A Jazzer target; {@code make fuzz} runs it. Whatever a member sends is refused, or is within the limits and survives encoding. */
public final class PeerRequestFuzzer {
    private PeerRequestFuzzer() {}

    public static List<byte[]> seeds() {
        byte[] name = new SharedName(false, SourcePath.of("models/weights.bin"), 42).encode();
        return List.of(
                new PeerRequest(PeerRequest.Kind.RANGE, 1, 2, name, 3, 4096, 65_536).encode(),
                new PeerRequest(
                                PeerRequest.Kind.DIRECTORY,
                                1,
                                2,
                                SourcePath.of("a/b").bytes(),
                                1_000_000,
                                0,
                                0)
                        .encode(),
                new Notice(Notice.Kind.CHANGES, 0, List.of(new Change(Change.Kind.FOUND, SourcePath.of("a/b"), 5)))
                        .encode(),
                GroupMember.encodeAll(
                        List.of(new GroupMember(new UUID(1, 2), 3, InetAddress.getLoopbackAddress(), 4, 5))));
    }

    public static void fuzzerTestOneInput(byte[] bytes) throws IOException {
        checkRequest(bytes);
        Notice notice = Notice.decode(bytes);
        if (notice != null) {
            notice.changes().forEach(change -> assertThat(change.path().names()).allMatch(Name::isValid));
        }
        List<GroupMember> members = GroupMember.decodeAll(bytes);
        assertThat(GroupMember.decodeAll(GroupMember.encodeAll(members))).isEqualTo(members);
    }

    private static void checkRequest(byte[] bytes) throws IOException {
        PeerRequest request;
        try {
            request = PeerRequest.read(new DataInputStream(new ByteArrayInputStream(bytes)));
        } catch (ProtocolException | EOFException e) {
            return;
        }
        assertThat(bytes).startsWith(request.encode());
        assertThat((long) request.offset() + request.length()).isBetween(0L, (long) Blob.CHUNK_BYTES);
        assertThat(request.name().length).isLessThanOrEqualTo(PeerRequest.MAX_NAME_BYTES);
        SharedName name = SharedName.decode(request.name());
        if (name != null) {
            assertThat(name.path().names()).isNotEmpty().allMatch(Name::isValid);
            assertThat(name.encode()).isEqualTo(request.name());
        }
        SourcePath directory = SourcePath.parse(request.name());
        if (directory != null) {
            assertThat(directory.bytes()).isEqualTo(request.name());
        }
    }
}
