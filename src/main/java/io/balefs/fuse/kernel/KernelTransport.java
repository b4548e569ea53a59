package io.balefs.fuse.kernel;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.fuse.RequestCounts;
import io.balefs.fuse.Transport;
import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Reply;
import io.balefs.fuse.wire.Request;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.writable.WritableVfs;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Speaks the /dev/fuse protocol. A few reader threads take requests and answer those that need no waiting. They hand the
 * rest to {@link DeferredRequests}, so a stalled source holds up only the requests that need it. A monitor thread looks
 * after the readers and the waiting requests.
 */
public final class KernelTransport implements Transport {
    private static final int ESSENTIAL_READERS = 4;
    private static final int PROCESSORS = Runtime.getRuntime().availableProcessors();
    static final int READERS = Math.max(ESSENTIAL_READERS, Math.min(RequestJournal.MAX_READERS, PROCESSORS));
    /** A writable mount has this many more, which may wait for the source. Handing on a write would mean copying it. */
    private static final int WRITERS = RequestJournal.MAX_READERS / 2;

    private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    /** A poll of thousands of waiting callers takes time, so the monitor then pauses for this many times as long. */
    private static final int PAUSE_PER_POLL_TIME = 4;

    private static final int BROKEN_STATUS = 70;
    private static final String READ_AHEAD_KB = "1024";

    private final Fd device;
    private final RequestJournal journal;
    private final Dispatcher dispatcher;
    private final int extraReaders;
    private final Warnings warnings;
    private final Responder responder;
    private final InterruptTracker interrupts;
    private final DeferredRequests deferred;
    private final RequestCounts counts = new RequestCounts();
    private final ReaderParking parking = new ReaderParking(Math.max(1, PROCESSORS / 8));
    private final Semaphore writers = new Semaphore(0);
    private final AtomicBoolean tookRequests = new AtomicBoolean(true);
    private final CountDownLatch unmounted = new CountDownLatch(1);

    /** A connection, new or left by a predecessor, with its mount's device number. */
    public record Connection(Fd device, String number, RequestJournal journal) {}

    private KernelTransport(
            Connection connection, Dispatcher dispatcher, WorkerPools pools, int extraReaders, Warnings warnings) {
        this.extraReaders = extraReaders;
        this.device = connection.device;
        this.journal = connection.journal;
        this.dispatcher = dispatcher;
        this.warnings = warnings;
        responder = new Responder(device, dispatcher, pools.patient(), warnings);
        Reply monitorsReply = new Reply();
        interrupts =
                new InterruptTracker(unique -> responder.fail(unique, Errno.EINTR, monitorsReply), CallerState::of);
        deferred = new DeferredRequests(journal, pools, responder, interrupts, warnings);
    }

    /** Returns once requests are being answered. */
    public static Transport start(Connection connection, ReadOnlyVfs vfs, Warnings warnings) throws IOException {
        vfs.attach(new Notifier(connection, warnings));
        return start(connection, new ReadOnlyDispatcher(vfs, connection.journal), false, warnings);
    }

    public static Transport start(Connection connection, WritableVfs vfs, Warnings warnings) throws IOException {
        return start(connection, new WritableDispatcher(vfs, connection.journal), true, warnings);
    }

    static Transport start(Connection connection, Dispatcher dispatcher, boolean writable, Warnings warnings)
            throws IOException {
        KernelTransport transport = new KernelTransport(
                connection, dispatcher, WorkerPools.start(writable), writable ? WRITERS : 0, warnings);
        transport.begin();
        raiseReadahead(connection.number);
        return transport;
    }

    private void begin() throws IOException {
        if (journal.agreedFlags() != 0) {
            responder.initialized.complete(true);
        }
        Reply reply = new Reply();
        journal.recover().forEach(unanswered -> deferred.resume(unanswered, reply));
        Threads.start("balefs-monitor", this::monitor);
        for (int reader = 0; reader < ESSENTIAL_READERS; reader++) {
            Threads.start("balefs-request", reader(reader, false));
        }
        if (!Threads.await(responder.initialized)) {
            throw new UserError("the kernel's FUSE driver did not accept the mount; dmesg may say why");
        }
    }

