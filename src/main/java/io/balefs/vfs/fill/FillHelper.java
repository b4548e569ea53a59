package io.balefs.vfs.fill;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.source.SourcePath;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.UnixSocket;
import io.balefs.util.Installation;
import io.balefs.util.Subprocess;
import io.balefs.vfs.api.DeviceLender;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/**
 * One process of native/helper, which uses the mount as any reader would. native/helper/fill.c has the commands. One
 * thread at a time may use the helper, and any thread may {@link #interrupt} it.
 */
final class FillHelper implements AutoCloseable {
    private static final int STORED_FILE_BYTES = 16;

    private final UnixSocket socket;
    private final UnixSocket deviceSocket;
    private final Subprocess process;
    private final ByteArrayOutputStream commands = new ByteArrayOutputStream();

    private final NativeBuffer buffer;

    /** A file's verified bytes in the {@link #buffer}. */
    record BufferedFile(long cacheId, Name name, int at, int size) {}

    private FillHelper(UnixSocket socket, UnixSocket deviceSocket, Subprocess process, NativeBuffer buffer) {
        this.socket = socket;
        this.deviceSocket = deviceSocket;
        this.process = process;
        this.buffer = buffer;
    }

    static FillHelper start(int bufferBytes) throws IOException {
        try (Fd memory = Fd.memoryFile("balefs-fill")) {
            NativeBuffer buffer = NativeBuffer.share(memory, 0, bufferBytes);
            List<UnixSocket> ends = new ArrayList<>();
            Subprocess process;
            try {
                ends.addAll(UnixSocket.pair());
                ends.addAll(UnixSocket.pair());
                process = Installation.startHelper(
                        "fill", ends.get(1).fd(), ends.get(3).fd());
            } catch (IOException e) {
                ends.forEach(UnixSocket::close);
                buffer.close();
                throw e;
            }
            ends.get(1).close();
            ends.get(3).close();
            FillHelper helper = new FillHelper(ends.get(0), ends.get(2), process, buffer);
            try {
                String path = "/proc/" + ProcessHandle.current().pid() + "/fd/" + memory.number();
                helper.require(helper.ask('B', ByteStrings.encode(bufferBytes + " " + path)));
                return helper;
            } catch (IOException e) {
                helper.close();
                throw e;
            }
        }
    }

    private void require(boolean done) throws IOException {
        if (!done) {
            throw new IOException("the helper " + pid() + " has failed");
        }
    }

    /** The memory that the helper stores files from. */
    NativeBuffer buffer() {
        return buffer;
    }

    int pid() {
        return process.pid();
    }

    /** Enters a directory of the mount. Returns false if the mount is not at that path, or lacks the directory. */
    boolean enter(String mountPath, String device, SourcePath directory) throws IOException {
        boolean entered = ask('M', ByteStrings.encode(device + " " + mountPath));
        for (Name name : directory.names()) {
            entered = entered && ask('D', name.bytes());
        }
        return entered;
    }

    /** Lists about a thousand more names of the directory. Returns false at its end. */
    boolean listSome() throws IOException {
        return ask('L', new byte[0]);
    }

    /** Reads files of the directory, all at once, and waits for the last of them. */
    void read(List<BufferedFile> files) throws IOException {
        for (BufferedFile file : files) {
            addCommand('F', file.size, file.name.bytes());
        }
        ask('W', new byte[0]);
    }

    /**
     * Copies files from the buffer straight into the kernel's pages. A kernel id that equals a cache id was made from that
     * cache id, and so stands for the same bytes. A file that the kernel holds under another id is not stored.
     *
     * @return how many files were stored
     */
    int store(List<BufferedFile> files, DeviceLender lender) throws IOException {
        lender.lendDevice(device -> {
            deviceSocket.send(new byte[1], device);
            return true;
        });
        addCommand('S', files.size(), new byte[0]);
        ByteBuffer records =
                ByteBuffer.allocate(files.size() * STORED_FILE_BYTES).order(ByteOrder.nativeOrder());
        files.forEach(file -> records.putLong(file.cacheId).putInt(file.at).putInt(file.size));
        commands.writeBytes(records.array());
        require(send());
        byte[] count = FdStreams.input(deviceSocket.fd()).readNBytes(Integer.BYTES);
        require(count.length == Integer.BYTES);
        return ByteBuffer.wrap(count).order(ByteOrder.nativeOrder()).getInt();
    }

    private void addCommand(char letter, int number, byte[] text) {
        commands.write(letter);
        commands.writeBytes((number + " ").getBytes(US_ASCII));
        commands.writeBytes(text);
        commands.write(0);
    }

    /** Lets go of the mount, which cannot be unmounted while the helper is in it. */
    void leave() throws IOException {
        ask('Q', new byte[0]);
    }

    private boolean ask(char letter, byte[] text) throws IOException {
        commands.write(letter);
        commands.writeBytes(text);
        commands.write(0);
        return send();
    }

    /** Sends the commands that have been added, and returns the answer to the last. */
    private boolean send() throws IOException {
        commands.writeTo(FdStreams.output(socket.fd()));
        commands.reset();
        int answer = FdStreams.input(socket.fd()).read();
        if (answer < 0) {
            throw new EOFException("the helper has ended");
        }
        return answer == 'y';
    }

    /** Makes the helper end, and fails the call of a thread that is waiting for it. */
    void interrupt() {
        try {
            socket.shutdown();
        } catch (ErrnoException e) {
            // The socket is closed already.
        }
    }

    @Override
    public void close() {
        try (socket;
                deviceSocket;
                buffer) {
            interrupt();
            process.close();
        } catch (IOException e) {
            // This thread was interrupted. The helper ends by itself, because its input has ended.
        }
    }
}
