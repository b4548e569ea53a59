package io.balefs.autopack;

import io.balefs.pack.IndexLayout;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;

/**
 * What a packer's process and its daemon say to each other, on the process's standard output and input. The packer always
 * speaks first, and starts each message with a letter.
 *
 * <pre>
 * The packer sends                                 The daemon answers
 * H  the protocol's number                         the {@link Task}
 * G  a {@link FileVersion}                         whether the cache has it, and if so its bytes
 * P  a {@link FileVersion} and its bytes
 * R  files done and found, the load since then     an {@link Order}
 * E  the {@link Outcome}
 * </pre>
 */
final class PackerMessages {
    /** A daemon starts whichever balefs is installed, which may be of a later release. Change this with any message. */
    static final int PROTOCOL = 1;

    static final int HELLO = 'H';
    static final int GET = 'G';
    static final int PUT = 'P';
    static final int REPORT = 'R';
    static final int END = 'E';

    private static final int MAX_TEXT_BYTES = 1 << 20;

    private PackerMessages() {}

    /** What the packer should do until its next report. */
    enum Order {
        WORK,
        YIELD,
        STOP
    }

    /** {@code rootPath} leads to the daemon's descriptor of the source, whose own path the mount may cover. */
    record Task(String source, String rootPath, MountToPack.Target target, long seriesStartedAtMillis) {
        void write(DataOutputStream out) throws IOException {
            writeText(out, source);
            writeText(out, rootPath);
            writeText(out, target.path());
            out.writeBoolean(target.named());
            out.writeLong(seriesStartedAtMillis);
        }

        static Task read(DataInputStream in) throws IOException {
            return new Task(
                    readText(in), readText(in), new MountToPack.Target(readText(in), in.readBoolean()), in.readLong());
        }
    }

    /** One version of a small file. */
    record FileVersion(SourcePath path, Attributes version) {
        void write(DataOutputStream out) throws IOException {
            writeText(out, path.toString());
            ByteBuffer stored = IndexLayout.buffer(Attributes.BYTES);
            version.write(stored);
            out.write(stored.array());
        }

        static FileVersion read(DataInputStream in) throws IOException {
            SourcePath path = SourcePath.of(readText(in));
            ByteBuffer stored = IndexLayout.buffer(Attributes.BYTES);
            in.readFully(stored.array());
            return new FileVersion(path, Attributes.read(stored, 0));
        }
    }

    /** How a packer ended. {@code problem} has the cause and the remedy of a failure. */
    record Outcome(Kind kind, String problem) {
        static final Outcome PUBLISHED = new Outcome(Kind.PUBLISHED, "");
        static final Outcome STOPPED = new Outcome(Kind.STOPPED, "");

        /** {@code PUBLISHED} includes finding that the pack needs no change. */
        enum Kind {
            PUBLISHED,
            STOPPED,
            FAILED
        }

        static Outcome failed(String problem) {
            return new Outcome(Kind.FAILED, problem);
        }

        void write(DataOutputStream out) throws IOException {
            out.writeUTF(kind.name());
            writeText(out, problem);
        }

        static Outcome read(DataInputStream in) throws IOException {
            return new Outcome(Kind.valueOf(in.readUTF()), readText(in));
        }
    }

    /** Writes what {@code load} has counted beyond {@code reported}, and brings {@code reported} up to date. */
    static void writeLoad(DataOutputStream out, SourceMetrics load, SourceMetrics reported) throws IOException {
        for (Call call : Call.values()) {
            long calls = load.calls(call) - reported.calls(call);
            long nanos = load.nanos(call) - reported.nanos(call);
            long faults = load.faults(call) - reported.faults(call);
            reported.add(call, calls, nanos, faults);
            out.writeLong(calls);
            out.writeLong(nanos);
            out.writeLong(faults);
        }
        long read = load.bytesRead() - reported.bytesRead();
        long written = load.bytesWritten() - reported.bytesWritten();
        reported.addBytesRead(read);
        reported.addBytesWritten(written);
        out.writeLong(read);
        out.writeLong(written);
    }

    static void addLoad(DataInputStream in, SourceMetrics total) throws IOException {
        for (Call call : Call.values()) {
            total.add(call, in.readLong(), in.readLong(), in.readLong());
        }
        total.addBytesRead(in.readLong());
        total.addBytesWritten(in.readLong());
    }

    private static void writeText(DataOutputStream out, String text) throws IOException {
        byte[] bytes = ByteStrings.encode(text);
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    private static String readText(DataInputStream in) throws IOException {
        byte[] bytes = new byte[requireWithin(in.readInt(), MAX_TEXT_BYTES)];
        in.readFully(bytes);
        return ByteStrings.decode(bytes);
    }

    /** A length from the other process must never decide how much of the daemon's heap is taken. */
    static int requireWithin(long length, int maxBytes) throws IOException {
        if (length < 0 || length > maxBytes) {
            throw new IOException("a message claims a length of " + length + " bytes");
        }
        return (int) length;
    }
}
