package io.balefs.fuse.kernel;

import static org.assertj.core.api.Assertions.assertThat;

import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.UnixSocket;
import io.balefs.util.Await;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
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
    private static final long BLOCKS_ITS_READER = 3;
    private static final long LOCKED = 4;
    private static final Duration PLENTY = Duration.ofMinutes(1);

    private final Semaphore gate = new Semaphore(0);
    private final Set<Long> dispatched = ConcurrentHashMap.newKeySet();
    private final AtomicInteger lockAttempts = new AtomicInteger();
    private final Set<Thread> earlierThreads = Thread.getAllStackTraces().keySet();
    private List<UnixSocket> ends;
    private RequestJournal journal;
    private String journalPath;
    private KernelConnection connection;
    private KernelTransport transport;

    @Override
    public int dispatch(Request request, Reply reply) {
        reply.reset();
        dispatched.add(request.unique());
        if (request.node() == NEEDS_SOURCE || request.node() == LOCKED) {
            BlockingPolicy.UNBOUNDED.require();
        }
        if (request.node() == LOCKED) {
            lockAttempts.incrementAndGet();
            return RETRY_LOCK;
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
        journalPath = scratch + "/journal";
        try (Fd file = Fd.open(journalPath, Fd.O_RDWR | Fd.O_CREAT)) {
            journal = new RequestJournal(file);
        }
        journal.agree(Wire.FUSE_ASYNC_READ);
    }

    @AfterEach
    void stopLeavesNoThreadAndNoMapping() throws IOException {
        gate.release(10_000);
        unmount();

        assertThat(transport.stop(PLENTY)).isTrue();
        assertThat(Thread.getAllStackTraces().keySet())
                .filteredOn(thread -> !earlierThreads.contains(thread))
                .extracting(Thread::getName)
                .noneMatch(name -> name.matches("balefs-(request|monitor|wait-.*|write|lock)"));
        assertThat(isJournalMapped()).isFalse();
        ends.forEach(UnixSocket::close);
    }

    private void unmount() throws IOException {
        ends.get(0).shutdown();
        transport.awaitUnmount();
    }

    private boolean isJournalMapped() throws IOException {
        return FdStreams.readText("/proc/self/maps").contains(journalPath);
    }

    private void start(boolean writable) throws IOException {
        connection = new KernelConnection(ends.get(1).fd(), "none", journal);
        transport = KernelTransport.start(connection, this, writable, new Warnings());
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
        for (int unique = 0; unique < Tuning.CURRENT.requestReaders(); unique++) {
            send(Opcode.LOOKUP, unique, BLOCKS_ITS_READER);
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
    void stopKeepsTheJournalMappedWhileARequestIsStuck() throws IOException {
        start(false);
        send(Opcode.READ, 1, NEEDS_SOURCE);
        Await.until("a worker waits for the source", gate::hasQueuedThreads);
        unmount();

        assertThat(transport.stop(Duration.ofMillis(50))).isFalse();
        assertThat(isJournalMapped()).isTrue();
    }

    @Test
    void aPausedLockRequestIsDroppedAfterStop() throws IOException {
        start(true);
        send(Opcode.SETLKW, 1, LOCKED);
        Await.until("the pauses have grown", () -> lockAttempts.get() > 10);
        unmount();
        assertThat(transport.stop(PLENTY)).isTrue();
        int attempts = lockAttempts.get();

        Await.until("the request is dropped", transport::hasAnsweredWaitingRequests);
        assertThat(lockAttempts).hasValue(attempts);
    }

    @Test
    void afterStopNothingIsWrittenToTheDescriptorNumber(@TempDir Path scratch) throws IOException {
        start(true);
        Notifier notifier = new Notifier(connection, new Warnings());
        assertThat(notifier.dropNode(1, true)).isTrue();
        unmount();
        assertThat(transport.stop(PLENTY)).isTrue();
        Path reused = scratch.resolve("reused");
        try (Fd file = Fd.open(reused.toString(), Fd.O_RDWR | Fd.O_CREAT)) {
            file.duplicateTo(ends.get(1).fd().number());
        }

        transport.addOptionalThreads();
        assertThat(notifier.dropNode(1, true)).isFalse();
        assertThat(notifier.canMapUncachedFiles()).isFalse();
        assertThat(reused).isEmptyFile();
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
