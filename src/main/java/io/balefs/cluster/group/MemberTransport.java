package io.balefs.cluster.group;

import io.balefs.util.Threads;
import java.io.IOException;
import java.net.ConnectException;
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
import java.util.concurrent.TimeUnit;
import org.jgroups.Address;
import org.jgroups.Event;
import org.jgroups.PhysicalAddress;
import org.jgroups.View;
import org.jgroups.blocks.cs.Connection;
import org.jgroups.conf.ClassConfigurator;
import org.jgroups.protocols.TCP;
import org.jgroups.protocols.pbcast.GMS;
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

    /** The limit that the {@link WriteWatchdog} puts on one write. */
    private static final int WRITE_MILLIS = 2000;

    /** The time that JGroups is given to take a new connection into use. */
    private static final int SETTLE_MILLIS = 100;

    /** The time that is left for a replacement of a closed connection to arrive, and for an ending process to close its port. */
    private static final int RECONNECT_PAUSE_MILLIS = 100;

    /** The broadcasts that have yet to be sent to each member. */
    private final Map<Address, Queue<byte[]>> waiting = new ConcurrentHashMap<>();

    private final Set<Address> connecting = ConcurrentHashMap.newKeySet();
    private final ExecutorService connector = Threads.pool("balefs-connect", MAX_HANDSHAKES, MAX_WAITING_HANDSHAKES);

    private volatile List<Address> viewMembers = List.of();
    private volatile boolean hasSendFailed;

    MemberTransport() {
        setId(ClassConfigurator.getProtocolId(TCP.class));
    }

    /** Closing the channel calls this. A handshake that is under way ends by its timeout. */
    @Override
    public void destroy() {
        connector.shutdownNow();
        super.destroy();
    }

    /** Whether the last message for a single member has failed. While a node joins, all such messages are for the coordinator. */
    boolean hasSendFailed() {
        return hasSendFailed;
    }

    @Override
    public void send(Address member, byte[] data, int offset, int length) throws Exception {
        try {
            super.send(member, data, offset, length);
            hasSendFailed = false;
        } catch (IOException e) {
            hasSendFailed = true;
            throw e;
        }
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
    protected void sendUnicasts(List<PhysicalAddress> members, byte[] data, int offset, int length) {
        byte[] message = Arrays.copyOfRange(data, offset, offset + length);
        for (PhysicalAddress member : members) {
            waiting.computeIfAbsent(member, unused -> new ArrayBlockingQueue<>(MAX_WAITING_BROADCASTS))
                    .offer(message);
            connectInBackground(member);
        }
        sendWaiting();
    }

    /** Sends over the connections that exist, and makes none. */
    private void sendWaiting() {
        try (WriteWatchdog watchdog = new WriteWatchdog(getTimer(), WRITE_MILLIS)) {
            srv.forAllConnections((peer, connection) -> {
                Queue<byte[]> queue = waiting.get(peer);
                try {
                    for (byte[] message; queue != null && (message = queue.poll()) != null; ) {
                        watchdog.send(connection, message);
                    }
                } catch (Exception e) { // JGroups declares nothing narrower
                    // The connection has broken, which its own thread notices.
                }
            });
        }
    }

    /** JGroups calls this just before it takes the connection into use. */
    @Override
    public void connectionEstablished(Connection connection) {
        if (waiting.containsKey(connection.peerAddress())) {
            var unused = getTimer().schedule(this::sendWaiting, SETTLE_MILLIS, TimeUnit.MILLISECONDS);
        }
    }

    /** Of two members, only the one with the higher address connects. If both connected, JGroups would keep that one's connection. */
    private void connectInBackground(Address member) {
        if (srv.localAddress().compareTo(member) <= 0
                || srv.connectionEstablishedTo(member)
                || !connecting.add(member)) {
            return;
        }
        try {
            connector.execute(() -> {
                try {
                    connectOrDrop(member);
                    sendWaiting();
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

    /** A member's port is open for as long as the member exists. So a member that refuses a connection is dropped without verifying. */
    private void connectOrDrop(Address member) throws Exception {
        try {
            Connection connection = srv.running() && viewMembers.contains(member) ? srv.getConnection(member) : null;
            if (!srv.running()) { // stopping may have closed the other connections already
                srv.removeConnectionIfPresent(member, connection);
            }
        } catch (ConnectException e) {
            Address gone = logical_addr_cache.getByValue((PhysicalAddress) member);
            GMS membership = stack.findProtocol(GMS.class);
            if (gone != null && !membership.isLeaving()) {
                membership.up(new Event(Event.SUSPECT, List.of(gone)));
            }
        }
    }

    /**
     * JGroups suspects a member whenever a connection to it closes, which also happens to a connection that was made twice or has
     * timed out. Here, a new connection is tried first, on the closed connection's own thread.
     */
    @Override
    public void connectionClosed(Connection closed) {
        try {
            Threads.sleep(RECONNECT_PAUSE_MILLIS);
            connectOrDrop(closed.peerAddress());
        } catch (SocketTimeoutException e) {
            // The member is slow, frozen or cut off, and its heartbeats decide.
        } catch (Exception e) {
            super.connectionClosed(closed);
        }
    }
}
