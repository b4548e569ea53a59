package io.balefs.cluster.group;

import io.balefs.cluster.wire.ClusterTls;
import io.balefs.cluster.wire.GroupPort;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jgroups.Address;
import org.jgroups.BytesMessage;
import org.jgroups.JChannel;
import org.jgroups.Message;
import org.jgroups.Receiver;
import org.jgroups.View;
import org.jgroups.conf.ClassConfigurator;
import org.jgroups.protocols.Discovery;
import org.jgroups.protocols.FD_ALL3;
import org.jgroups.protocols.FILE_PING;
import org.jgroups.protocols.FRAG2;
import org.jgroups.protocols.MERGE3;
import org.jgroups.protocols.PerDestinationBundler;
import org.jgroups.protocols.PingData;
import org.jgroups.protocols.TCP;
import org.jgroups.protocols.UNICAST3;
import org.jgroups.protocols.VERIFY_SUSPECT2;
import org.jgroups.protocols.pbcast.GMS;
import org.jgroups.protocols.pbcast.NAKACK2;
import org.jgroups.protocols.pbcast.STABLE;
import org.jgroups.stack.DiagnosticsHandler;
import org.jgroups.util.DefaultSocketFactory;
import org.jgroups.util.LazyThreadFactory;
import org.jgroups.util.Responses;
import org.jspecify.annotations.Nullable;

/**
 * The JGroups channel of one member, which gives membership, failure detection, the choice of a coordinator, the merging of
 * split groups and reliable broadcast. It uses only TCP with mutual TLS. It never reads the shared filesystem, which may
 * stall: {@code Membership} tells it whom to contact. Any thread may call.
 */
final class GroupChannel implements AutoCloseable {

    private static final int HEARTBEAT_MILLIS = 5000;

    /** A member that is silent for this long is suspected, and a handshake or a connection that is silent for this long is ended. */
    private static final int FAILURE_MILLIS = 20_000;

    private static final int MIN_VERIFY_MILLIS = 2000;

    /**
     * A member that has just joined is busy with a TLS handshake for every other member, and can be slow to show that it is alive.
     * Dropping that member would only cause more handshakes. So the larger the group, the longer a suspected member is given.
     */
    private static final int VERIFY_MILLIS_PER_MEMBER = 400;

    private static final int CONNECT_MILLIS = 1500;

    /** How long a member that has connected may take to send its address, which JGroups does first. */
    private static final int GREETING_MILLIS = 5000;

    private static final int JOIN_MILLIS = 3000;
    private static final int MAX_JOIN_ATTEMPTS = 20;

    private static final int LEAVE_MILLIS = 500;
    private static final int MERGE_INTERVAL_MILLIS = 4000;

    /** A member that does not answer its coordinator within half of this time is left out of a merge. */
    private static final int MERGE_TIMEOUT_MILLIS = 20_000;

    // Every member has buffers for every other, so they are small.
    private static final int STREAM_BUFFER_BYTES = 4096;
    private static final int BUNDLE_BYTES = 4000;
    private static final int FRAGMENT_BYTES = 3500;
    private static final int BUNDLE_QUEUE = 1024;
    private static final int MAX_MESSAGE_BYTES = 1 << 20;
    private static final int MAX_THREADS = 16;

    private final JChannel channel;
    private final KnownCoordinators discovery;

    /** Hears from the group, on threads of JGroups, which must not be held up. */
    interface Listener {
        /** The members, with the oldest first. */
        void onView(List<GroupMember> members);

        void onMessage(GroupMember sender, byte[] message);
    }

    private GroupChannel(JChannel channel, KnownCoordinators discovery) {
        this.channel = channel;
        this.discovery = discovery;
    }

    private static long verifyMillis(int members) {
        return Math.max(MIN_VERIFY_MILLIS, (long) VERIFY_MILLIS_PER_MEMBER * members);
    }

    /**
     * The longest that a group of this size takes to drop a frozen member. Suspecting the member and verifying the suspicion
     * both run on timers, so each can be up to a heartbeat late.
     */
    static Duration timeToDrop(int members) {
        return Duration.ofMillis(FAILURE_MILLIS + 2L * HEARTBEAT_MILLIS + verifyMillis(members));
    }

    /** Opens the port for a channel. The caller closes the port after the channel. */
    static GroupPort openPort(InetAddress address, ClusterTls tls) throws IOException {
        return GroupPort.open(address, tls, FAILURE_MILLIS);
    }

    /** Prepares a channel, which does nothing until {@link #connect}. */
    static GroupChannel of(GroupMember self, GroupPort port, ClusterTls tls, Listener listener) throws IOException {
        KnownCoordinators discovery = new KnownCoordinators();
        VERIFY_SUSPECT2 verifier = new VERIFY_SUSPECT2().setTimeout(MIN_VERIFY_MILLIS);
        try {
            JChannel channel = new JChannel(
                    transport(self, port, tls),
                    discovery,
                    new MERGE3().setMinInterval(MERGE_INTERVAL_MILLIS / 2).setMaxInterval(MERGE_INTERVAL_MILLIS),
                    new FD_ALL3().<FD_ALL3>setInterval(HEARTBEAT_MILLIS).setTimeout(FAILURE_MILLIS),
                    verifier,
                    new NAKACK2().useMcastXmit(false),
                    new UNICAST3(),
                    new STABLE(),
                    new GMS()
                            .printLocalAddress(false)
                            .setJoinTimeout(JOIN_MILLIS)
                            .setMergeTimeout(MERGE_TIMEOUT_MILLIS)
                            .setLeaveTimeout(LEAVE_MILLIS),
                    new FRAG2().setFragSize(FRAGMENT_BYTES));
            channel.name(self.describe()).addAddressGenerator(() -> MemberAddresses.addressOf(self));
            channel.setDiscardOwnMessages(true).setReceiver(new Adapter(listener, verifier));
            return new GroupChannel(channel, discovery);
        } catch (Exception e) { // JGroups declares nothing narrower
            throw new IOException(e.getMessage(), e);
        }
    }

