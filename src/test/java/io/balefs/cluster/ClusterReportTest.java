package io.balefs.cluster;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.cluster.group.GroupMember;
import java.net.InetAddress;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

final class ClusterReportTest {
    @Test
    void membersAreListedOnceWhileADroppedCoordinatorStillHasItsOldView() {
        List<GroupMember> old = LongStream.range(0, 3)
                .mapToObj(node -> new GroupMember(UUID.randomUUID(), node, InetAddress.getLoopbackAddress(), 1, 2))
                .toList();
        List<List<GroupMember>> views = List.of(old, old.subList(1, 3));
        assertThat(views)
                .map(view -> ClusterReport.withoutDeparted(view, views))
                .containsExactly(old.subList(0, 1), old.subList(1, 3));
    }
}
