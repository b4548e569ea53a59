package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.Transport;
import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Reply;
import io.balefs.fuse.wire.Request;
import io.balefs.fuse.wire.Requests;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.UnixSocket;
import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Runs the request loop with a socket in place of the kernel. A request's node says how the dispatcher treats it. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class KernelTransportTest implements Dispatcher {
    private static final long CACHED = 1;
    private static final long NEEDS_SOURCE = 2;
    private static final long STICKS = 3;

    private final Semaphore gate = new Semaphore(0);
    private final Set<Long> dispatched = ConcurrentHashMap.newKeySet();
    private List<UnixSocket> ends;
    private RequestJournal journal;
    private Transport transport;

    @Override
    public int dispatch(Request request, Reply reply) {
        reply.reset();
        dispatched.add(request.unique());
        if (request.node() == NEEDS_SOURCE) {
            BlockingPolicy.UNBOUNDED.require();
        }
        if (request.node() != CACHED) {
            gate.acquireUninterruptibly();
        }
        return 0;
    }

    @Override
    public boolean isCheap(Request request) {
        return false;
    }

    @BeforeEach
    void connect(@TempDir Path scratch) throws IOException {
        ends = UnixSocket.pair();
        try (Fd file = Fd.open(scratch + "/journal", Fd.O_RDWR | Fd.O_CREAT)) {
            journal = new RequestJournal(file);
        }
        journal.agree(Wire.FUSE_ASYNC_READ);
    }

    /** The sockets stay open, because a thread of the transport may be about to use their numbers. */
    @AfterEach
    void unmount() throws IOException {
        gate.release(1000);
        ends.get(0).shutdown();
        transport.awaitUnmount();
    }

    private void start(boolean writable) throws IOException {
        transport = KernelTransport.start(
                new KernelTransport.Connection(ends.get(1).fd(), "none", journal), this, writable, new Warnings());
        transport.addOptionalThreads();
    }

    /** The socket would join two requests, so this waits until a reader has the request. */
    private void send(Opcode opcode, long unique, long node) throws IOException {
        FdStreams.output(ends.get(0).fd())
                .write(Requests.of(opcode, unique, node, 0).bytes().array());
        Await.until("a reader takes request " + unique, () -> dispatched.contains(unique));
    }

    /** The error code of each of the next replies, by its request. */
    private Map<Long, Integer> replies(int count) throws IOException {
        ByteBuffer headers = ByteBuffer.wrap(
                        FdStreams.input(ends.get(0).fd()).readNBytes(count * Wire.OUT_HEADER__SIZE))
                .order(ByteOrder.LITTLE_ENDIAN);
        Map<Long, Integer> codes = new HashMap<>();
        for (int at = 0; at < headers.capacity(); at += Wire.OUT_HEADER__SIZE) {
            codes.put(headers.getLong(at + Wire.OUT_HEADER__UNIQUE), headers.getInt(at + Wire.OUT_HEADER__ERROR));
        }
        return codes;
    }

    private void awaitHeartbeats() throws IOException {
        for (int i = 0; i < 3; i++) {
            Await.until("the transport reports that it takes requests", transport::hasTakenRequests);
        }
    }

    @Test
    void anIdleMountAndOneWhoseRequestsWaitForTheSourceAreHealthy() throws IOException {
        start(true);
        awaitHeartbeats();

        int waiting = 150;
        for (int unique = 0; unique < waiting; unique++) {
            send(unique % 3 == 0 ? Opcode.WRITE : Opcode.READ, unique, NEEDS_SOURCE);
        }
        awaitHeartbeats();
        send(Opcode.READ, 1000, CACHED);
        assertThat(replies(1)).isEqualTo(Map.of(1000L, 0));

        gate.release(waiting);
        assertThat(replies(waiting))
                .hasSize(waiting)
                .allSatisfy((unique, code) -> assertThat(code).isZero());
    }

    @Test
    void aMountWhoseReadersAreAllStuckIsNotHealthyUntilOneRecovers() throws IOException {
        start(false);
        for (int unique = 0; unique < KernelTransport.READERS; unique++) {
            send(Opcode.LOOKUP, unique, STICKS);
        }
        List<Boolean> beats = new ArrayList<>();
        while (beats.size() < 3 || beats.subList(beats.size() - 3, beats.size()).contains(true)) {
            Threads.sleep(200);
            beats.add(transport.hasTakenRequests());
            assertThat(beats).as("the heartbeat stops").hasSizeLessThan(100);
        }

        gate.release();
        awaitHeartbeats();
    }

    @Test
    void aRequestThatStaysUnansweredShows() throws IOException {
        start(false);
        assertThat(transport.hasAnsweredWaitingRequests()).isTrue();

        send(Opcode.LOOKUP, 1, NEEDS_SOURCE);
        Await.until("the waiting request shows", () -> !transport.hasAnsweredWaitingRequests());

        gate.release();
        assertThat(replies(1)).isEqualTo(Map.of(1L, 0));
        Await.until("the answer shows", transport::hasAnsweredWaitingRequests);
    }

    @Test
    void aSuccessorRepeatsReadsButNeitherChangesNorForgets() throws IOException {
        long unique = 0;
        for (Opcode opcode : List.of(Opcode.READ, Opcode.MKDIR, Opcode.FORGET)) {
            Request request = Requests.of(opcode, ++unique, CACHED, 0);
            journal.hold(request.bytes(), request.length());
        }
        start(true);

        assertThat(replies(2)).isEqualTo(Map.of(1L, 0, 2L, -Errno.EIO));
        assertThat(dispatched).containsExactly(1L);
    }
}
