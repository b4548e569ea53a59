package io.balefs.cluster;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cluster.group.GroupMember;
import io.balefs.util.Clock;
import io.balefs.vfs.api.CheckGroup;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Knows which members are sweeping, and so works out this member's {@link CheckGroup.Share}. A member without a job checks
 * nothing, so the files are divided only among those that say now and then that they sweep. Any thread may call.
 */
final class Sweepers {
    private static final long ANNOUNCE_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final long EXPIRE_NANOS = TimeUnit.SECONDS.toNanos(25);

    private final int jobNodes;
    private final Clock clock;

    @GuardedBy("this")
    private final Map<UUID, Heard> heard = new HashMap<>();

    @GuardedBy("this")
    private long ownRotations;

    /** Whether this is the oldest member that sweeps, whose count of rotations turns everybody's slices. */
    @GuardedBy("this")
    private boolean isLeader;

    @GuardedBy("this")
    private List<GroupMember> members = List.of();

    @GuardedBy("this")
    private @Nullable GroupMember self;

    @GuardedBy("this")
    private long nextAnnouncementNanos;

    private volatile CheckGroup.Share share = CheckGroup.Share.WHOLE;

    private record Heard(long rotations, long atNanos) {}

    /** The mount's budget for checks has been divided by {@code jobNodes} already. */
    Sweepers(int jobNodes, Clock clock) {
        this.jobNodes = jobNodes;
        this.clock = clock;
    }

    CheckGroup.Share share() {
        return share;
    }

    synchronized void setMembers(@Nullable GroupMember own, List<GroupMember> view) {
        self = own;
        members = view;
        nextAnnouncementNanos = 0; // a newcomer has not heard who sweeps
        update();
    }

    /** Notes that this member sweeps. Returns whether the group is due to be told. */
    synchronized boolean noteOwnSweep(long rotations) {
        boolean turnsGroup = rotations != ownRotations && isLeader;
        ownRotations = rotations;
        if (!turnsGroup && clock.nanos() < nextAnnouncementNanos) {
            return false;
        }
        nextAnnouncementNanos = clock.nanos() + ANNOUNCE_NANOS;
        update();
        return true;
    }

    synchronized void noteSweepOf(GroupMember member, long rotations) {
        heard.put(member.id(), new Heard(rotations, clock.nanos()));
        update();
    }

    @GuardedBy("this")
    private void update() {
        heard.values().removeIf(last -> clock.nanos() - last.atNanos > EXPIRE_NANOS);
        if (self == null || !members.contains(self)) {
            share = CheckGroup.Share.WHOLE;
            return;
        }
        List<GroupMember> sweeping = new ArrayList<>();
        for (GroupMember member : members) {
            if (member.equals(self) || heard.containsKey(member.id())) {
                sweeping.add(member);
            }
        }
        GroupMember leader = sweeping.get(0);
        isLeader = leader.equals(self);
        // The leader's id is random, so short jobs do not always give the same slice to the same node.
        long turn =
                leader.id().hashCode() + (isLeader ? ownRotations : requireNonNull(heard.get(leader.id())).rotations);
        int slice = Math.floorMod(turn + sweeping.indexOf(self), sweeping.size());
        share = new CheckGroup.Share(sweeping.size(), slice, factorFor(sweeping), factorFor(members));
    }

    /** The mounts of one node divide the node's budget among themselves, so only nodes count here. */
    private double factorFor(List<GroupMember> sharing) {
        return Math.min(
                1,
                (double) jobNodes
                        / (double) sharing.stream()
                                .map(GroupMember::node)
                                .distinct()
                                .count());
    }
}
