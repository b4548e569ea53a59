package io.balefs.measure.bench;

import io.balefs.sys.Host;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.ServerSocket;
import java.net.Socket;
import java.security.SecureRandom;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Stream;

/**
 * TCP connections from the first rank to each of the others, over which they meet after every step. The files of
 * {@link RankExchange} are far too slow for that, and would load the storage that is being measured.
 *
 * <p>The first rank listens only until the others have connected, and only on loopback if all are on its node. Each
 * side proves itself with a random token that went through the ranks' private directory. One thread at a time may call.
 */
final class RankLink implements AutoCloseable {
    private static final int HANDSHAKE_MILLIS = 2000;

    private final boolean isFirst;
    private final List<Socket> sockets;

    /** Where the first rank listens, and the tokens that a caller sends and that the first rank answers with. */
    private record Invitation(List<String> addresses, int port, long callToken, long answerToken) {}

    RankLink(boolean isFirst, List<Socket> sockets) {
        this.isFirst = isFirst;
        this.sockets = sockets;
    }

    /** If any rank cannot connect, each rank gets a link to no other, and the report says so. */
    static RankLink connect(BenchContext bench) throws IOException {
        RankExchange ranks = bench.ranks();
        RankLink link = new RankLink(ranks.isFirst(), new CopyOnWriteArrayList<>());
        if (ranks.size() > 1 && !(ranks.isFirst() ? link.invite(ranks) : link.call(ranks))) {
            link.close();
            bench.report()
                    .note(
                            "Some ranks could not reach the first one over TCP, so accelerators wait only for those of their own rank. That makes utilization look higher.");
        }
        return link;
    }

    private boolean invite(RankExchange ranks) throws IOException {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        boolean isLocal = ranks.nodes() == 1;
        try (ServerSocket listener = new ServerSocket(0, ranks.size(), isLocal ? loopback : null)) {
            SecureRandom random = new SecureRandom();
            Invitation invitation = new Invitation(
                    isLocal ? List.of(loopback.getHostAddress()) : ownAddresses(),
                    listener.getLocalPort(),
                    random.nextLong(),
                    random.nextLong());
            Threads.start("balefs-rank-link", () -> accept(listener, invitation));
            ranks.gather(invitation, Invitation.class);
            return !ranks.gather(true, Boolean.class).contains(false);
        }
    }

    /** The node's name comes first, since that is how a launcher reaches the node. */
    private static List<String> ownAddresses() throws IOException {
        return Stream.concat(
                        Stream.of(Host.name()),
                        NetworkInterface.networkInterfaces()
                                .flatMap(NetworkInterface::inetAddresses)
                                .filter(address -> !address.isLinkLocalAddress())
                                .sorted(Comparator.comparing(InetAddress::isLoopbackAddress))
                                .map(address -> address.getHostAddress().replaceFirst("%.*", "")))
                .toList();
    }

    private void accept(ServerSocket listener, Invitation invitation) {
        while (!listener.isClosed()) {
            try {
                shakeHands(listener.accept(), socket -> {
                    if (receive(socket) != invitation.callToken) {
                        throw new IOException("not a rank");
                    }
                    sockets.add(socket);
                    send(socket, invitation.answerToken);
                });
            } catch (IOException e) {
                // The listener has been closed, or the caller was not one of the ranks.
            }
        }
    }

    private boolean call(RankExchange ranks) throws IOException {
        Invitation invitation = ranks.gather(new Invitation(List.of(), 0, 0, 0), Invitation.class)
                .get(0);
        for (int i = 0; i < invitation.addresses.size() && sockets.isEmpty(); i++) {
            InetSocketAddress address = new InetSocketAddress(invitation.addresses.get(i), invitation.port);
            try {
                shakeHands(new Socket(), socket -> {
                    socket.connect(address, HANDSHAKE_MILLIS);
                    send(socket, invitation.callToken);
                    socket.setSoTimeout(HANDSHAKE_MILLIS * ranks.size());
                    if (receive(socket) != invitation.answerToken) {
                        throw new IOException("not the first rank");
                    }
                    sockets.add(socket);
                });
            } catch (IOException e) {
                // Another of the addresses may lead there.
            }
        }
        return !ranks.gather(!sockets.isEmpty(), Boolean.class).contains(false);
    }

    private interface Handshake {
        void run(Socket socket) throws IOException;
    }

    /** Closes the socket unless the handshake succeeds. */
    private void shakeHands(Socket socket, Handshake handshake) throws IOException {
        try {
            socket.setTcpNoDelay(true);
            socket.setKeepAlive(true);
            socket.setSoTimeout(HANDSHAKE_MILLIS);
            handshake.run(socket);
        } catch (IOException e) {
            sockets.remove(socket);
            socket.close();
            throw e;
        }
    }

    /** Waits for every rank to call this method, and returns the largest of their values. */
    long largest(long own) throws IOException {
        long largest = own;
        try {
            for (Socket socket : sockets) {
                socket.setSoTimeout(0); // stalled storage can hold a rank up for any time
                if (!isFirst) {
                    send(socket, own);
                }
                largest = Math.max(largest, receive(socket));
            }
            for (Socket socket : isFirst ? sockets : List.<Socket>of()) {
                send(socket, largest);
            }
        } catch (IOException e) {
            throw new UserError("another rank has failed or been stopped");
        }
        return largest;
    }

    private static void send(Socket socket, long value) throws IOException {
        new DataOutputStream(socket.getOutputStream()).writeLong(value);
    }

    private static long receive(Socket socket) throws IOException {
        return new DataInputStream(socket.getInputStream()).readLong();
    }

    @Override
    public void close() throws IOException {
        for (Socket socket : sockets) {
            socket.close();
        }
        sockets.clear();
    }
}