    /** Each extra reader that does start lets one reader at a time wait for the source with a write. */
    @Override
    public void addOptionalThreads() {
        int readers = Math.min(RequestJournal.MAX_READERS, READERS + extraReaders);
        for (int reader = ESSENTIAL_READERS; reader < readers; reader++) {
            boolean extra = reader >= readers - extraReaders;
            if (!Threads.tryStart("balefs-request", reader(reader, extra))) {
                return;
            }
            if (extra) {
                writers.release();
            }
        }
    }

    private Runnable reader(int number, boolean extra) {
        int slot = journal.readerSlot(number);
        Reply reply = new Reply();
        return () -> serve(slot, extra, reply);
    }

    /** INIT can only lower it. Root can raise it afterwards, which makes an eighth as many requests of large files. */
    private static void raiseReadahead(String device) throws IOException {
        try (Fd setting = Fd.open("/sys/class/bdi/" + device + "/read_ahead_kb", Fd.O_WRONLY)) {
            FdStreams.output(setting).write(READ_AHEAD_KB.getBytes(US_ASCII));
        } catch (ErrnoException e) {
            // Not permitted. The daemon's own readahead still hides the source's latency.
        }
    }

    private void serve(int slot, boolean extra, Reply reply) {
        BlockingPolicy.NEVER.setForThread();
        ReaderParking.ReaderState state = parking.join(extra);
        ByteBuffer bytes = journal.view(slot);
        try {
            for (int length; (length = receive(slot)) > 0; ) {
                Request request = new Request(bytes, length, journal.memory, slot);
                Opcode opcode = request.opcode();
                counts.add(opcode);
                state.begin(dispatcher.isCheap(request));
                if (opcode == Opcode.INTERRUPT) {
                    interrupts.interrupt(request.u64(Wire.INTERRUPT_IN__UNIQUE));
                }
                if (opcode == Opcode.WRITE && writers.tryAcquire()) {
                    answerPatiently(request, reply);
                } else {
                    answerOrDefer(request, reply);
                }
                bytes.putInt(0, 0); // so that a successor does not take it up
                state.end();
            }
        } catch (IOException | RuntimeException | Error e) {
            crash(e);
        }
        responder.initialized.complete(false);
        unmounted.countDown();
    }

    private void monitor() {
        try {
            for (long pause = POLL_NANOS; !unmounted.await(pause, TimeUnit.NANOSECONDS); ) {
                long start = System.nanoTime();
                if (parking.poll()) {
                    tookRequests.set(true);
                }
                interrupts.poll();
                pause = POLL_NANOS + PAUSE_PER_POLL_TIME * Math.min(System.nanoTime() - start, 10 * POLL_NANOS);
            }
        } catch (InterruptedException | RuntimeException | Error e) {
            crash(e);
        }
    }

    /** Ending in the ordinary way would unmount. After a crash, a successor answers the requests that have been taken. */
    private void crash(Throwable cause) {
        warnings.warn("kernel", "cannot go on taking requests: " + cause, cause);
        Host.exit(BROKEN_STATUS);
    }

    /** The length of the next request; 0 when there will be no more. */
    private int receive(int slot) throws ErrnoException {
        while (true) {
            try {
                return device.read(journal.memory, slot, RequestJournal.REQUEST_BYTES);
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
        InterruptTracker.Waiter waiter = new InterruptTracker.Waiter(request, () -> {});
        interrupts.add(waiter);
        BlockingPolicy.UNBOUNDED.setForThread();
        responder.answer(request, reply);
        BlockingPolicy.NEVER.setForThread();
        interrupts.remove(waiter);
        writers.release();
    }

    private void answerOrDefer(Request request, Reply reply) {
        try {
            responder.answer(request, reply);
        } catch (BlockingPolicy.WouldBlockException e) {
            deferred.add(request, e.needed());
        }
    }

    @Override
    public boolean hasTakenRequests() {
        return tookRequests.getAndSet(false);
    }

    @Override
    public boolean hasAnsweredWaitingRequests() {
        return interrupts.hasMoved();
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
