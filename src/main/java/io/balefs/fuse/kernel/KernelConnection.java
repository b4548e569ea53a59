package io.balefs.fuse.kernel;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.util.Threads;
import io.balefs.vfs.api.DeviceLender;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.StampedLock;

/**
 * One mount's channel to the kernel: the /dev/fuse descriptor and the journal of the requests that have been read from
 * it. The connection is either new or inherited from a predecessor, which is an earlier daemon that served the same
 * mount.
 *
 * <p>The creator owns the descriptor, and closes it after {@link KernelTransport#stop} has returned true. The transport
 * waits for its own threads before that. Notifications also come from threads that the transport does not own, so they
 * go through {@link #sendNotification}, which cannot reach a descriptor number that has been closed and reused.
 */
public final class KernelConnection implements DeviceLender {
    private static final String READ_AHEAD_KB = "1024";

    private final Fd device;
    private final String deviceNumber;
    private final RequestJournal journal;

    /**
     * Held in read mode while a notification is being written. {@link #stopNotifications} waits by taking the write
     * mode.
     */
    private final StampedLock notifying = new StampedLock();

    private volatile boolean notificationsStopped;

    /** {@code deviceNumber} is the mount's "major:minor". */
    public KernelConnection(Fd device, String deviceNumber, RequestJournal journal) {
        this.device = device;
        this.deviceNumber = deviceNumber;
        this.journal = journal;
    }

    Fd device() {
        return device;
    }

    RequestJournal journal() {
        return journal;
    }

    /** Returns whether the kernel took the notification. After {@link #stopNotifications} nothing is sent. */
    boolean sendNotification(Reply message, int kind) throws ErrnoException {
        long ticket = notifying.tryReadLock();
        if (ticket == 0) {
            return false; // Only stopNotifications takes the write mode.
        }
        try {
            return !notificationsStopped && message.send(device, 0, kind);
        } finally {
            notifying.unlockRead(ticket);
        }
    }

    /**
     * The reply to INIT can only lower the kernel's readahead (process_init_reply). Root can raise it afterwards, so
     * that reading a large file takes an eighth as many requests. A page fault then reads eight times as much as well
     * (do_sync_mmap_readahead).
     */
    public void raiseReadahead() throws IOException {
        try (Fd setting = Fd.open("/sys/class/bdi/" + deviceNumber + "/read_ahead_kb", Fd.O_WRONLY)) {
            FdStreams.output(setting).write(READ_AHEAD_KB.getBytes(US_ASCII));
        } catch (ErrnoException e) {
            // Not permitted. The daemon's own readahead still hides the source's latency.
        }
    }

    /** Whether data may be stored in the kernel's page cache by a notification. */
    public boolean canStorePages() {
        return KernelFeatures.NOTIFY_STORE_IS_SAFE;
    }

    /** After {@link #stopNotifications} this throws ENODEV. */
    @Override
    public <T> T lendDevice(Borrower<T> borrower) throws IOException {
        long ticket = notifying.tryReadLock();
        try {
            if (ticket == 0 || notificationsStopped) {
                throw new ErrnoException(Errno.ENODEV);
            }
            return borrower.use(device);
        } finally {
            if (ticket != 0) {
                notifying.unlockRead(ticket);
            }
        }
    }

    /** Refuses further notifications, and returns whether those under way have ended by the deadline. */
    boolean stopNotifications(long deadlineNanos) throws InterruptedIOException {
        notificationsStopped = true;
        try {
            long ticket = notifying.tryWriteLock(deadlineNanos - System.nanoTime(), TimeUnit.NANOSECONDS);
            if (ticket != 0) {
                notifying.unlockWrite(ticket);
            }
            return ticket != 0;
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }
}
