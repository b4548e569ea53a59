package io.balefs.cluster.group;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.balefs.cluster.wire.GroupPort;
import io.balefs.cluster.wire.TestKeys;
import java.io.IOException;
import java.net.InetAddress;
import org.jgroups.blocks.cs.Connection;
import org.jgroups.blocks.cs.TcpServer;
import org.jgroups.stack.IpAddress;
import org.jgroups.util.DefaultSocketFactory;
import org.jgroups.util.TimeScheduler;
import org.jgroups.util.TimeScheduler3;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

final class WriteWatchdogTest {
    @Test
    @Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
    void writingToAMemberThatNeverReadsFails() throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        TimeScheduler timer = new TimeScheduler3();
        try (GroupPort frozen = GroupPort.open(loopback, TestKeys.CLUSTER, 120_000);
                TcpServer sender = new TcpServer(loopback, 0, false);
                WriteWatchdog watchdog = new WriteWatchdog(timer, 200)) {
            sender.socketFactory(new DefaultSocketFactory(TestKeys.CLUSTER.context()))
                    .start();
            Connection connection = sender.getConnection(new IpAddress(loopback, frozen.getLocalPort()));
            assertThatThrownBy(() -> {
                        while (true) {
                            watchdog.send(connection, new byte[64 << 10]);
                        }
                    })
                    .isInstanceOf(IOException.class);
        } finally {
            timer.stop();
        }
    }
}