    private static TCP transport(GroupMember self, GroupPort port, ClusterTls tls) throws Exception {
        TCP tcp = new MemberTransport();
        tcp.setBindAddress(self.address()).setBindPort(self.groupPort()).setPortRange(0);
        tcp.setBufferedInputStreamSize(STREAM_BUFFER_BYTES).setBufferedOutputStreamSize(STREAM_BUFFER_BYTES);
        tcp.deferClientBindAddr(true).enableSuspectEvents(true).tcpNodelay(true).setMaxLength(MAX_MESSAGE_BYTES);
        tcp.setSockConnTimeout(CONNECT_MILLIS).setPeerAddrReadTimeout(GREETING_MILLIS);
        tcp.setThreadFactory(new LazyThreadFactory("balefs-group", true, false));
        tcp.getThreadPool().setMaxThreads(MAX_THREADS);
        // With one sender for all destinations, a member that does not answer would hold up the messages to the others.
        PerDestinationBundler bundler = new PerDestinationBundler();
        bundler.useSingleSenderThread(false);
        bundler.setCapacity(BUNDLE_QUEUE);
        bundler.setMaxSize(BUNDLE_BYTES);
        tcp.setBundler(bundler);
        // By default, diagnostics listen on a multicast socket, without TLS.
        tcp.setDiagnosticsHandler(
                new DiagnosticsHandler().setEnabled(false).enableUdp(false).enableTcp(false));
        DefaultSocketFactory sockets = new DefaultSocketFactory(tls.context()) {
            @Override
            public ServerSocket createServerSocket(String service) {
                return port;
            }
        };
        sockets.setSocketConfigurator(GroupChannel::limitWaits);
        tcp.setSocketFactory(sockets);
        return tcp;
    }

    /** JGroups would wait for ever for a frozen member's handshake. Between members, heartbeats keep this time from passing. */
    private static void limitWaits(Socket socket) {
        try {
            socket.setSoTimeout(FAILURE_MILLIS);
        } catch (SocketException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Joins the group of this coordinator. Without a coordinator, or if the coordinator does not answer, this founds a group. */
    void connect(String groupName, @Nullable GroupMember coordinator) throws IOException {
        setOtherCoordinators(coordinator == null ? List.of() : List.of(coordinator));
        try {
            channel.connect(groupName);
        } catch (Exception e) {
            throw new IOException(e.getMessage(), e);
        }
        setOtherCoordinators(List.of());
    }

    /** Names the coordinators of groups that should be one with this group. JGroups then merges them. */
    void setOtherCoordinators(List<GroupMember> coordinators) {
        discovery.coordinators = coordinators;
    }

    /**
     * Sends a message to every other member, without waiting. This works from the first view on, whereas {@code JChannel.send} would refuse
     * until {@link #connect} has returned. A closed channel drops the message.
     */
    void broadcast(byte[] message) {
        try {
            channel.down(new BytesMessage(null, message));
        } catch (RuntimeException e) {
            // Every message is only a hint.
        }
    }

    @Override
    public void close() {
        channel.close();
    }

    private record Adapter(Listener listener, VERIFY_SUSPECT2 verifier) implements Receiver {
        @Override
        public void viewAccepted(View view) {
            verifier.setTimeout(verifyMillis(view.size()));
            listener.onView(view.getMembers().stream()
                    .map(MemberAddresses::memberOf)
                    .filter(Objects::nonNull)
                    .toList());
        }

        /** Only plain bytes are taken, so no object is ever deserialized. */
        @Override
        public void receive(Message message) {
            GroupMember sender = MemberAddresses.memberOf(message.getSrc());
            if (sender != null && message instanceof BytesMessage && message.hasArray()) {
                listener.onMessage(
                        sender,
                        Arrays.copyOfRange(
                                message.getArray(), message.getOffset(), message.getOffset() + message.getLength()));
            }
        }
    }

    /** The discovery protocol, which answers with the coordinators that it has been told of, and with this member's own. */
    private static final class KnownCoordinators extends Discovery {
        volatile List<GroupMember> coordinators = List.of();

        KnownCoordinators() {
            setId(ClassConfigurator.getProtocolId(FILE_PING.class));
        }

        @Override
        public boolean isDynamic() {
            return true;
        }

        @Override
        protected void findMembers(@Nullable List<Address> wanted, boolean isInitial, Responses responses) {
            // A busy coordinator is worth many attempts to join, but one that cannot be reached is not.
            if (isInitial) {
                boolean givesUp = ((MemberTransport) getTransport()).hasSendFailed()
                        || Thread.currentThread().isInterrupted();
                stack.<GMS>findProtocol(GMS.class).setMaxJoinAttempts(givesUp ? 1 : MAX_JOIN_ATTEMPTS);
            }
            // A member that was dropped while frozen shows its coordinator its old view, and is merged in again.
            Stream.concat(coordinators.stream(), Stream.ofNullable(MemberAddresses.memberOf(current_coord)))
                    .forEach(member -> {
                        PingData found = new PingData(
                                        MemberAddresses.addressOf(member),
                                        true,
                                        member.describe(),
                                        MemberAddresses.physicalAddressOf(member))
                                .coord(true);
                        if (isInitial) {
                            responses.addResponse(found, true);
                        } else {
                            addResponse(found, true);
                        }
                    });
            responses.done();
        }
    }
}
