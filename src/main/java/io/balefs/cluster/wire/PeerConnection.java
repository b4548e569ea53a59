package io.balefs.cluster.wire;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.ProtocolException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.zip.CRC32C;
import javax.net.ssl.SSLSocket;
import org.apache.commons.io.IOUtils;
import org.jspecify.annotations.Nullable;

/**
 * One TLS connection between two members. It carries one request at a time, and each request gets any number of {@code WAIT}
 * replies and then one other reply. One thread at a time uses a connection, apart from the thread of {@link Deadlines}.
 *
 * <pre>
 * A reply, big-endian:   0 u8 status, plus 128 once the member has had to fetch   1 u32 length   5 u32 checksum   9 u64 node   17 the data
 * </pre>
 */
public final class PeerConnection implements AutoCloseable {
    /** A member that says nothing for this long, while it should be answering, is taken to be frozen or cut off. */
    static final Duration SILENCE = Duration.ofSeconds(3);

    /** The silence that is allowed where no reader is waiting. A member is very busy while all the nodes of a job connect to it. */
    static final Duration BUSY_SILENCE = Duration.ofSeconds(15);

    private static final long WAIT_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(200);
    private static final long NO_DEADLINE_NANOS = TimeUnit.DAYS.toNanos(365);
    private static final int REPLY_BYTES = 17;
    private static final int FETCH_FLAG = 0x80;

    /** The most that one TLS record holds. */
    private static final int RECORD_BYTES = 16 << 10;

    private final Socket plain;
    private final SSLSocket socket;
    private final Consumer<PeerConnection> onClose;
    private final byte[] record = new byte[RECORD_BYTES];

    /** Is held to write, so that a {@code WAIT} cannot come inside or after the last reply. */
    private final ReentrantLock writing = new ReentrantLock();

    private volatile Duration silence = SILENCE;
    private volatile long deadlineNanos;
    private volatile long latestDeadlineNanos = System.nanoTime() + NO_DEADLINE_NANOS;
    private volatile boolean isWorking;
    private volatile boolean needsFetch;
    private volatile long nextWaitNanos;
    private volatile boolean aborted;

    PeerConnection(Socket plain, ClusterTls tls, boolean isClient, Consumer<PeerConnection> onClose)
            throws IOException {
        this.plain = plain;
        this.onClose = onClose;
        try {
            plain.setTcpNoDelay(true);
            socket = tls.secure(plain, isClient);
        } catch (IOException e) {
            plain.close();
            throw e;
        }
        deadlineNanos = System.nanoTime() + SILENCE.toNanos();
    }

    /** Ends the connection unless this method is called again within the time. */
    void allow(Duration time) {
        long nowNanos = System.nanoTime();
        deadlineNanos = nowNanos + Math.min(time.toNanos(), latestDeadlineNanos - nowNanos);
    }

    /** Lets the other side be silent for this long, in place of {@link #SILENCE}. */
    void setSilence(Duration time) {
        silence = time;
    }

    /** Keeps {@link #allow} from giving more than this much time in all, from now on. Null lifts the limit. */
    void limit(@Nullable Duration time) {
        latestDeadlineNanos = System.nanoTime() + (time == null ? NO_DEADLINE_NANOS : time.toNanos());
    }

    /** Tells the asker that this request has to wait for the source or for a third node, so the member itself is not slow. */
    public void noteFetch() {
        needsFetch = true;
    }

    /** Whether the member that has sent the last reply has called {@link #noteFetch}. */
    boolean neededFetch() {
        return needsFetch;
    }

    void handshake() throws IOException {
        allow(BUSY_SILENCE);
        socket.startHandshake();
    }

    boolean isAborted() {
        return aborted;
    }

    void send(PeerRequest request) throws IOException {
        needsFetch = false;
        allow(silence);
        socket.getOutputStream().write(request.encode());
    }

