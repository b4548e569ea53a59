package io.balefs.cluster.wire;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Asks one other member, over as many connections as there are threads that ask. Idle connections are kept for a while. A
 * member that has failed is left alone for a time that doubles with each failure, so its readers wait once and not for every
 * read. Any thread may call.
 */
public final class PeerClient implements AutoCloseable {

    /** This is less than the time for which a server keeps an idle connection, so a kept connection is still open. */
    private static final Duration IDLE_LIMIT = PeerServer.IDLE_LIMIT.dividedBy(2);

    private static final int CONNECT_MILLIS = 1500;
    private static final long MIN_REST_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** Finding out that a member is still silent costs a reader seconds, whereas a refused connection costs nothing. */
    private static final long MIN_REST_AFTER_SILENCE_NANOS = TimeUnit.SECONDS.toNanos(15);

    private static final long MAX_REST_NANOS = TimeUnit.SECONDS.toNanos(60);

    /** A reply is slow if it takes longer than this, plus its time at {@link #SLOW_NANOS_PER_BYTE}. */
    private static final long SLOW_NANOS = TimeUnit.MILLISECONDS.toNanos(150);

    private static final long SLOW_NANOS_PER_BYTE = 1000;
    private static final int MAX_SLOW_REPLIES_IN_A_ROW = 8;
    private static final int SLOW_REPLIES_PER_SILENCE = 3;

    private final InetSocketAddress address;
    private final ClusterTls tls;
    private final Deadlines deadlines;
    private final Consumer<IOException> onFailure;
    private final Deque<Idle> idle = new ConcurrentLinkedDeque<>();
    private final AtomicInteger slowReplies = new AtomicInteger();

    @GuardedBy("this")
    private long restNanos = MIN_REST_NANOS;

    private volatile long restsUntilNanos = System.nanoTime();
    private volatile boolean closed;

    private record Idle(PeerConnection connection, long sinceNanos) {}

    /** {@code onFailure} hears why the member is being left alone, once for each time. */
    public PeerClient(InetSocketAddress address, ClusterTls tls, Deadlines deadlines, Consumer<IOException> onFailure) {
        this.address = address;
        this.tls = tls;
        this.deadlines = deadlines;
        this.onFailure = onFailure;
    }

    /** Whether the member is being left alone after a failure. */
    public boolean isResting() {
        return System.nanoTime() - restsUntilNanos < 0;
    }

    /**
     * Sends a request. The data of the reply is put at the start of {@code into}, and has passed the reply's checksum. Any
     * failure counts as {@link PeerReply#DECLINED}.
     *
     * @param patience for how long the member may go on saying that it is working on the request
     */
    public PeerReply ask(PeerRequest request, ByteBuffer into, Duration patience) {

        return ask(request, into, patience, null, PeerConnection.SILENCE);
    }

    /** As {@link #ask}, for a caller that cannot wait longer than this in all, even for a member that is silent. */
    public PeerReply askWithin(PeerRequest request, ByteBuffer into, Duration limit) {
        return ask(request, into, limit, limit, PeerConnection.SILENCE);
    }

    /** As {@link #ask}, for a caller that holds up no reader, and so can wait for a member that is busy. */
    public PeerReply askPatiently(PeerRequest request, ByteBuffer into) {
        return ask(request, into, PeerConnection.BUSY_SILENCE, null, PeerConnection.BUSY_SILENCE);
    }

    private PeerReply ask(
            PeerRequest request, ByteBuffer into, Duration patience, @Nullable Duration limit, Duration silence) {
        if (isResting() || closed || request.name().length > PeerRequest.MAX_NAME_BYTES) {
            return PeerReply.DECLINED;
        }
        PeerConnection connection = null;
        try {
            connection = connect(limit);
            connection.setSilence(silence);
            PeerReply reply = exchange(connection, request, into, patience);
            if (reply != null) {
                keep(connection);
                return reply;
            }
        } catch (IOException e) {
            boolean timedOut = e instanceof SocketTimeoutException || (connection != null && connection.isAborted());
            if (timedOut && limit != null) {
                // A busy member can miss so short a limit, and one that waits for a congested source is not at fault.
                noteSlow(connection != null && connection.neededFetch() ? 1 : SLOW_REPLIES_PER_SILENCE);
            } else {
                rest(
                        timedOut ? new IOException("it does not answer in time") : e,
                        timedOut ? MIN_REST_AFTER_SILENCE_NANOS : MIN_REST_NANOS);
            }
        }
        if (connection != null) {
            connection.close();
        }
        return PeerReply.DECLINED;
    }

