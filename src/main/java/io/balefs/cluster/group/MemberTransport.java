package io.balefs.cluster.group;

import io.balefs.util.Threads;
import java.net.SocketTimeoutException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.RejectedExecutionException;
import org.jgroups.Address;
import org.jgroups.Event;
import org.jgroups.PhysicalAddress;
import org.jgroups.View;
import org.jgroups.blocks.cs.Connection;
import org.jgroups.conf.ClassConfigurator;
import org.jgroups.protocols.TCP;
import org.jspecify.annotations.Nullable;

/**
 * JGroups's TCP, changed so that a member's address says where the member listens, and so that TLS handshakes are few and hold
 * nothing up. A group of 64 needs 2,016 connections, and makes nearly all of them in its first seconds.
 */
final class MemberTransport extends TCP {
    /** JGroups sends again whatever a member has missed beyond these. */
    private static final int MAX_WAITING_BROADCASTS = 64;

    /** If a busy node began all its handshakes at once, all of them would time out, and would be begun again. */
    private static final int MAX_HANDSHAKES = 3;

    private static final int MAX_WAITING_HANDSHAKES = 256;
    private static final int RECONNECT_PAUSE_MILLIS = 100;

    /** The broadcasts for each member to which there is no connection yet. */
    private final Map<Address, Queue<byte[]>> waiting = new ConcurrentHashMap<>();

    private final Set<Address> connecting = ConcurrentHashMap.newKeySet();
    private final ExecutorService connector = Threads.pool("balefs-connect", MAX_HANDSHAKES, MAX_WAITING_HANDSHAKES);

    private volatile List<Address> viewMembers = List.of();

    MemberTransport() {
        setId(ClassConfigurator.getProtocolId(TCP.class));
    }

    /** Closing the channel calls this. A handshake that is under way ends by its timeout. */
    @Override
    public void destroy() {
        connector.shutdownNow();
        super.destroy();
    }

    boolean isConnectedTo(GroupMember member) {
        return srv.connectionEstablishedTo(MemberAddresses.physicalAddressOf(member));
    }

    @Override
    public @Nullable PhysicalAddress getPhysicalAddressFromCache(Address address) {
        PhysicalAddress cached = super.getPhysicalAddressFromCache(address);
        GroupMember member = cached == null ? MemberAddresses.memberOf(address) : null;
        return member == null ? cached : MemberAddresses.physicalAddressOf(member);
    }

    /** Broadcasts and the noticing of closed connections read the cache directly, so each view is put into it. */
    @Override
    public Object down(Event event) {
        if (event.getType() == Event.TMP_VIEW || event.getType() == Event.VIEW_CHANGE) {
            for (Address address : event.<View>getArg()) {
                GroupMember member = MemberAddresses.memberOf(address);
                if (member != null) {
                    addPhysicalAddressToCache(address, MemberAddresses.physicalAddressOf(member));
                }
            }
        }
        return super.down(event);
    }

    /**
     * Is called with each new view. JGroups would also close the connections of nodes that are still joining, which would then
     * have to connect again. Here, such a connection lasts until it times out.
     */
    @Override
    public void retainAll(Collection<Address> members) {
        List<Address> kept = new ArrayList<>();
        srv.forAllConnections((peer, connection) -> {
            if (!viewMembers.contains(peer)) {
                kept.add(peer);
            }
        });
        kept.addAll(members);
        super.retainAll(kept);
        viewMembers = List.copyOf(members);
        waiting.keySet().retainAll(members);
        members.forEach(this::connectInBackground);
    }

    /**
     * One thread sends each broadcast to the members in turn. If that thread waited for the handshake of a frozen member, the
     * other members would miss its heartbeats, and would not get the view that drops the frozen one.
     */
    @Override
    protected void sendUnicasts(List<PhysicalAddress> members, byte[] data, int offset, int length) throws Exception {
        List<PhysicalAddress> connected = new ArrayList<>();
        for (PhysicalAddress member : members) {
            if (srv.connectionEstablishedTo(member)) {
                sendWaiting(member);
                connected.add(member);
            } else {
                waiting.computeIfAbsent(member, unused -> new ArrayBlockingQueue<>(MAX_WAITING_BROADCASTS))
                        .offer(Arrays.copyOfRange(data, offset, offset + length));
                connectInBackground(member);
            }
        }
        super.sendUnicasts(connected, data, offset, length);
    }

    private void sendWaiting(Address member) {
        Queue<byte[]> queue = waiting.get(member);
        try {
            for (byte[] message; queue != null && (message = queue.poll()) != null; ) {
                send(member, message, 0, message.length);
            }
        } catch (Exception e) { // JGroups declares nothing narrower
            // The member cannot be reached, which failure detection deals with.
        }
    }

    /**
     * Of two members, only the one with the higher address connects, because that is the connection that JGroups would keep if
     * both did. The other member sends its waiting broadcasts with its next heartbeat.
     */
    private void connectInBackground(Address member) {
        if (srv.localAddress().compareTo(member) <= 0
                || srv.connectionEstablishedTo(member)
                || !connecting.add(member)) {
            return;
        }
        try {
            connector.execute(() -> {
                try {
                    connect(member);
                    sendWaiting(member);
                } catch (Exception e) {
                    // The next heartbeat tries again.
                } finally {
                    connecting.remove(member);
                }
            });
        } catch (RejectedExecutionException e) {
            connecting.remove(member);
        }
    }

    private void connect(Address member) throws Exception {
        Connection connection = srv.running() && viewMembers.contains(member) ? srv.getConnection(member) : null;
        if (!srv.running()) {
            srv.removeConnectionIfPresent(member, connection);
        }
    }

    /**
     * JGroups suspects a member whenever a connection to it closes, which also happens to a connection that was made twice or has
     * timed out. Here, the member is suspected only if it then turns a new connection down, as a process that has ended does.
     */
    @Override
    public void connectionClosed(Connection closed) {
        if (!closed.isClosedGracefully() && viewMembers.contains(closed.peerAddress())) {
            try {
                // This is the closed connection's own thread. A replacement may be on its way.
                Threads.sleep(RECONNECT_PAUSE_MILLIS);
                connect(closed.peerAddress());
            } catch (SocketTimeoutException e) {
                // The member is slow, frozen or cut off, and its heartbeats decide.
            } catch (Exception e) {
                super.connectionClosed(closed);
            }
        }
    }
}
