package io.balefs.cluster.wire;

import io.balefs.util.Threads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.Socket;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * Ends the connections whose time is up, and keeps the askers of slow requests informed. A socket's own timeout would not do:
 * it does not cover writing, and a peer that sends a byte now and then would never reach it. Any thread may call.
 */
public final class Deadlines implements AutoCloseable {
    private static final long TICK_MILLIS = 100;
    private static final long CLOSE_WAIT_MILLIS = 1000;

    private final Set<PeerConnection> connections = ConcurrentHashMap.newKeySet();
    private volatile @Nullable Thread thread;
    private volatile boolean closed;

    private Deadlines() {}

    public static Deadlines start() {
        Deadlines deadlines = new Deadlines();
        deadlines.thread = Threads.start("balefs-deadlines", deadlines::run);
        return deadlines;
    }

    /** Puts TLS over a socket, which the connection owns from now on, even if this fails. */
    PeerConnection watch(Socket plain, ClusterTls tls, boolean isClient) throws IOException {
        PeerConnection connection = new PeerConnection(plain, tls, isClient, connections::remove);
        connections.add(connection);
        if (closed) {
            connection.abort();
        }
        return connection;
    }

    private void run() {
        try {
            while (!closed) {
                Threads.sleep(TICK_MILLIS);
                long nowNanos = System.nanoTime();
                connections.forEach(connection -> connection.tick(nowNanos));
            }
        } catch (InterruptedIOException e) {
            // The mount is closing.
        }
    }

    /** Ends every connection, which wakes the threads that wait on them. */
    @Override
    public void close() {
        closed = true;
        Threads.interruptAndJoin(thread, CLOSE_WAIT_MILLIS);
        connections.forEach(PeerConnection::abort);
    }
}
