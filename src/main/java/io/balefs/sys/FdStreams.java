package io.balefs.sys;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.UUID;

/** Streams over descriptors. They do not own the descriptor and do not buffer. */
public final class FdStreams {
    private static final int TRANSFER_BYTES = 1 << 20;
    private static final ThreadLocal<NativeBuffer> TRANSFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(TRANSFER_BYTES));

    private FdStreams() {}

    /** The whole of a file that is known to be small. */
    public static byte[] readAll(String path) throws IOException {
        try (Fd file = Fd.open(path, Fd.O_RDONLY)) {
            return input(file).readAllBytes();
        }
    }

    /** As {@link #readAll}, for a text file such as those in /proc and /sys. */
    public static String readText(String path) throws IOException {
        return ByteStrings.decode(readAll(path));
    }

    /** Writes a file so that it appears whole or not at all, and is on disk when this returns. */
    public static void publish(String path, byte[] content) throws IOException {
        Name unfinished = Name.of(LocalPaths.join(LocalPaths.parent(path), "." + UUID.randomUUID() + ".part"));
        try {
            try (Fd file = Fd.CWD.open(unfinished, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0666)) {
                output(file).write(content);
                WriteCalls.commit(file);
            }
            Fd.CWD.rename(unfinished, Name.of(path));
            WriteCalls.syncDirectory(LocalPaths.parent(path));
        } catch (ErrnoException e) {
            Fd.CWD.remove(unfinished);
            throw e;
        }
    }

    public static InputStream input(Fd fd) {
        return new BlockInput() {

            @Override
            public int read(byte[] into, int at, int length) throws IOException {
                NativeBuffer transfer = TRANSFER.get();
                int count = fd.read(transfer, 0, Math.min(length, TRANSFER_BYTES));
                transfer.bytes().get(0, into, at, count);
                return count == 0 && length > 0 ? -1 : count;
            }
        };
    }

    public static OutputStream output(Fd fd) {
        return new OutputStream() {
            @Override
            public void write(int one) throws IOException {
                write(new byte[] {(byte) one}, 0, 1);
            }

            @Override
            public void write(byte[] from, int at, int length) throws IOException {
                NativeBuffer transfer = TRANSFER.get();
                for (int done = 0; done < length; done += TRANSFER_BYTES) {
                    int count = Math.min(length - done, TRANSFER_BYTES);
                    transfer.bytes().put(0, from, at + done, count);
                    fd.write(transfer, 0, count);
                }
            }
        };
    }
}
