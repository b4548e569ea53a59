package io.balefs.cluster.wire;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.util.Await;
import io.balefs.util.Threads;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A client and a server on loopback, of which one misbehaves. */
final class PeerServerTest {
    private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    private static final Duration PATIENCE = Duration.ofMinutes(1);
    private static final PeerRequest REQUEST = PeerRequest.of(PeerRequest.Kind.STATUS, 1);
    private static final byte[] ANSWER = {1, 2, 3};

    private final Deadlines deadlines = Deadlines.start();
    private final List<String> failures = new CopyOnWriteArrayList<>();
    private final AtomicInteger requests = new AtomicInteger();
    private final ByteBuffer buffer = ByteBuffer.allocate(8);
    private PeerServer server;

    @AfterEach
    void stop() {
        if (server != null) {
            server.close();
        }
        deadlines.close();
    }

    private PeerClient serve(int requestsPerSecond, PeerServer.Handler handler) throws IOException {
        server = PeerServer.start(LOOPBACK, TestKeys.CLUSTER, deadlines, requestsPerSecond, (request, connection) -> {
            requests.incrementAndGet();
            handler.answer(request, connection);
        });
        return clientOf(server.port(), TestKeys.CLUSTER);
    }

    private PeerClient clientOf(int port, ClusterTls key) {
        return new PeerClient(
                new InetSocketAddress(LOOPBACK, port), key, deadlines, cause -> failures.add(cause.getMessage()));
    }

    @Test
    void onlyAClientWithTheKeyIsHeard() throws Exception {
        PeerClient member = serve(1000, (request, connection) -> connection.reply(ANSWER));
        assertThat(clientOf(server.port(), TestKeys.STRANGER).ask(REQUEST, buffer, PATIENCE))
                .isEqualTo(PeerReply.DECLINED);
        try (Socket plain = new Socket(LOOPBACK, server.port())) {
            plain.getOutputStream().write(REQUEST.encode());
            assertThat(plain.getInputStream().read())
                    .as("the end, or a TLS alert")
                    .isIn(-1, 0x15);
        }
        assertThat(requests).hasValue(0);
        assertThat(member.ask(REQUEST, buffer, PATIENCE).length()).isEqualTo(ANSWER.length);
        assertThat(buffer.array()).startsWith(ANSWER);
    }

    @Test
    void aServerWithAnotherKeyIsNotAsked() throws IOException {
        server = PeerServer.start(
                LOOPBACK, TestKeys.STRANGER, deadlines, (request, connection) -> requests.incrementAndGet());
        assertThat(clientOf(server.port(), TestKeys.CLUSTER).ask(REQUEST, buffer, PATIENCE))
                .isEqualTo(PeerReply.DECLINED);
        assertThat(requests).hasValue(0);
        assertThat(failures).hasSize(1);
    }

    @Test
    void requestsBeyondTheRateAreDeclined() throws IOException {
        PeerClient client = serve(1, (request, connection) -> connection.reply(ANSWER));
        assertThat(client.ask(REQUEST, buffer, PATIENCE).status()).isEqualTo(PeerReply.Status.DATA);
        Await.until(
                "a request is declined",
                () -> client.ask(REQUEST, buffer, PATIENCE).equals(PeerReply.DECLINED));
        assertThat(failures).isEmpty();
    }

    @ParameterizedTest
    @CsvSource({"3, its data has failed the checksum", "9, it has sent more than was asked for"})
    void aBadReplyIsRefusedAndThePeerIsLeftAlone(int length, String cause) throws IOException {
        PeerClient client = serve(
                1000,
                (request, connection) -> connection.reply(PeerReply.data(length, 7), ByteBuffer.allocate(length)));
        assertThat(client.ask(REQUEST, buffer, PATIENCE)).isEqualTo(PeerReply.DECLINED);
        assertThat(failures).containsExactly(cause);
    }

    @Test
    void aFrozenPeerIsGivenUp() throws IOException {
        // The system accepts connections for a process that is stopped.
        try (ServerSocket frozen = new ServerSocket(0, 8, LOOPBACK)) {
            PeerClient client = clientOf(frozen.getLocalPort(), TestKeys.CLUSTER);
            assertThat(client.ask(REQUEST, buffer, PATIENCE)).isEqualTo(PeerReply.DECLINED);
            assertThat(failures).containsExactly("it does not answer in time");
        }
    }

    @Test
    void aPatientAskerWaitsForAPeerThatIsTooBusyToShakeHands() throws Exception {
        try (ServerSocket busy = new ServerSocket(0, 8, LOOPBACK)) {
            FutureTask<PeerReply> reply = new FutureTask<>(
                    () -> clientOf(busy.getLocalPort(), TestKeys.CLUSTER).askPatiently(REQUEST, buffer));
            Threads.start("test", reply);
            Socket plain = busy.accept();
            Threads.sleep(PeerConnection.SILENCE.toMillis() + 300);
            try (PeerConnection connection = deadlines.watch(plain, TestKeys.CLUSTER, false)) {
                connection.readRequest(PATIENCE);
                connection.reply(ANSWER);
                assertThat(reply.get().length()).isEqualTo(ANSWER.length);
            }
        }
    }

    @Test
    void aPeerThatWaitsForTheSourceIsGivenUpOnlyWhenPatienceEndsAndHasNotFailed() throws IOException {
        Semaphore source = new Semaphore(0);
        PeerClient client = serve(1000, (request, connection) -> {
            connection.noteFetch();
            source.acquireUninterruptibly();
            connection.reply(ANSWER);
        });
        assertThat(client.ask(REQUEST, buffer, Duration.ZERO)).isEqualTo(PeerReply.DECLINED);
        source.release(2);
        assertThat(client.ask(REQUEST, buffer, PATIENCE).status()).isEqualTo(PeerReply.Status.DATA);
        assertThat(failures).isEmpty();
    }

    @Test
    void aPeerThatIsAlwaysSlowIsLeftAlone() throws IOException {
        PeerClient client = serve(1000, (request, connection) -> {
            Threads.sleep(300);
            connection.reply(ANSWER);
        });
        Await.until(
                "the peer is left alone",
                () -> client.ask(REQUEST, buffer, PATIENCE).equals(PeerReply.DECLINED));
        assertThat(failures).containsExactly("it answers too slowly");
    }

    @ParameterizedTest
    @CsvSource({
        "-1, 0, 0, 0",
        "0, -1, 1, 0",
        "0, 0, -1, 0",
        "0, 1, 2097152, 0",
        "0, 2147483647, 2147483647, 0",
        "0, 0, 0, 4353"
    })
    void aRequestBeyondTheLimitsIsRefused(long number, int offset, int length, int nameBytes) {
        byte[] bytes =
                new PeerRequest(PeerRequest.Kind.RANGE, 1, 2, new byte[nameBytes], number, offset, length).encode();
        assertThatThrownBy(() -> PeerRequest.read(new DataInputStream(new ByteArrayInputStream(bytes))))
                .isInstanceOf(ProtocolException.class);
    }
}
