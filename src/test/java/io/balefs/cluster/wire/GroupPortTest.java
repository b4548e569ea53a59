package io.balefs.cluster.wire;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import javax.net.ssl.SSLSocket;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(60)
final class GroupPortTest {
    private static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();

    private GroupPort port;

    @BeforeEach
    void open() throws IOException {
        port = GroupPort.open(LOOPBACK, TestKeys.CLUSTER, 120_000);
    }

    @AfterEach
    void close() throws IOException {
        port.close();
    }

    private SSLSocket connect(ClusterTls key) throws IOException {
        return key.secure(new Socket(LOOPBACK, port.getLocalPort()), true);
    }

    @Test
    void nobodyElseCanTakeThePortBeforeJGroupsStarts() {
        assertThatThrownBy(() -> new ServerSocket(port.getLocalPort(), 1, LOOPBACK).close())
                .isInstanceOf(BindException.class);
    }

    @Test
    void aHandshakeWaitsNeitherForTheAcceptingThreadNorForOtherClients() throws IOException {
        try (Socket silent = new Socket(LOOPBACK, port.getLocalPort());
                SSLSocket stranger = connect(TestKeys.STRANGER);
                SSLSocket member = connect(TestKeys.CLUSTER)) {
            assertThatThrownBy(stranger::startHandshake).isInstanceOf(IOException.class);
            member.startHandshake();
            member.getOutputStream().write(7);
            try (Socket accepted = port.accept()) {
                assertThat(accepted.getPort()).isEqualTo(member.getLocalPort()).isNotEqualTo(silent.getLocalPort());
                assertThat(accepted.getInputStream().read()).isEqualTo(7);
            }
        }
    }
}
