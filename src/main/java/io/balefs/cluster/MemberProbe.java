package io.balefs.cluster;

import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.wire.ClusterTls;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.util.Json;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/** Single requests to a member that a contact file names, and that may be long gone. */
record MemberProbe(long sourceId, ClusterTls tls, Deadlines deadlines) {
    private static final Duration PATIENCE = Duration.ofSeconds(3);
    private static final int MAX_ANSWER_BYTES = 64 << 10;

    /** The members of a member's group; none if the member does not answer within a few seconds, or is in no group. */
    List<GroupMember> viewOf(GroupMember member) {
        return viewOf(member, (client, into) -> client.ask(membersRequest(), into, PATIENCE));
    }

    /** As {@link #viewOf(GroupMember)}, but waits longer. A node that took a busy member for dead would split the group. */
    List<GroupMember> awaitViewOf(GroupMember member) {
        return viewOf(member, (client, into) -> client.askPatiently(membersRequest(), into));
    }

    private PeerRequest membersRequest() {
        return PeerRequest.of(PeerRequest.Kind.MEMBERS, sourceId);
    }

    private List<GroupMember> viewOf(GroupMember member, BiFunction<PeerClient, ByteBuffer, PeerReply> question) {
        List<GroupMember> view = GroupMember.decodeAll(ask(member, question));
        return view.contains(member) ? view : List.of(); // another member may have come to use the same port
    }

    /** Returns null if the member does not answer. */
    @Nullable
    MemberStatus statusOf(GroupMember member) {
        PeerRequest request = PeerRequest.of(PeerRequest.Kind.STATUS, sourceId);
        try {
            return Json.MAPPER.readValue(
                    ask(member, (client, into) -> client.ask(request, into, PATIENCE)), MemberStatus.class);
        } catch (IOException e) {
            return null;
        }
    }

    /** The answer has no bytes if the member declines or fails. */
    private byte[] ask(GroupMember member, BiFunction<PeerClient, ByteBuffer, PeerReply> question) {
        try (PeerClient client = new PeerClient(member.requestAddress(), tls, deadlines, cause -> {})) {
            ByteBuffer answer = ByteBuffer.allocate(MAX_ANSWER_BYTES);
            return Arrays.copyOf(answer.array(), question.apply(client, answer).length());
        }
    }
}
