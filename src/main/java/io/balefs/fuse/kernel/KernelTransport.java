package io.balefs.fuse.kernel;

import io.balefs.fuse.RequestCounts;
import io.balefs.fuse.Transport;
import io.balefs.fuse.wire.Opcode;
import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.writable.WritableVfs;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * The request loop: reads one mount's requests from /dev/fuse, has a {@link Dispatcher} carry them out, and replies.
 *
 * <p><b>Threads.</b> A few <em>readers</em> take requests from the kernel, and answer those that the caches can serve.
 * <em>Workers</em> ({@link WorkerPools}) answer the requests that have to wait for the source. One <em>monitor</em>
 * polls the readers and the waiting requests ten times a second. Each thread has its own {@link Reply} buffer. Waking a
 * reader costs more than answering a cheap request, so readers that are not needed sleep in {@link ReaderParking}.
 *
 * <p><b>The life of a request.</b> A reader reads the request straight into its slot of the {@link RequestJournal}, and
 * dispatches it under {@link BlockingPolicy#NEVER}. Usually {@link Responder} then sends the reply, and the reader
 * clears its slot. Code that is about to wait for the source throws {@link BlockingPolicy.WouldBlockException} instead.
 * The reader then hands a copy to {@link DeferredRequests}, and a worker runs the request <em>again from the
 * start</em>. So whatever a request does before it waits must be safe to do twice. Handing over a WRITE would mean
 * copying up to 1 MiB, so a writable mount has extra readers. For each extra reader, one reader at a time may keep a
 * WRITE and wait for the source itself. Further WRITEs go to a worker.
 *
 * <p><b>Crashes.</b> The supervisor keeps the descriptor and the journal's memory when a daemon dies, and starts a
 * <em>successor</em>. The kernel does not send a request again by itself, so the successor finds the unanswered ones in
 * the journal. It repeats those that only read, and fails changes with EIO, because they may have been made.
 *
 * <p><b>Interrupts.</b> Once a request has been read, the kernel holds its caller until the reply, even through SIGKILL
 * (request_wait_answer). {@link InterruptTracker} therefore replies EINTR for a caller that is being killed. If a
 * worker replies later, the kernel refuses that reply with ENOENT (fuse_dev_do_write), and {@link Responder} undoes the
 * lookups and opens that the reply would have handed over.
 *
 * <p><b>Deadlock.</b> A request can wait for other requests. For example, a write asks the kernel to drop pages, and
 * fuse_reverse_inval_inode waits for the READs that have those pages locked. {@link WorkerPools} orders the pools so
 * that a request waits only for earlier pools, and each pool has a thread from the start. A request that waits for a
 * file lock holds no thread between its attempts. Handing a request to a pool never waits.
 *
 * <p><b>Unmounting.</b> When the mount has gone or its connection has been aborted, {@code read} fails with ENODEV
 * (fuse_dev_do_read). The first reader to see that unparks the others and stops the pools. {@link #stop} waits for them
 * all.
 *
 * <p><b>Invariants.</b>
 * <ul>
 *   <li>The kernel takes exactly one reply for each request that expects one, unless the mount goes first. An
 *       unexpected throwable becomes EIO. A second reply, after an early EINTR or from a successor, is refused and does
 *       no harm.
 *   <li>A request is in the journal from its {@code read} until its reply, unless all the slots for waiting requests
 *       are taken.
 *   <li>At least {@link Tuning#essentialRequestReaders} readers are never waiting for the source, so a stalled source
 *       holds up only the requests that need it.
 *   <li>A {@link Request} that points into a reader's slot is not used after that reader's next {@code read}.
 * </ul>
 */
public final class KernelTransport implements Transport {
    private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
    /** A poll of thousands of waiting callers takes time, so the monitor then pauses for this many times as long. */
    private static final int PAUSE_PER_POLL_TIME = 4;

    private static final int CRASH_EXIT_STATUS = 70;

    private final KernelConnection connection;
    private final Fd device;
    private final RequestJournal journal;
    private final Dispatcher dispatcher;
    private final WorkerPools pools;
    private final int extraReaders;
    private final Warnings warnings;
    private final Responder responder;
    private final Reply monitorReply = new Reply();
    private final InterruptTracker interrupts;
    private final DeferredRequests deferred;
    private final RequestCounts counts = new RequestCounts();
    private final ReaderParking parking = new ReaderParking(Tuning.CURRENT.unparkedRequestReaders());
    private final JoinableThreads readersAndMonitor = new JoinableThreads(Threads::tryStart);

    /** One permit for each extra reader that has started. A reader holds a permit while it waits with a WRITE. */
    private final Semaphore writePermits = new Semaphore(0);

    private final AtomicBoolean tookRequests = new AtomicBoolean(true);
    private final AtomicBoolean disconnected = new AtomicBoolean();
    private final CountDownLatch unmounted = new CountDownLatch(1);

    private KernelTransport(
            KernelConnection connection,
            Dispatcher dispatcher,
            WorkerPools pools,
            int extraReaders,
            Warnings warnings) {
        this.connection = connection;
        this.device = connection.device();
        this.journal = connection.journal();
        this.dispatcher = dispatcher;
        this.pools = pools;
        this.extraReaders = extraReaders;
        this.warnings = warnings;
        responder = new Responder(device, dispatcher, pools.unbounded(), warnings);
        interrupts = new InterruptTracker(unique -> responder.fail(unique, Errno.EINTR, monitorReply), CallerState::of);
        deferred = new DeferredRequests(journal, pools, responder, interrupts, warnings);
    }

    /** Serves a read-only mount. Returns once requests are being answered. */
    public static Transport start(KernelConnection connection, ReadOnlyVfs vfs, Warnings warnings) throws IOException {
        vfs.attach(new Notifier(connection, warnings));
        return start(connection, new ReadOnlyDispatcher(vfs, connection.journal()), false, warnings);
    }

    /**
     * Serves a writable mount, which has been given its {@link Notifier} already. Returns once requests are being
     * answered.
     */
    public static Transport start(KernelConnection connection, WritableVfs vfs, Warnings warnings) throws IOException {
        return start(connection, new WritableDispatcher(vfs, connection.journal()), true, warnings);
    }

    static KernelTransport start(
            KernelConnection connection, Dispatcher dispatcher, boolean writable, Warnings warnings)
            throws IOException {
        int extraReaders = writable ? Tuning.CURRENT.writeReaders() : 0;
        KernelTransport transport =
                new KernelTransport(connection, dispatcher, WorkerPools.start(writable), extraReaders, warnings);
        transport.startServing();
        return transport;
    }

    private void startServing() throws IOException {
        if (journal.agreedFlags() != 0) {
            responder.initialized.complete(true); // A predecessor answered INIT, and the kernel sends it only once.
        }
        try (Reply reply = new Reply()) {
            journal.recover().forEach(unanswered -> deferred.resume(unanswered, reply));
        }
        readersAndMonitor.start("balefs-monitor", this::monitor);
        for (int reader = 0; reader < Tuning.CURRENT.essentialRequestReaders(); reader++) {
            readersAndMonitor.start("balefs-request", newReader(reader, false));
        }
        if (!Threads.await(responder.initialized)) {
            throw new UserError("the kernel's FUSE driver did not accept the mount; dmesg may say why");
        }
    }

    @Override
    public void addOptionalThreads() {
        int readers = Math.min(RequestJournal.MAX_READERS, Tuning.CURRENT.requestReaders() + extraReaders);
        for (int reader = Tuning.CURRENT.essentialRequestReaders(); reader < readers; reader++) {
            boolean extra = reader >= readers - extraReaders;
            if (!readersAndMonitor.tryStart("balefs-request", newReader(reader, extra))) {
                return;
            }
            if (extra) {
                writePermits.release();
            }
        }
    }

    private Runnable newReader(int number, boolean startParked) {
        int slot = journal.prepareReaderSlot(number);
        Reply reply = new Reply();
        return () -> readRequests(slot, startParked, reply);
    }

    private void readRequests(int slot, boolean startParked, Reply reply) {
        BlockingPolicy.NEVER.setForThread();
        ReaderParking.ReaderState state = parking.register(startParked);
        ByteBuffer bytes = journal.view(slot);
        try (reply) {
            for (int length; !disconnected.get() && (length = receive(slot)) > 0; ) {
                Request request = new Request(bytes, length, journal.memory, slot);
                Opcode opcode = request.opcode();
                counts.add(opcode);
                state.begin(dispatcher.isCheap(request));
                if (opcode == Opcode.INTERRUPT) {
                    interrupts.interrupt(request.u64(Wire.INTERRUPT_IN__UNIQUE));
                }
                if (opcode == Opcode.WRITE && writePermits.tryAcquire()) {
                    answerWriteBlocking(request, reply);
                } else {
                    answerOrDefer(request, reply);
                }
                bytes.putInt(0, 0); // A length of 0 frees the slot, so that a successor does not repeat the request.
                state.end();
            }
        } catch (IOException | RuntimeException | Error e) {
            crash(e);
        }
        disconnect();
    }

    /**
     * Tells every thread to end. Each reader calls this when the kernel has no more requests, and the first call
     * counts.
     */
    private void disconnect() {
        if (!disconnected.getAndSet(true)) {
            responder.initialized.complete(false);
            parking.stop();
            pools.stop();
            unmounted.countDown();
        }
    }

    private void monitor() {
        try (monitorReply) {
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

    /**
     * Exits at once, because an orderly shutdown would unmount. A successor then answers the requests in the journal.
     */
    private void crash(Throwable cause) {
        warnings.warn("kernel", "cannot go on taking requests: " + cause, cause);
        Host.exit(CRASH_EXIT_STATUS);
    }

    /** Reads the next request into a slot of the journal and returns its length, or 0 if there will be no more. */
    private int receive(int slot) throws ErrnoException {
        while (true) {
            try {
                return device.read(journal.memory, slot, RequestJournal.REQUEST_BYTES);
            } catch (ErrnoException e) {
                if (e.is(Errno.ENOENT) || e.is(Errno.EAGAIN)) {
                    continue; // The kernel withdrew the request before it could be read.
                }
                if (!e.is(Errno.ENODEV) && !e.is(Errno.ECONNABORTED)) {
                    throw e;
                }
                return 0;
            }
        }
    }

    private void answerWriteBlocking(Request request, Reply reply) {
        InterruptTracker.Waiter waiter = new InterruptTracker.Waiter(request, () -> {});
        interrupts.add(waiter);
        BlockingPolicy.UNBOUNDED.setForThread();
        responder.answer(request, reply);
        BlockingPolicy.NEVER.setForThread();
        interrupts.remove(waiter);
        writePermits.release();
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
        return interrupts.hasProgressed();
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
    public boolean stop() throws InterruptedIOException {
        return stop(STOP_TIMEOUT);
    }

    boolean stop(Duration timeout) throws InterruptedIOException {
        long deadlineNanos = System.nanoTime() + timeout.toNanos();
        boolean ended = connection.stopNotifications(deadlineNanos)
                && readersAndMonitor.join(deadlineNanos)
                && pools.join(deadlineNanos);
        if (ended) {
            journal.close();
        }
        return ended;
    }

    @Override
    public Map<String, Long> requests() {
        return counts.snapshot();
    }
}
