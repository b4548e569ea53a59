package io.balefs.cluster;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.util.Clock;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The nodes of this member's group as they come and go: a client for each, and the present {@link Owners}. Any thread may call.
 *
 * <p>A node that is lost keeps its chunks for a few seconds, because its supervisor may be restarting it. A node that has said
 * that it is leaving gives them up at once.
 */
final class GroupNodes {
    private static final long KEEP_LOST_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final long self;
    private final Function<GroupMember, PeerClient> newClient;
    private final Clock clock;

    /** The members of the view, with the oldest first. */
    @GuardedBy("this")
    private List<GroupMember> members = List.of();

    @GuardedBy("this")
    private final Map<GroupMember, PeerClient> clients = new HashMap<>();

    @GuardedBy("this")
    private final Map<Long, Long> lostAtNanos = new HashMap<>();

    @GuardedBy("this")
    private final Set<GroupMember> leaving = new HashSet<>();

    private volatile @Nullable Owners owners;

    GroupNodes(long self, Function<GroupMember, PeerClient> newClient, Clock clock) {
        this.self = self;
        this.newClient = newClient;
        this.clock = clock;
    }

    long self() {
        return self;
    }

    /** Null while this mount is in no group. */
    @Nullable
    Owners owners() {
        return owners;
    }

    /** How many nodes are in the group; 1 while this mount is in none. */
    int count() {
        Owners now = owners;
        return now == null ? 1 : now.count();
    }

    synchronized void setMembers(List<GroupMember> view) {
        for (GroupMember member : members) {
            if (!view.contains(member) && !leaving.remove(member)) {
                lostAtNanos.put(member.node(), clock.nanos());
            }
        }
        members = view;
        update();
    }

    synchronized void noteLeaving(GroupMember member) {
        // The view without the member can overtake its message.
        if (members.contains(member) ? leaving.add(member) : lostAtNanos.remove(member.node()) != null) {
            update();
        }
    }

    /** Moves the chunks of the nodes that have been lost for too long. The member calls this from time to time. */
    synchronized void forgetLost() {
        if (lostAtNanos.values().removeIf(atNanos -> clock.nanos() - atNanos > KEEP_LOST_NANOS)) {
            update();
        }
    }

    @GuardedBy("this")
    private void update() {
        // Of a node's members, the newest answers: an older one may be a daemon that has died and is not known to have.
        Map<Long, GroupMember> newest = new LinkedHashMap<>();
        for (GroupMember member : members) {
            if (!leaving.contains(member)) {
                newest.put(member.node(), member);
            }
        }
        lostAtNanos.keySet().removeAll(newest.keySet());
        for (GroupMember member : List.copyOf(clients.keySet())) {
            if (!member.equals(newest.get(member.node()))) {
                clients.remove(member).close();
            }
        }
        Map<Long, PeerClient> byNode = new HashMap<>();
        for (GroupMember member : newest.values()) {
            if (member.node() != self) {
                byNode.put(member.node(), clients.computeIfAbsent(member, newClient));
            }
        }
        Set<Long> owning = new LinkedHashSet<>(newest.keySet());
        owning.addAll(lostAtNanos.keySet());
        owners = newest.containsKey(self) ? new Owners(self, owning, byNode) : null;
    }
}