    /** Returns null if the caller's patience has run out. */
    private @Nullable PeerReply exchange(
            PeerConnection connection, PeerRequest request, ByteBuffer into, Duration patience) throws IOException {
        long startNanos = System.nanoTime();
        connection.send(request);
        PeerReply reply = connection.readReply();
        for (; reply.status() == PeerReply.Status.WAIT; reply = connection.readReply()) {
            if (System.nanoTime() - startNanos > patience.toNanos()) {
                noteSlow(1);
                return null;
            }
        }
        if (reply.length() > into.limit()) {
            throw new ProtocolException("it has sent more than was asked for");
        }
        connection.readData(into, reply.length());
        if (reply.status() == PeerReply.Status.DATA
                && PeerConnection.checksumOf(into, reply.length()) != reply.checksum()) {
            throw new ProtocolException("its data has failed the checksum");
        }
        if (System.nanoTime() - startNanos <= SLOW_NANOS + SLOW_NANOS_PER_BYTE * reply.length()) {
            slowReplies.set(0);
        } else if (!connection.neededFetch()) { // the source would have been no faster for this node
            noteSlow(1);
        }
        return reply;
    }

    private void noteSlow(int replies) {
        if (slowReplies.addAndGet(replies) >= MAX_SLOW_REPLIES_IN_A_ROW) {
            slowReplies.set(0);
            noteFailure(new IOException("it answers too slowly"));
        }
    }

    /** Leaves the member alone for a while. Failures that come together, or during a rest, count as one. */
    public void noteFailure(IOException cause) {
        rest(cause, MIN_REST_NANOS);
    }

    private void rest(IOException cause, long minNanos) {
        synchronized (this) {
            long nowNanos = System.nanoTime();
            if (closed || isResting()) {
                return;
            }
            boolean failedLately = nowNanos - restsUntilNanos < MAX_REST_NANOS;
            long thisRestNanos = Math.max(minNanos, failedLately ? restNanos : 0);
            restsUntilNanos = nowNanos + thisRestNanos;
            restNanos = Math.min(MAX_REST_NANOS, 2 * thisRestNanos);
        }
        closeIdle();
        onFailure.accept(cause);
    }

    /** A new connection shakes hands when it is first written to. */
    private PeerConnection connect(@Nullable Duration limit) throws IOException {
        for (Idle kept; (kept = idle.pollFirst()) != null; ) {
            if (System.nanoTime() - kept.sinceNanos < IDLE_LIMIT.toNanos() && !kept.connection.isAborted()) {
                kept.connection.limit(limit);
                return kept.connection;
            }
            kept.connection.close();
        }
        long startNanos = System.nanoTime();
        Socket plain = new Socket(Proxy.NO_PROXY);
        try {
            plain.connect(address, limit == null ? CONNECT_MILLIS : (int) limit.toMillis());
        } catch (IOException e) {
            plain.close();
            throw e;
        }
        PeerConnection connection = deadlines.watch(plain, tls, true);
        connection.limit(limit == null ? null : limit.minusNanos(System.nanoTime() - startNanos));
        return connection;
    }

    /** The connection that was used last is used next, so the surplus ones sink to the end and expire there. */
    private void keep(PeerConnection connection) {
        connection.limit(null);
        connection.allow(IDLE_LIMIT.plus(PeerConnection.SILENCE));
        idle.addFirst(new Idle(connection, System.nanoTime()));
        Idle oldest = idle.peekLast();
        if (oldest != null && oldest.connection.isAborted() && idle.removeLastOccurrence(oldest)) {
            oldest.connection.close();
        }
        if (closed) {
            closeIdle();
        }
    }

    private void closeIdle() {
        for (Idle kept; (kept = idle.poll()) != null; ) {
            kept.connection.close();
        }
    }

    @Override
    public void close() {
        closed = true;
        closeIdle();
    }
}
