package io.balefs.autopack;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.autopack.PackerMessages.FileVersion;
import io.balefs.autopack.PackerMessages.Order;
import io.balefs.autopack.PackerMessages.Outcome;
import io.balefs.autopack.PackerMessages.Task;
import io.balefs.source.SourceMetrics;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import org.jspecify.annotations.Nullable;

/** The packer's end of the {@link PackerMessages}. Any thread may call. A call throws once the daemon has gone. */
final class DaemonLink {
    @GuardedBy("this")
    private final DataInputStream in;

    @GuardedBy("this")
    private final DataOutputStream out;

    private final SourceMetrics reported = new SourceMetrics();

    DaemonLink(InputStream in, OutputStream out) {
        this.in = new DataInputStream(new BufferedInputStream(in));
        this.out = new DataOutputStream(new BufferedOutputStream(out));
    }

    synchronized Task askForTask() throws IOException {
        out.write(PackerMessages.HELLO);
        out.writeInt(PackerMessages.PROTOCOL);
        out.flush();
        return Task.read(in);
    }

    synchronized byte @Nullable [] get(FileVersion file) throws IOException {
        out.write(PackerMessages.GET);
        file.write(out);
        out.flush();
        if (!in.readBoolean()) {
            return null;
        }
        byte[] bytes = new byte[(int) file.version().size()];
        in.readFully(bytes);
        return bytes;
    }

    synchronized void put(FileVersion file, byte[] bytes) throws IOException {
        out.write(PackerMessages.PUT);
        file.write(out);
        out.write(bytes);
        out.flush();
    }

    /** {@code load} counts everything that this process has asked of the shared filesystem. */
    synchronized Order report(long filesDone, long filesFound, SourceMetrics load) throws IOException {
        out.write(PackerMessages.REPORT);
        out.writeLong(filesDone);
        out.writeLong(filesFound);
        PackerMessages.writeLoad(out, load, reported);
        out.flush();
        return Order.valueOf(in.readUTF());
    }

    synchronized void end(Outcome outcome) throws IOException {
        out.write(PackerMessages.END);
        outcome.write(out);
        out.flush();
    }
}
