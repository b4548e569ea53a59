package io.balefs.fuse;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.source.Patience;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Threads;
import io.balefs.sys.Warnings;
import io.balefs.vfs.Vfs;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * Speaks the /dev/fuse protocol. A few threads read requests and answer those that need no waiting. The rest are handed
 * to one of two lanes, by how long they may have to wait (see {@link Patience}), so the number of threads is fixed and
 * a stalled source holds up only those that need it.
 */
public final class KernelTransport implements Transport {
    private static final int READERS =
            Math.max(4, Math.min(Journal.MOST_READERS, Runtime.getRuntime().availableProcessors()));
    private static final int BROKEN_STATUS = 70;
    private static final int BRIEF_THREADS = 16;
    private static final int LONG_THREADS = 64;

    private static final String READ_AHEAD_KB = "1024";
    private static final ThreadLocal<Reply> REPLY = ThreadLocal.withInitial(Reply::new);

    private final Fd device;
    private final Journal journal;
    private final Dispatcher dispatcher;
    private final Warnings warnings;
    private final RequestCounts counts = new RequestCounts();
    private final Waiting waiting = new Waiting(unique -> send(new Reply(), unique, -Errno.EINTR));
    private final Lane briefLane = new Lane(Patience.BRIEF, BRIEF_THREADS);
    private final Lane longLane = new Lane(Patience.LONG, LONG_THREADS);
    private final CompletableFuture<Boolean> initialized = new CompletableFuture<>();
    private final CountDownLatch unmounted = new CountDownLatch(1);

    private KernelTransport(Fd device, Journal journal, Vfs vfs, Warnings warnings) {
        this.device = device;
        this.journal = journal;
        this.dispatcher = new Dispatcher(vfs, journal);
        this.warnings = warnings;
    }

    /** Serves a new connection, or one that a predecessor served. Returns once requests are being answered. */
    public static Transport start(Fd connection, String deviceNumber, Journal journal, Vfs vfs, Warnings warnings)
            throws IOException {
        KernelTransport transport = new KernelTransport(connection, journal, vfs, warnings);
        vfs.attach(new Notifier(connection, warnings));
        if (journal.agreedFlags() != 0) {
            transport.initialized.complete(true);
        }
        for (Journal.Left left : journal.recover()) {
            transport.defer(left.slot(), left.request(), Patience.LONG);
        }
        for (int reader = 0; reader < READERS; reader++) {
            int slot = journal.readerSlot(reader);
            Threads.start("balefs-request", () -> transport.serve(slot));
        }
        if (!Threads.await(transport.initialized)) {
            throw new Failure("the kernel's FUSE driver did not accept the mount; dmesg may say why");
        }
        raiseReadahead(deviceNumber);
        return transport;
    }

    /** INIT can only lower it. Root can raise it afterwards, which makes an eighth as many requests of large files. */
    private static void raiseReadahead(String device) throws IOException {
        try (Fd setting = Fd.open("/sys/class/bdi/" + device + "/read_ahead_kb", Fd.O_WRONLY)) {
            FdStreams.output(setting).write(READ_AHEAD_KB.getBytes(US_ASCII));
        } catch (ErrnoException e) {
            // Not permitted. The daemon's own readahead still hides the source's latency.
        }
    }

    private void serve(int slot) {
        Patience.NONE.adopt();
        Reply reply = REPLY.get();
        ByteBuffer request =
                journal.memory.bytes().slice(slot, Journal.REQUEST_BYTES).order(ByteOrder.LITTLE_ENDIAN);
        try {
            for (int length; (length = receive(slot)) > 0; ) {
                Opcode opcode = opcodeOf(request);
                counts.add(opcode);
                if (opcode == Opcode.INTERRUPT) {
                    waiting.interrupt(request.getLong(Wire.IN_HEADER__SIZE + Wire.INTERRUPT_IN__UNIQUE));
                }
                Patience needed = answer(request, length, reply);
                if (needed != null) {
                    defer(
                            journal.hold(request, length),
                            ByteBuffer.allocate(length)
                                    .order(ByteOrder.LITTLE_ENDIAN)
                                    .put(0, request, 0, length),
                            needed);
                }
            }
        } catch (IOException | RuntimeException | Error e) {
            // Ending in the ordinary way would unmount. This way a successor answers what has been taken.
            warnings.warn("kernel", "cannot go on taking requests: " + e, e);
            Host.exit(BROKEN_STATUS);
        }
        initialized.complete(false);
        unmounted.countDown();
    }

    /** The length of the next request; 0 when there will be no more. */
    private int receive(int slot) throws ErrnoException {
        while (true) {
            try {
                return device.read(journal.memory, slot, Journal.REQUEST_BYTES);
            } catch (ErrnoException e) {
                if (e.is(Errno.ENOENT) || e.is(Errno.EAGAIN)) {
                    continue; // the request was withdrawn
                }
                if (!e.is(Errno.ENODEV) && !e.is(Errno.ECONNABORTED)) {
                    throw e;
                }
                return 0;
            }
        }
    }

    private static Opcode opcodeOf(ByteBuffer request) {
        return Opcode.of(request.getInt(Wire.IN_HEADER__OPCODE));
    }

    /** Returns null, or the patience that the request needs and this thread lacks. */
    private @Nullable Patience answer(ByteBuffer request, int length, Reply reply) {
        Opcode opcode = opcodeOf(request);
        int result;
        try {
            result = dispatcher.dispatch(opcode, request, length, reply);
        } catch (Patience.Exceeded e) {
            return e.needed();
        } catch (Throwable e) {
            result = -Failures.errnoOf(e, warnings);
        }
        if (result != Dispatcher.NO_REPLY) {
            send(reply, request.getLong(Wire.IN_HEADER__UNIQUE), result);
        }
        if (opcode == Opcode.INIT) {
            initialized.complete(result == 0);
        }
        return null;
    }

    /** Hands on a request that the journal holds in a slot. */
    private void defer(int slot, ByteBuffer request, Patience needed) {
        long unique = request.getLong(Wire.IN_HEADER__UNIQUE);
        waiting.add(unique, request.getInt(Wire.IN_HEADER__PID));
        (needed == Patience.BRIEF ? briefLane : longLane).execute(() -> {
            Patience more = answer(request, request.capacity(), REPLY.get());
            if (more != null) {
                defer(slot, request, more);
            } else {
                waiting.remove(unique);
                journal.release(slot);
            }
        });
    }

    private void send(Reply reply, long unique, int result) {
        try {
            reply.send(device, unique, result);
        } catch (ErrnoException e) {
            warnings.warn("kernel", "the kernel refused a reply: " + e.getMessage());
        }
    }

    @Override
    public void awaitUnmount() throws InterruptedIOException {
        try {
            unmounted.await();
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }

    @Override
    public Map<String, Long> requests() {
        return counts.snapshot();
    }
}
