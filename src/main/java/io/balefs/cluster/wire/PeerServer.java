package io.balefs.cluster.wire;

import io.balefs.util.Threads;
import io.github.bucket4j.Bucket;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.concurrent.Semaphore;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * Takes the requests of other members, with a thread for each connection. Nothing is read from a connection until the other
 * side has shown the cluster's key. The numbers of connections, of handshakes and of requests a second are all bounded.
 */
public final class PeerServer implements AutoCloseable {
    static final Duration IDLE_LIMIT = Duration.ofSeconds(40);

    private static final int MAX_CONNECTIONS = 1024;
    private static final int MAX_HANDSHAKES = 64;
    private static final int MAX_REQUESTS_PER_SECOND = 100_000;
    private static final long PAUSE_AFTER_ERROR_MILLIS = 100;
    private static final long CLOSE_WAIT_MILLIS = 1000;

    private final ServerSocket listener;
    private final ClusterTls tls;
    private final Deadlines deadlines;
    private final Handler handler;
    private final Bucket requests;
    private final Semaphore connections = new Semaphore(MAX_CONNECTIONS);
    private final Semaphore handshakes = new Semaphore(MAX_HANDSHAKES);
    private volatile @Nullable Thread acceptor;

    /** Answers requests. It sends exactly one reply for each, or throws, which ends the connection. */
    public interface Handler {
        void answer(PeerRequest request, PeerConnection connection) throws IOException;
    }

    private PeerServer(
            ServerSocket listener, ClusterTls tls, Deadlines deadlines, int requestsPerSecond, Handler handler) {
        this.listener = listener;
        this.tls = tls;
        this.deadlines = deadlines;
        this.handler = handler;
        requests = Bucket.builder()
                .withNanosecondPrecision()
                .addLimit(limit ->
                        limit.capacity(requestsPerSecond).refillGreedy(requestsPerSecond, Duration.ofSeconds(1)))
                .build();
    }

    /** Listens on a port that the system chooses. Closing the {@link Deadlines} ends the connections. */
    public static PeerServer start(InetAddress address, ClusterTls tls, Deadlines deadlines, Handler handler)
            throws IOException {
        return start(address, tls, deadlines, MAX_REQUESTS_PER_SECOND, handler);
    }

    static PeerServer start(
            InetAddress address, ClusterTls tls, Deadlines deadlines, int requestsPerSecond, Handler handler)
            throws IOException {
        PeerServer server = new PeerServer(
                new ServerSocket(0, MAX_CONNECTIONS, address), tls, deadlines, requestsPerSecond, handler);
        try {
            server.acceptor = Threads.start("balefs-accept", server::acceptAll);
        } catch (UncheckedIOException e) {
            server.close();
            throw e.getCause();
        }
        return server;
    }

    public int port() {
        return listener.getLocalPort();
    }

    private void acceptAll() {
        try {
            while (!listener.isClosed()) {
                handshakes.acquire();
                if (!acceptOne()) {
                    handshakes.release();
                }
            }
        } catch (InterruptedException e) {
            // The server is closing.
        }
    }

    /** Returns whether a thread has taken over a connection. */
    private boolean acceptOne() throws InterruptedException {
        try {
            Socket plain = listener.accept();
            if (connections.tryAcquire()) {
                if (Threads.tryStart("balefs-peer", () -> serve(plain))) {
                    return true;
                }
                connections.release();
            }
            plain.close();
        } catch (IOException e) {
            Thread.sleep(PAUSE_AFTER_ERROR_MILLIS); // the process may be out of descriptors
        }
        return false;
    }

    private void serve(Socket plain) {
        try (PeerConnection connection = handshake(plain)) {
            while (!listener.isClosed()) {
                PeerRequest request = connection.readRequest(IDLE_LIMIT);
                if (requests.tryConsume(1)) {
                    handler.answer(request, connection);
                } else {
                    connection.reply(PeerReply.DECLINED);
                }
            }
        } catch (IOException e) {
            // The other side has gone, lacks the key, or has broken the protocol. It reports that itself.
        } finally {
            connections.release();
        }
    }

    private PeerConnection handshake(Socket plain) throws IOException {
        try {
            PeerConnection connection = deadlines.watch(plain, tls, false);
            try {
                connection.handshake();
                return connection;
            } catch (IOException e) {
                connection.close();
                throw e;
            }
        } finally {
            handshakes.release();
        }
    }

    @Override
    public void close() {
        IOUtils.closeQuietly(listener);
        Threads.interruptAndJoin(acceptor, CLOSE_WAIT_MILLIS);
    }
}
