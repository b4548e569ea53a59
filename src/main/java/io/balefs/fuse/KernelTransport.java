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
import io.balefs.writable.WritableVfs;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/**
 * Speaks the /dev/fuse protocol. A few threads read requests and answer those that need no waiting. The rest are handed
 * to lanes, by how long they may have to wait (see {@link Patience}), so the number of threads is fixed and
 * a stalled source holds up only those that need it.
 */
public final class KernelTransport implements Transport {
    private static final int READERS =
            Math.max(4, Math.min(Journal.MOST_READERS, Runtime.getRuntime().availableProcessors()));
    /** A writable mount has this many more, which may wait for the source. Handing on a write would mean copying it. */
    private static final int WRITERS = Journal.MOST_READERS / 2;

    private static final long FIRST_PAUSE_MILLIS = 2;
    private static final long LONGEST_PAUSE_MILLIS = 100;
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

    // A write or a lock can wait for the kernel to drop pages, which waits for reads; a lock for writes too.
    private final Lane writeLane = new Lane(Patience.LONG, LONG_THREADS);
    private final Lane lockLane = new Lane(Patience.LONG, BRIEF_THREADS);

    private final Listeners listeners = new Listeners();
    private final Semaphore writers = new Semaphore(0);
    private final CompletableFuture<Boolean> initialized = new CompletableFuture<>();
    private final CountDownLatch unmounted = new CountDownLatch(1);

    /** A connection, new or left by a predecessor, with its mount's device number. */
    public record Connection(Fd device, String number, Journal journal) {}

    private KernelTransport(Connection connection, Dispatcher dispatcher, Warnings warnings) {
        this.device = connection.device;
        this.journal = connection.journal;
        this.dispatcher = dispatcher;
        this.warnings = warnings;
    }

    /** Returns once requests are being answered. */
    public static Transport start(Connection connection, Vfs vfs, Warnings warnings) throws IOException {
        vfs.attach(new Notifier(connection, warnings));
        return new KernelTransport(connection, new ReadOnlyDispatcher(vfs, connection.journal), warnings)
                .start(0, connection.number);
    }

    public static Transport start(Connection connection, WritableVfs vfs, Warnings warnings) throws IOException {

        return new KernelTransport(connection, new WritableDispatcher(vfs, connection.journal), warnings)
                .start(WRITERS, connection.number);
    }

    private Transport start(int extraReaders, String deviceNumber) throws IOException {
        if (journal.agreedFlags() != 0) {
            initialized.complete(true);
        }
        journal.recover().forEach(this::resume);
        writers.release(extraReaders);
        int readers = Math.min(Journal.MOST_READERS, READERS + extraReaders);
        for (int reader = 0; reader < readers; reader++) {
            int slot = journal.readerSlot(reader);
            boolean extra = reader >= readers - extraReaders;
            Threads.start("balefs-request", () -> serve(slot, extra));
        }
        if (!Threads.await(initialized)) {
            throw new Failure("the kernel's FUSE driver did not accept the mount; dmesg may say why");
        }
        raiseReadahead(deviceNumber);
        return this;
    }

    /** Nobody knows whether a predecessor made a change, or counted what the kernel forgot. */
    private void resume(Journal.Left left) {
        Request request = left.request();
        if (request.opcode().isChange()) {
            send(REPLY.get(), request.unique(), -Errno.EIO);
        }
        if (request.opcode().isChange() || request.opcode().isForget()) {
            journal.release(left.slot());
        } else {
            defer(request, Patience.LONG, () -> journal.release(left.slot()));
        }
    }

    /** INIT can only lower it. Root can raise it afterwards, which makes an eighth as many requests of large files. */
    private static void raiseReadahead(String device) throws IOException {
        try (Fd setting = Fd.open("/sys/class/bdi/" + device + "/read_ahead_kb", Fd.O_WRONLY)) {
            FdStreams.output(setting).write(READ_AHEAD_KB.getBytes(US_ASCII));
        } catch (ErrnoException e) {
            // Not permitted. The daemon's own readahead still hides the source's latency.
        }
    }

