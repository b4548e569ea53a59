package io.balefs.fuse;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.source.Patience;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.MountEntry;
import io.balefs.sys.NativeBuffer;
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

/**
 * Speaks the /dev/fuse protocol. A few threads read requests and answer those that need no waiting. The rest are handed
 * to one of two lanes, by how long they may have to wait (see {@link Patience}), so the number of threads is fixed and
 * a stalled source holds up only those that need it.
 */
public final class KernelTransport implements Transport {
    private static final int READERS =
            Math.max(4, Math.min(32, Runtime.getRuntime().availableProcessors()));
    private static final int BRIEF_THREADS = 16;
    private static final int LONG_THREADS = 64;

    private static final int REQUEST_BYTES = 64 << 10;
    private static final String READ_AHEAD_KB = "1024";
    private static final ThreadLocal<Reply> REPLY = ThreadLocal.withInitial(Reply::new);

    private final Fd device;
    private final Dispatcher dispatcher;
    private final Warnings warnings;
    private final RequestCounts counts = new RequestCounts();
    private final Waiting waiting = new Waiting(unique -> send(new Reply(), unique, -Errno.EINTR));
    private final Lane briefLane = new Lane(Patience.BRIEF, BRIEF_THREADS);
    private final Lane longLane = new Lane(Patience.LONG, LONG_THREADS);
    private final CompletableFuture<Boolean> initialized = new CompletableFuture<>();
    private final CountDownLatch unmounted = new CountDownLatch(1);

    private KernelTransport(Fd device, Vfs vfs, Warnings warnings) {
        this.device = device;
        this.dispatcher = new Dispatcher(vfs);
        this.warnings = warnings;
    }

    /** Mounts, and returns once requests are being answered. */
    public static Transport mount(Vfs vfs, String source, String mountPoint, Warnings warnings) throws IOException {
        String options = "max_read=" + Reply.MOST_BODY_BYTES + (vfs.modeBitsSuffice() ? ",default_permissions" : "");
        KernelTransport transport = new KernelTransport(Mounts.mount(source, mountPoint, options), vfs, warnings);
        vfs.attach(new Notifier(transport.device, warnings));
        for (int i = 0; i < READERS; i++) {
            Threads.start("balefs-request", transport::serve);
        }
        if (!Threads.await(transport.initialized)) {
            Mounts.unmount(mountPoint, true);
            throw new Failure("the kernel's FUSE driver did not accept the mount; dmesg may say why");
        }
        raiseReadahead(mountPoint);
        return transport;
    }

    /** INIT can only lower it. Root can raise it afterwards, which makes an eighth as many requests of large files. */
    private static void raiseReadahead(String mountPoint) throws IOException {
        String device = MountEntry.at(mountPoint).map(MountEntry::device).orElse("none");
        try (Fd setting = Fd.open("/sys/class/bdi/" + device + "/read_ahead_kb", Fd.O_WRONLY)) {
            FdStreams.output(setting).write(READ_AHEAD_KB.getBytes(US_ASCII));
        } catch (ErrnoException e) {
            // Not permitted. The daemon's own readahead still hides the source's latency.
        }
    }

    private void serve() {
        Patience.NONE.adopt();
        Reply reply = REPLY.get();
        try (NativeBuffer request = NativeBuffer.allocate(REQUEST_BYTES)) {
            for (int length; (length = receive(request)) > 0; ) {
                Opcode opcode = Opcode.of(request.bytes().getInt(Wire.IN_HEADER__OPCODE));
                counts.add(opcode);
                if (opcode == Opcode.INTERRUPT) {
                    waiting.interrupt(request.bytes().getLong(Wire.IN_HEADER__SIZE + Wire.INTERRUPT_IN__UNIQUE));
                }
                answer(opcode, request.bytes(), length, reply);
            }
        } finally {
            initialized.complete(false);
            unmounted.countDown();
        }
    }

    /** The length of the next request; 0 when there will be no more. */
    private int receive(NativeBuffer request) {
        while (true) {
            try {
                return device.read(request, 0, REQUEST_BYTES);
            } catch (ErrnoException e) {
                if (e.is(Errno.ENOENT) || e.is(Errno.EAGAIN)) {
                    continue; // the request was withdrawn
                }
                if (!e.is(Errno.ENODEV) && !e.is(Errno.ECONNABORTED)) {
                    warnings.warn("kernel", "cannot read from /dev/fuse: " + e.getMessage());
                }
                return 0;
            }
        }
    }

    /** Returns false if the request was handed on. */
    private boolean answer(Opcode opcode, ByteBuffer request, int length, Reply reply) {
        long unique = request.getLong(Wire.IN_HEADER__UNIQUE);
        int result;
        try {
            try {
                result = dispatcher.dispatch(opcode, request, length, reply);
            } catch (Patience.Exceeded e) {
                defer(opcode, request, length, e.needed());
                return false;
            }
        } catch (Throwable e) {
            result = -Failures.errnoOf(e, warnings);
        }
        if (result != Dispatcher.NO_REPLY) {
            send(reply, unique, result);
        }
        if (opcode == Opcode.INIT) {
            initialized.complete(result == 0);
        }
        return true;
    }

    private void defer(Opcode opcode, ByteBuffer request, int length, Patience needed) {
        ByteBuffer copy =
                ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN).put(0, request, 0, length);
        long unique = copy.getLong(Wire.IN_HEADER__UNIQUE);
        waiting.add(unique, copy.getInt(Wire.IN_HEADER__PID));
        (needed == Patience.BRIEF ? briefLane : longLane).execute(() -> {
            if (answer(opcode, copy, length, REPLY.get())) {
                waiting.remove(unique);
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
