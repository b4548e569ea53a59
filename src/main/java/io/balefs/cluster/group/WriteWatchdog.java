package io.balefs.cluster.group;

import java.io.IOException;
import java.lang.reflect.Field;
import java.net.Socket;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.jgroups.blocks.cs.Connection;
import org.jgroups.blocks.cs.TcpConnection;
import org.jgroups.util.TimeScheduler;
import org.jgroups.util.Util;
import org.jspecify.annotations.Nullable;

/**
 * Fails a write that is stuck because the other member has stopped reading. Closing the connection would not help, since
 * both JGroups and TLS write when they close. So the socket's output is shut down. One thread uses an instance.
 */
final class WriteWatchdog implements AutoCloseable {
    /** JGroups has no method that gives a connection's socket. */
    private static final Field SOCKET = Util.getField(TcpConnection.class, "sock");

    private final Future<?> ticks;
    private volatile @Nullable Write current;

    private record Write(Connection connection, long startNanos) {}

    /** A write is failed after one to two times the limit. */
    WriteWatchdog(TimeScheduler timer, long limitMillis) {
        ticks = timer.scheduleWithFixedDelay(
                () -> tick(TimeUnit.MILLISECONDS.toNanos(limitMillis)),
                limitMillis,
                limitMillis,
                TimeUnit.MILLISECONDS,
                false);
    }

    void send(Connection connection, byte[] message) throws Exception {
        current = new Write(connection, System.nanoTime());
        try {
            connection.send(message, 0, message.length);
        } finally {
            current = null;
        }
    }

    private void tick(long limitNanos) {
        Write write = current;
        if (write != null && System.nanoTime() - write.startNanos > limitNanos) {
            try {
                ((Socket) Util.getField(SOCKET, write.connection)).shutdownOutput();
            } catch (IOException e) {
                // The socket has been closed meanwhile.
            }
        }
    }

    @Override
    public void close() {
        ticks.cancel(false);
    }
}