    private void serve(int slot, boolean extra) {
        Patience.NONE.adopt();
        Reply reply = REPLY.get();
        Listeners.Shift shift = listeners.join(extra);

        ByteBuffer bytes = journal.view(slot);
        try {
            for (int length; (length = receive(slot)) > 0; ) {
                Request request = new Request(bytes, length, journal.memory, slot);
                Opcode opcode = request.opcode();
                counts.add(opcode);
                shift.begin(dispatcher.isTrifle(request));
                if (opcode == Opcode.INTERRUPT) {
                    waiting.interrupt(request.u64(Wire.INTERRUPT_IN__UNIQUE));
                }
                if (opcode == Opcode.WRITE && writers.tryAcquire()) {
                    answerPatiently(request, reply);
                } else {
                    answerOrDefer(request, reply);
                }
                bytes.putInt(0, 0); // so that a successor does not take it up
                shift.end();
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

    private void answerPatiently(Request request, Reply reply) {
        waiting.add(request.unique(), request.thread());
        Patience.LONG.adopt();
        answer(request, reply);
        Patience.NONE.adopt();
        waiting.remove(request.unique());
        writers.release();
    }

    private void answerOrDefer(Request request, Reply reply) {
        try {
            answer(request, reply);
        } catch (Patience.Exceeded e) {
            int held = journal.hold(request.bytes(), request.length());
            Request copy = request.copy();
            defer(copy, e.needed(), () -> {
                journal.release(held);
                copy.free();
            });
        }
    }

    /** Returns false if the request waits for a lock. */
    private boolean answer(Request request, Reply reply) {
        int result;
        try {
            result = dispatcher.dispatch(request, reply);
        } catch (Patience.Exceeded e) {
            throw e;
        } catch (Throwable e) {
            result = -Failures.errnoOf(e, warnings);
        }
        if (result <= 0 && !send(reply, request.unique(), result) && result == 0) {
            undo(request, reply);
        }
        if (request.opcode() == Opcode.INIT) {
            initialized.complete(result == 0);
        }
        return result != Dispatcher.AGAIN;
    }

    private void undo(Request request, Reply reply) {
        try {
            dispatcher.undo(request, reply);
        } catch (IOException | RuntimeException e) {
            warnings.warn("request_failed", "cannot close what a caller has left: " + e);
        }
    }

    /** Hands on a request that the journal holds until {@code done} is run. */
    private void defer(Request request, Patience needed, Runnable done) {
        waiting.add(request.unique(), request.thread());
        attempt(request, needed, 0, () -> {
            waiting.remove(request.unique());
            done.run();
        });
    }

    /** A request that waits for a lock has no thread between its attempts, and any signal ends it. */
    private void attempt(Request request, Patience patience, long pausedMillis, Runnable done) {
        Lane lane =
                switch (request.opcode()) {
                    case WRITE -> writeLane;
                    case SETLK, SETLKW -> lockLane;
                    default -> patience == Patience.BRIEF ? briefLane : longLane;
                };
        lane.execute(() -> {
            try {
                // A change whose caller has been let go could undo what others have done since.
                if ((pausedMillis > 0 && waiting.isInterrupted(request.unique()))
                        || (request.opcode().isChange() && !waiting.contains(request.unique()))) {
                    send(REPLY.get(), request.unique(), -Errno.EINTR);
                } else if (!answer(request, REPLY.get())) {
                    long pause = Math.max(FIRST_PAUSE_MILLIS, Math.min(LONGEST_PAUSE_MILLIS, pausedMillis * 3 / 2));
                    CompletableFuture.delayedExecutor(pause, TimeUnit.MILLISECONDS, Runnable::run)
                            .execute(() -> attempt(request, patience, pause, done));
                    return;
                }
                done.run();
            } catch (Patience.Exceeded e) {
                attempt(request, e.needed(), 0, done);
            }
        });
    }

    /** Returns whether the kernel took it. */
    private boolean send(Reply reply, long unique, int result) {
        try {
            return reply.send(device, unique, result);
        } catch (ErrnoException e) {
            warnings.warn("kernel", "the kernel refused a reply: " + e.getMessage());
            return false;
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