    @SuppressWarnings("EnumOrdinal")
    PeerReply readReply() throws IOException {
        allow(silence);
        input().readFully(record, 0, REPLY_BYTES);
        ByteBuffer reply = ByteBuffer.wrap(record);
        int status = reply.get(0) & (FETCH_FLAG - 1);
        needsFetch = (reply.get(0) & FETCH_FLAG) != 0;
        if (status >= PeerReply.Status.values().length || reply.getInt(1) < 0) {
            throw new ProtocolException("its reply makes no sense");
        }
        return new PeerReply(PeerReply.Status.values()[status], reply.getInt(1), reply.getInt(5), reply.getLong(9));
    }

    /** Reads the data of a reply to the start of a buffer. All of the data must arrive within the time of one silence. */
    void readData(ByteBuffer into, int length) throws IOException {
        allow(silence);
        DataInputStream in = input();
        for (int done = 0; done < length; done += RECORD_BYTES) {
            int count = Math.min(RECORD_BYTES, length - done);
            in.readFully(record, 0, count);
            into.put(done, record, 0, count);
        }
    }

    /** Waits for the next request. From then until {@link #reply}, the asker is sent a {@code WAIT} now and then. */
    PeerRequest readRequest(Duration idleLimit) throws IOException {
        allow(idleLimit);
        PeerRequest request = PeerRequest.read(input());
        nextWaitNanos = System.nanoTime() + WAIT_INTERVAL_NANOS;
        deadlineNanos = nextWaitNanos + NO_DEADLINE_NANOS;
        needsFetch = false;
        isWorking = true;
        return request;
    }

    /** Sends a reply that has no data. */
    public void reply(PeerReply reply) throws IOException {
        reply(reply, ByteBuffer.allocate(0));
    }

    public void reply(byte[] data) throws IOException {
        ByteBuffer bytes = ByteBuffer.wrap(data);
        reply(PeerReply.data(data.length, checksumOf(bytes, data.length)), bytes);
    }

    /** Sends a reply whose data lies at the start of a buffer. */
    public void reply(PeerReply reply, ByteBuffer data) throws IOException {
        writing.lock();
        try {
            isWorking = false;
            allow(silence);
            OutputStream out = socket.getOutputStream();
            putHeader(record, reply);
            int start = REPLY_BYTES;
            int done = 0;
            do {
                int count = Math.min(RECORD_BYTES - start, reply.length() - done);
                data.get(done, record, start, count);
                out.write(record, 0, start + count);
                done += count;
                start = 0;
            } while (done < reply.length());
        } finally {
            writing.unlock();
        }
    }

    @SuppressWarnings("EnumOrdinal")
    private byte[] putHeader(byte[] into, PeerReply reply) {
        ByteBuffer.wrap(into)
                .put((byte) (reply.status().ordinal() | (needsFetch ? FETCH_FLAG : 0)))
                .putInt(reply.length())
                .putInt(reply.checksum())
                .putLong(reply.node());
        return into;
    }

    /** The CRC-32C of the start of a buffer. */
    static int checksumOf(ByteBuffer bytes, int length) {
        CRC32C crc = new CRC32C();
        crc.update(bytes.slice(0, length));
        return (int) crc.getValue();
    }

    private DataInputStream input() throws IOException {
        return new DataInputStream(socket.getInputStream());
    }

    void tick(long nowNanos) {
        if (nowNanos - deadlineNanos > 0) {
            abort();
        } else if (isWorking && nowNanos - nextWaitNanos > 0 && writing.tryLock()) {
            try {
                if (isWorking) {
                    nextWaitNanos = nowNanos + WAIT_INTERVAL_NANOS;
                    socket.getOutputStream()
                            .write(putHeader(new byte[REPLY_BYTES], new PeerReply(PeerReply.Status.WAIT, 0, 0, 0)));
                }
            } catch (IOException e) {
                abort(); // the asker has given up
            } finally {
                writing.unlock();
            }
        }
    }

    /** Closes the socket beneath TLS, which never waits, and makes every call on this connection fail. */
    void abort() {
        aborted = true;
        IOUtils.closeQuietly(plain);
        onClose.accept(this);
    }

    @Override
    public void close() {
        abort();
        IOUtils.closeQuietly(socket);
    }
}
