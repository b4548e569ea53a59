package io.balefs.cluster.group;

import io.balefs.util.Threads;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import org.jgroups.Address;
import org.jgroups.Event;
import org.jgroups.PhysicalAddress;
import org.jgroups.View;
import org.jgroups.conf.ClassConfigurator;
import org.jgroups.protocols.TCP;
import org.jspecify.annotations.Nullable;

/** JGroups's TCP with two changes: it learns where a member listens from the member's address, and a broadcast never connects. */
final class MemberTransport extends TCP {
    /** JGroups sends again whatever a member has missed beyond these. */
    private static final int MAX_WAITING_BROADCASTS = 64;

    /** The broadcasts for each member to which a thread is connecting. */
    private final Map<PhysicalAddress, Queue<byte[]>> waiting = new ConcurrentHashMap<>();

    MemberTransport() {
        setId(ClassConfigurator.getProtocolId(TCP.class));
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
     * One thread sends each broadcast to the members in turn. If that thread waited for the handshake of a frozen member, the
     * other members would miss its heartbeats, and would not get the view that drops the frozen one.
     */
    @Override
    protected void sendUnicasts(List<PhysicalAddress> members, byte[] data, int offset, int length) throws Exception {
        List<PhysicalAddress> connected = new ArrayList<>();
        for (PhysicalAddress member : members) {
            if (srv.connectionEstablishedTo(member)) {
                connected.add(member);
            } else {
                sendInBackground(member, Arrays.copyOfRange(data, offset, offset + length));
            }
        }
        super.sendUnicasts(connected, data, offset, length);
    }

    private void sendInBackground(PhysicalAddress member, byte[] message) {
        Queue<byte[]> fresh = new ArrayBlockingQueue<>(MAX_WAITING_BROADCASTS);
        Queue<byte[]> earlier = waiting.putIfAbsent(member, fresh);
        Objects.requireNonNullElse(earlier, fresh).offer(message);
        if (earlier == null && !Threads.tryStart("balefs-connect", () -> sendAll(member, fresh))) {
            waiting.remove(member);
        }
    }

    private void sendAll(PhysicalAddress member, Queue<byte[]> queue) {
        try {
            for (byte[] message; (message = queue.poll()) != null; ) {
                sendUnicast(member, message, 0, message.length);
            }
        } catch (Exception e) { // JGroups declares nothing narrower
            // The member cannot be reached, which failure detection deals with.
        } finally {
            waiting.remove(member);
        }
    }
}
