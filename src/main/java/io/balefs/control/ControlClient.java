package io.balefs.control;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.sys.UnixSocket;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.OptionalInt;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Talks to the daemon of a mount. */
public final class ControlClient {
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
        return ask(Request.of(Request.STATUS), Status.class);
    }

    public <T> T ask(Request request, Class<T> type) throws IOException {
        return ask(request, type, progress -> {});
    }

    /** Progress has the same type as the result. */
    public <T> T ask(Request request, Class<T> type, Consumer<T> progress) throws IOException {
        try (UnixSocket socket = connect()) {
            ControlServer.writeLine(socket, request);
            BufferedReader in = new BufferedReader(new InputStreamReader(FdStreams.input(socket.fd()), UTF_8));
            for (String line; (line = in.readLine()) != null; ) {
                JsonNode reply = Json.MAPPER.readTree(line);
                if (reply.has("error")) {
                    throw new Failure(reply.get("error").asText());
                }
                if (reply.has("result")) {
                    return Json.MAPPER.treeToValue(reply.get("result"), type);
                }
                progress.accept(Json.MAPPER.treeToValue(reply.get("progress"), type));
            }
        } catch (ErrnoException e) {
            throw new Failure("lost the daemon of " + mount.mountPoint(), e);
        }
        throw new Failure("the daemon of " + mount.mountPoint() + " ended without answering");
    }

    private UnixSocket connect() throws IOException {
        if (Host.uid() != 0 && Host.uid() != mount.owner()) {
            throw new Failure(mount.mountPoint() + " was mounted by another user; only they and root can control it");
        }
        Matcher names = Pattern.compile(" @(" + ControlServer.namePrefix(mount) + "[0-9a-f]{1,16})$", Pattern.MULTILINE)
                .matcher(FdStreams.readText("/proc/net/unix"));
        while (names.find()) {
            try {
                UnixSocket socket = UnixSocket.connect(names.group(1));
                if (socket.peer().uid() == mount.owner()) {
                    return socket;
                }
                socket.close();
            } catch (ErrnoException e) {
                // It has just gone; another name may still be the daemon's.
            }
        }
        throw new Failure("no daemon answers for " + mount.mountPoint()
                + ". If it has died, run balefs unmount, or mount again.");
    }
}
