package io.balefs.control;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.UnixSocket;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Sends requests to the daemon of a mount, each over a new connection to the socket that {@link ControlServer} describes. */
public final class ControlClient {
    private static final int ATTEMPTS = 100;
    private static final long RETRY_MILLIS = 30;

    private final MountEntry mount;

    public ControlClient(MountEntry mount) {
        this.mount = mount;
    }

    /** The daemon's process id; empty if it cannot be reached. */
    public OptionalInt pid() {
        try (UnixSocket socket = connect()) {
            return OptionalInt.of(socket.peer().pid());
        } catch (IOException e) {
            return OptionalInt.empty();
        }
    }

    public Status status() throws IOException {
        return ask(ControlRequest.of(ControlRequest.STATUS), Status.class);
    }

    public <T> T ask(ControlRequest request, Class<T> type) throws IOException {
        return ask(request, type, progress -> {});
    }

    /** Reports of progress have the same type as the result. */
    public <T> T ask(ControlRequest request, Class<T> type, Consumer<T> progress) throws IOException {
        try (UnixSocket socket = connect()) {
            ControlServer.writeLine(socket, request);
            BufferedReader in = new BufferedReader(new InputStreamReader(FdStreams.input(socket.fd()), UTF_8));
            for (String line; (line = in.readLine()) != null; ) {
                JsonNode reply = Json.MAPPER.readTree(line);
                if (reply.has("error")) {
                    throw new UserError(reply.get("error").asText());
                }
                if (reply.has("result")) {
                    return Json.MAPPER.treeToValue(reply.get("result"), type);
                }
                progress.accept(Json.MAPPER.treeToValue(reply.get("progress"), type));
            }
        } catch (ErrnoException e) {
            throw new UserError("lost the daemon of " + mount.mountPoint(), e);
        }
        throw new UserError("the daemon of " + mount.mountPoint() + " ended without answering");
    }

    private UnixSocket connect() throws IOException {
        if (Host.uid() != 0 && Host.uid() != mount.owner()) {
            throw new UserError(mount.mountPoint() + " was mounted by another user; only they and root can control it");
        }
        UnixSocket socket = find();
        // While a daemon is being restarted, the mount's own calls wait for it. The socket follows a moment later.
        for (int attempt = 0; socket == null && attempt < ATTEMPTS && !mount.isDead(); attempt++) {
            Threads.sleep(RETRY_MILLIS);
            socket = find();
        }
        if (socket == null) {
            throw new UserError("no daemon answers for " + mount.mountPoint()
                    + ". If it has died, run balefs unmount, or mount again.");
        }
        return socket;
    }

    /** Connects to the mount's socket; null if there is none. A socket that another user made is passed over. */
    private @Nullable UnixSocket find() throws IOException {
        Matcher names = Pattern.compile(
                        " @(" + ControlServer.namePrefix(mount.device()) + "[0-9a-f]{1,16})$", Pattern.MULTILINE)
                .matcher(FdStreams.readText("/proc/net/unix"));
        while (names.find()) {
            try {
                UnixSocket socket = UnixSocket.connect(names.group(1));
                if (socket.peer().uid() == mount.owner()) {
                    return socket;
                }
                socket.close();
            } catch (ErrnoException e) {
                // That socket has just closed. Another name may still be the daemon's.
            }
        }
        return null;
    }
}
