package io.balefs.cluster;

import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.wire.ClusterTls;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.util.Json;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Single requests to a member that a contact file names, and that may be long gone. */
final class MemberProbe {
    private static final Duration PATIENCE = Duration.ofSeconds(3);
    private static final int MAX_ANSWER_BYTES = 64 << 10;

    private MemberProbe() {}

    /** The members of a member's group; none if the member does not answer, or is in no group. */
    static List<GroupMember> viewOf(GroupMember member, long sourceId, ClusterTls tls, Deadlines deadlines) {
        List<GroupMember> view =
                GroupMember.decodeAll(ask(member, PeerRequest.of(PeerRequest.Kind.MEMBERS, sourceId), tls, deadlines));
        return view.contains(member) ? view : List.of(); // another member may have come to use the same port
    }

    /** Returns null if the member does not answer. */
    static @Nullable MemberStatus statusOf(GroupMember member, long sourceId, ClusterTls tls, Deadlines deadlines) {
        try {
            return Json.MAPPER.readValue(
                    ask(member, PeerRequest.of(PeerRequest.Kind.STATUS, sourceId), tls, deadlines), MemberStatus.class);
        } catch (IOException e) {
            return null;
        }
    }

    /** The answer has no bytes if the member declines or fails. */
    private static byte[] ask(GroupMember member, PeerRequest request, ClusterTls tls, Deadlines deadlines) {
        try (PeerClient client = new PeerClient(member.requestAddress(), tls, deadlines, cause -> {})) {
            ByteBuffer answer = ByteBuffer.allocate(MAX_ANSWER_BYTES);
            return Arrays.copyOf(
                    answer.array(), client.ask(request, answer, PATIENCE).length());
        }
    }
}
