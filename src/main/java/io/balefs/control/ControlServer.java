package io.balefs.control;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.UnixSocket;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.util.Map;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * A mount's control socket, for its owner and root. A connection carries one request and any number of replies, each a
 * line of JSON with one key: {@code progress}, and last {@code result} or {@code error}.
 *
 * <p>The name is abstract, so nothing is left behind after a crash, and ends in a random part, so nobody can take it
 * first. Clients find it in /proc/net/unix by the mount's device number.
 */
public final class ControlServer implements AutoCloseable {
    private final UnixSocket listener;
    private final Handler handler;
    private final ThreadPoolExecutor threads = Threads.pool(
            "balefs-control",
            Tuning.CURRENT.essentialControlThreads(),
            Tuning.CURRENT.controlThreads(),
            Tuning.CURRENT.controlBacklog());

    /** Answers requests. Results and progress are records. */
    public interface Handler {
        Object handle(ControlRequest request, Progress progress) throws IOException;
    }

    /** Sends the client a report of progress. Throws once the client has gone. */
    public interface Progress {
        void report(Object progress) throws IOException;
    }

    private ControlServer(UnixSocket listener, Handler handler) {
        this.listener = listener;
        this.handler = handler;
    }

    public static ControlServer start(String device, Handler handler) throws IOException {
        String name = namePrefix(device)
                + Long.toHexString(ThreadLocalRandom.current().nextLong());
        ControlServer server = new ControlServer(UnixSocket.listen(name), handler);
        Threads.start("balefs-control-accept", server::accept);
        return server;
    }

    /** Stops taking connections, interrupts the requests under way, and turns away the clients that are waiting. */
    @Override
    public void close() throws IOException {
        // This ends the thread in accept, for which an exiting JVM would otherwise wait 0.3 s.
        listener.shutdown();
        for (Runnable waiting : threads.shutdownNow()) {
            ((Conversation) waiting).client.close();
        }
    }

    static String namePrefix(String device) {
        return "balefs/" + device + "/";
    }

    private void accept() {
        while (true) {
            try {
                admit(listener.accept());
            } catch (ErrnoException e) {
                if (e.is(Errno.EINVAL)) {
                    listener.close();
                    return;
                }
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100)); // out of descriptors, most likely
            }
        }
    }

    private void admit(UnixSocket client) {
        try {
            int uid = client.peer().uid();
            if (uid == 0 || uid == Host.uid()) {
                threads.execute(new Conversation(client));
                return;
            }
        } catch (ErrnoException | RejectedExecutionException e) {
            // The client is turned away, like one that has no right to ask.
        }
        client.close();
    }

    private final class Conversation implements Runnable {
        private final UnixSocket client;

        Conversation(UnixSocket client) {
            this.client = client;
        }

        @Override
        public void run() {
            converse(client);
        }
    }

    private void converse(UnixSocket client) {
        try (client) {
            String line = new BufferedReader(new InputStreamReader(FdStreams.input(client.fd()), UTF_8)).readLine();
            if (line == null) {
                return;
            }
            try {
                ControlRequest request = Json.MAPPER.readValue(line, ControlRequest.class);
                send(client, "result", handler.handle(request, progress -> send(client, "progress", progress)));
            } catch (IOException | RuntimeException e) {
                send(client, "error", String.valueOf(e.getMessage()));
            }
        } catch (IOException e) {
            // The client has gone.
        }
    }

    private static void send(UnixSocket client, String key, Object value) throws IOException {
        writeLine(client, Map.of(key, value));
    }

    static void writeLine(UnixSocket socket, Object value) throws IOException {
        OutputStream out = FdStreams.output(socket.fd());
        out.write(Json.MAPPER.writeValueAsBytes(value));
        out.write('\n');
    }
}
