package io.balefs.autopack;

import io.balefs.autopack.PackerMessages.FileVersion;
import io.balefs.autopack.PackerMessages.Order;
import io.balefs.autopack.PackerMessages.Outcome;
import io.balefs.autopack.PackerMessages.Task;
import io.balefs.pack.PackEntry;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.HumanFormat;
import io.balefs.util.ProcessLimits;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Starts a {@code BackgroundPacker}, and is the daemon's end of the {@link PackerMessages}. The daemon spends a fixed amount
 * of memory on this, whatever the packer does. One thread runs it, and any may call {@link #killIfStarting}.
 */
final class PackerProcess {
    /** If memory runs out, the kernel should kill the packer and not the job or the daemon. */
    private static final String SCRIPT =
            "echo 1000 2>/dev/null >/proc/self/oom_score_adj; exec nice -n 10 \"$BALEFS_LAUNCHER\" auto-pack";

    /** These would make the packer take itself for a daemon. */
    private static final List<String> DAEMON_VARIABLES = List.of("BALEFS_SUPERVISED", "BALEFS_DETACHED", "BALEFS_KEPT");

    private static final long MIN_FREE_MEMORY_BYTES = 512 << 20;
    private static final long MIN_THREAD_LIMIT = 256;
    private static final int TRANSFER_BYTES = 1 << 16;
    private static final int MAX_ERROR_BYTES = 300;
    private static final long EXIT_MILLIS = 2000;

    /** Readers are busy when they make this many calls a second to their sources. */
    private static final long BUSY_CALLS = 20;

    private static final long BUSY_WINDOW_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final MountToPack mount;
    private final PackingQueue queue;
    private final Process process;
    private final Fd errors;
    private final byte[] transfer = new byte[TRANSFER_BYTES];
    private volatile boolean starting = true;

    private boolean readersAreBusy;
    private long windowStartNanos = System.nanoTime();

    /** The queue's count of calls when the window began, plus the packer's own calls since then. */
    private long callsBeforeWindow;

    /** Hears of the packer's progress several times a second. */
    interface Listener {
        /** Returns whether the packer should go on. */
        boolean onProgress(long filesDone, long filesFound);
    }

    private PackerProcess(MountToPack mount, PackingQueue queue, Process process, Fd errors) {
        this.mount = mount;
        this.queue = queue;
        this.process = process;
        this.errors = errors;
        callsBeforeWindow = queue.sourceCalls();
    }

    /** Throws if a packer on this node could take something that the job needs. */
    static void requireResources() throws UserError {
        if (Host.variable("BALEFS_LAUNCHER") == null) {
            throw new UserError("this process was not started by bin/balefs");
        }
        long freeBytes = ProcessLimits.freeMemoryBytes("self");
        if (freeBytes < MIN_FREE_MEMORY_BYTES) {
            throw new UserError("the packer needs " + HumanFormat.size(MIN_FREE_MEMORY_BYTES) + " of memory, and "
                    + HumanFormat.size(freeBytes) + " are free; give the job more, or run balefs pack");
        }
        if (ProcessLimits.threads() < MIN_THREAD_LIMIT) {
            throw new UserError("the limit on threads is below " + MIN_THREAD_LIMIT
                    + "; raise ulimit -u or the cgroup's pids.max, or run balefs pack");
        }
        SpaceGuard.requireScratch(0);
    }

    /**
     * ProcessBuilder closes all other descriptors in the child. A packer that kept the daemon's link to the supervisor, or
     * {@code /dev/fuse}, would hide the daemon's death. The launcher's path travels in the environment, which keeps its bytes.
     */
    static PackerProcess start(MountToPack mount, PackingQueue queue) throws IOException {
        Fd errors = Fd.memoryFile("balefs-packer-errors");
        ProcessBuilder builder = new ProcessBuilder("/bin/sh", "-c", SCRIPT)
                .directory(new File("/"))
                .redirectError(new File(errors.procPath()));
        DAEMON_VARIABLES.forEach(builder.environment()::remove);
        try {
            return new PackerProcess(mount, queue, builder.start(), errors);
        } catch (IOException | OutOfMemoryError e) { // the JVM's word for a thread that the system has refused
            errors.close();
            throw new UserError("cannot start the packer (see ulimit -u and the cgroup's pids.max)", e);
        }
    }

    /** A packer that has not been given its task has nothing to save, and need not be waited for. */
    void killIfStarting() {
        if (starting) {
            process.toHandle().destroyForcibly();
        }
    }

    /** Answers the packer until it has ended. */
    Outcome serve(Task task, Listener listener) throws IOException {
        try (errors) {
            try (DataInputStream in = new DataInputStream(process.getInputStream());
                    DataOutputStream out = new DataOutputStream(process.getOutputStream());
                    NativeBuffer file =
                            NativeBuffer.allocate(PackEntry.MAX_SMALL_BYTES + 2 * NativeBuffer.PAGE_BYTES)) {
                if (in.readByte() != PackerMessages.HELLO || in.readInt() != PackerMessages.PROTOCOL) {
                    return Outcome.failed("the installed balefs is not this daemon's release; run balefs restart");
                }
                starting = false;
                task.write(out);
                return answer(in, out, file, listener);
            } catch (IOException e) {
                return Outcome.failed(describeDeath());
            } finally {
                awaitExit();
            }
        }
    }

    private Outcome answer(DataInputStream in, DataOutputStream out, NativeBuffer file, Listener listener)
            throws IOException {
        while (true) {
            out.flush();
            switch (in.readByte()) {
                case PackerMessages.GET -> sendCached(FileVersion.read(in), out, file);
                case PackerMessages.PUT -> receiveForCache(FileVersion.read(in), in, file);
                case PackerMessages.REPORT ->
                    out.writeUTF(takeReport(in, listener).name());
                case PackerMessages.END -> {
                    return Outcome.read(in);
                }
                default -> throw new EOFException();
            }
        }
    }

    private void sendCached(FileVersion wanted, DataOutputStream out, NativeBuffer file) throws IOException {
        int size = PackerMessages.requireWithin(wanted.version().size(), PackEntry.MAX_SMALL_BYTES);
        boolean cached = mount.readCached(wanted.path(), wanted.version(), file);
        out.writeBoolean(cached);
        for (int at = 0; cached && at < size; at += TRANSFER_BYTES) {
            int length = Math.min(TRANSFER_BYTES, size - at);
            file.bytes().get(at, transfer, 0, length);
            out.write(transfer, 0, length);
        }
    }

    private void receiveForCache(FileVersion offered, DataInputStream in, NativeBuffer file) throws IOException {
        int size = PackerMessages.requireWithin(offered.version().size(), PackEntry.MAX_SMALL_BYTES);
        for (int at = 0; at < size; at += TRANSFER_BYTES) {
            int length = Math.min(TRANSFER_BYTES, size - at);
            in.readFully(transfer, 0, length);
            file.bytes().put(at, transfer, 0, length);
        }
        mount.offerToCache(offered.path(), offered.version(), file);
    }

    private Order takeReport(DataInputStream in, Listener listener) throws IOException {
        long filesDone = in.readLong();
        long filesFound = in.readLong();
        long callsBeforeReport = queue.sourceCalls();
        PackerMessages.addLoad(in, mount.source().metrics());
        long calls = queue.sourceCalls();
        callsBeforeWindow += calls - callsBeforeReport;

        boolean busyInWindow = calls - callsBeforeWindow >= BUSY_CALLS;
        readersAreBusy |= busyInWindow;
        if (System.nanoTime() - windowStartNanos >= BUSY_WINDOW_NANOS) {
            readersAreBusy = busyInWindow;
            windowStartNanos = System.nanoTime();
            callsBeforeWindow = calls;
        }
        return !listener.onProgress(filesDone, filesFound) ? Order.STOP : readersAreBusy ? Order.YIELD : Order.WORK;
    }

    private String describeDeath() throws IOException {
        String status = awaitExit() ? " with status " + process.exitValue() : "";
        String said = ByteStrings.decode(FdStreams.input(errors).readNBytes(MAX_ERROR_BYTES))
                .lines()
                .filter(line -> line.chars().anyMatch(Character::isLetter))
                .findFirst()
                .map(line -> " (" + line.strip() + ")")
                .orElse("");
        return "the packer ended" + status + said + "; its saved work is kept for the next job, or run balefs pack";
    }

    /** The packer's input has been closed, so the packer ends by itself even if this gives up on it. */
    private boolean awaitExit() throws IOException {
        try {
            return process.waitFor(EXIT_MILLIS, TimeUnit.MILLISECONDS);
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }
}
