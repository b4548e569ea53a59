package io.balefs.cluster.wire;

import io.github.bucket4j.Bucket;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.time.Duration;

/**
 * Takes the requests of other members, with a thread for each connection. Nothing is read from a connection until the other
 * side has shown the cluster's key. The numbers of connections, of handshakes and of requests a second are all bounded.
 */
public final class PeerServer implements AutoCloseable {
    static final Duration IDLE_LIMIT = Duration.ofSeconds(40);

    private static final int MAX_REQUESTS_PER_SECOND = 100_000;

    private final Acceptor<PeerConnection> acceptor;

    /** Answers requests. It sends exactly one reply for each, or throws, which ends the connection. */
    public interface Handler {
        void answer(PeerRequest request, PeerConnection connection) throws IOException;
    }

    private PeerServer(Acceptor<PeerConnection> acceptor) {
        this.acceptor = acceptor;
    }

    /** Listens on a port that the system chooses. Closing the {@link Deadlines} ends the connections. */
    public static PeerServer start(InetAddress address, ClusterTls tls, Deadlines deadlines, Handler handler)
            throws IOException {
        return start(address, tls, deadlines, MAX_REQUESTS_PER_SECOND, handler);
    }

    static PeerServer start(
            InetAddress address, ClusterTls tls, Deadlines deadlines, int requestsPerSecond, Handler handler)
            throws IOException {
        Bucket requests = Bucket.builder()
                .withNanosecondPrecision()
                .addLimit(limit ->
                        limit.capacity(requestsPerSecond).refillGreedy(requestsPerSecond, Duration.ofSeconds(1)))
                .build();
        Acceptor<PeerConnection> acceptor = new Acceptor<>(address);
        acceptor.start(new Acceptor.Service<>() {
            @Override
            public PeerConnection handshake(Socket plain) throws IOException {
                PeerConnection connection = deadlines.watch(plain, tls, false);
                try {
                    connection.handshake();
                    return connection;
                } catch (IOException e) {
                    connection.close();
                    throw e;
                }
            }

            @Override
            public void serve(PeerConnection connection) throws IOException {
                try (connection) {
                    while (!acceptor.isClosed()) {
                        PeerRequest request = connection.readRequest(IDLE_LIMIT);
                        if (requests.tryConsume(1)) {
                            handler.answer(request, connection);
                        } else {
                            connection.reply(PeerReply.DECLINED);
                        }
                    }
                }
            }
        });
        return new PeerServer(acceptor);
    }

    public int port() {
        return acceptor.port();
    }

    @Override
    public void close() {
        acceptor.close();
    }
}
