package io.balefs.mount.supervisor;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.UnixSocket;
import java.util.List;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** A socket to the supervisor or to the runner. native/supervisor/link.h has the format and the descriptor numbers. */
public enum SupervisorSocket {
    SUPERVISOR(4),
    RUNNER(6);

    private final int number;

    /** {@code kind} is 0 once the other end has gone. */
    public record Message(char kind, String word, @Nullable Fd descriptor) {}

    SupervisorSocket(int number) {
        this.number = number;
    }

    public void send(char kind, List<String> words, @Nullable Fd descriptor) throws ErrnoException {
        new UnixSocket(new Fd(number))
                .send(
                        ByteStrings.encode(
                                kind + words.stream().map(word -> word + '\0').collect(Collectors.joining())),
                        descriptor);
    }

    public Message receive() throws ErrnoException {
        UnixSocket.Packet packet = new UnixSocket(new Fd(number)).receive();
        return packet.text().isEmpty()
                ? new Message('\0', "", null)
                : new Message(
                        packet.text().charAt(0), packet.text().substring(1).replace("\0", ""), packet.descriptor());
    }
}
