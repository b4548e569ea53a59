package io.balefs.sys;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.nio.ByteBuffer;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A Unix stream socket. The JDK's sockets support neither abstract names nor the passing of descriptors. */
public final class UnixSocket implements AutoCloseable {
    private static final int AF_UNIX = 1;
    private static final int STREAM_CLOEXEC = 1 | Fd.O_CLOEXEC;
    private static final int SOL_SOCKET = 1;
    private static final int SO_PEERCRED = 17;
    private static final int MSG_CMSG_CLOEXEC = 0x40000000;
    private static final int SHUT_RDWR = 2;
    private static final int BACKLOG = 64;
    private static final int SCM_RIGHTS = 1;
    private static final int MSG_NOSIGNAL = 0x4000;
    private static final int MAX_RECEIVED_BYTES = 4096;
    private static final int CONTROL_BYTES = 24;

    private final Fd fd;

    public UnixSocket(Fd fd) {
        this.fd = fd;
    }

    private UnixSocket(long number) {
        this(new Fd((int) number));
    }

    /** What one call received. The text is empty once the peer has closed. */
    public record Packet(String text, @Nullable Fd descriptor) {}

    /** The process at the other end. */
    public record Peer(int pid, int uid) {}

    public static UnixSocket listen(String abstractName) throws ErrnoException {
        UnixSocket socket = attach(Syscall.BIND, abstractName);
        Syscall.LISTEN.call(socket.fd.number(), BACKLOG);
        return socket;
    }

    public static UnixSocket connect(String abstractName) throws ErrnoException {
        return attach(Syscall.CONNECT, abstractName);
    }

    public static List<UnixSocket> pair() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int ends = scratch.reserve(8);
        Syscall.SOCKETPAIR.call(AF_UNIX, STREAM_CLOEXEC, 0, scratch.address(ends));
        return List.of(
                new UnixSocket(scratch.bytes().getInt(ends)),
                new UnixSocket(scratch.bytes().getInt(ends + 4)));
    }

    private static UnixSocket attach(Syscall how, String abstractName) throws ErrnoException {
        UnixSocket socket = new UnixSocket(Syscall.SOCKET.call(AF_UNIX, STREAM_CLOEXEC));
        byte[] name = abstractName.getBytes(US_ASCII);
        CallBuffer scratch = CallBuffer.begin();
        // sockaddr_un: u16 family, a NUL that marks the name as abstract, the name
        int address = scratch.reserve(3 + name.length);
        scratch.bytes().putShort(address, (short) AF_UNIX).put(address + 3, name);
        try {
            how.call(socket.fd.number(), scratch.address(address), 3L + name.length);
            return socket;
        } catch (ErrnoException e) {
            socket.close();
            throw e;
        }
    }

    public Fd fd() {
        return fd;
    }

    public UnixSocket accept() throws ErrnoException {
        return new UnixSocket(Syscall.ACCEPT4.call(fd.number(), 0, 0, Fd.O_CLOEXEC));
    }

    /** Ends the calls that are waiting on this socket. {@link #accept} fails with EINVAL from then on. */
    public void shutdown() throws ErrnoException {
        Syscall.SHUTDOWN.call(fd.number(), SHUT_RDWR);
    }

    public Peer peer() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int credentials = scratch.reserve(12);
        int length = scratch.reserve(4);
        ByteBuffer bytes = scratch.bytes().putInt(length, 12);
        Syscall.GETSOCKOPT.call(
                fd.number(), SOL_SOCKET, SO_PEERCRED, scratch.address(credentials), scratch.address(length));
        return new Peer(bytes.getInt(credentials), bytes.getInt(credentials + 4));
    }

    public Packet receive() throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        int text = scratch.reserve(MAX_RECEIVED_BYTES);
        int control = scratch.reserve(CONTROL_BYTES);
        long length = Syscall.RECVMSG.call(
                fd.number(),
                header(scratch, scratch.address(text), MAX_RECEIVED_BYTES, control, CONTROL_BYTES),
                MSG_CMSG_CLOEXEC);
        return new Packet(
                ByteStrings.decode(scratch.toArray(text, (int) length)),
                scratch.bytes().getLong(control) == 0
                        ? null
                        : new Fd(scratch.bytes().getInt(control + 16)));
    }

    public void send(byte[] packet, @Nullable Fd descriptor) throws ErrnoException {
        CallBuffer scratch = CallBuffer.begin();
        // cmsghdr: u64 length @0, level and type @8, the descriptor @16
        int control = scratch.reserve(CONTROL_BYTES);
        if (descriptor != null) {
            scratch.bytes()
                    .putLong(control, 20)
                    .putInt(control + 8, SOL_SOCKET)
                    .putInt(control + 12, SCM_RIGHTS)
                    .putInt(control + 16, descriptor.number());
        }
        Syscall.SENDMSG.call(
                fd.number(),
                header(scratch, scratch.string(packet), packet.length, control, descriptor == null ? 0 : CONTROL_BYTES),
                MSG_NOSIGNAL);
    }

    /**
     * Builds a {@code struct msghdr} and returns its address: vectors @16, their count @24, control data @32, its
     * length @40.
     */
    private static long header(CallBuffer scratch, long data, int length, int control, int controlLength) {
        int vector = scratch.reserve(16);
        int message = scratch.reserve(56);
        scratch.bytes().putLong(vector, data).putLong(vector + 8, length);
        scratch.bytes().putLong(message + 16, scratch.address(vector)).putLong(message + 24, 1);
        scratch.bytes().putLong(message + 32, scratch.address(control)).putLong(message + 40, controlLength);
        return scratch.address(message);
    }

    @Override
    public void close() {
        fd.close();
    }
}
