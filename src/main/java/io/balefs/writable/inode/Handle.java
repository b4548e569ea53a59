package io.balefs.writable.inode;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.jspecify.annotations.Nullable;

/**
 * An open file or directory. A handle that the cache serves has no descriptor of the source until something needs one.
 * Any thread may call. The descriptor is counted, so closing the handle never closes it under a running call.
 *
 * <p>The kernel sends the handleId with each request, so the id itself holds what a successor has to know:
 *
 * <pre>
 * bits 0-1 kind   2-31 serial number   32-47 hash of the file's birth time   48-62 number of the daemon, from 1
 * </pre>
 */
public final class Handle {
    /** The handleId of a request that came without a handle. No handle has it, since no daemon has the number 0. */
    public static final long NO_ID = 0;

    /** What {@link Fd#birthNanos} gives where the filesystem keeps no birth time. Its hash is 0 as well. */
    public static final long UNKNOWN_BIRTH = 0;

    private final long id;
    private final long inodeId;
    private final Credentials user;
    private final long openedAtEpochMillis = System.currentTimeMillis();

    /** When an application last closed a descriptor of this handle. It starts far enough back to count as never. */
    private volatile long closeSeenAtNanos = System.nanoTime() - TimeUnit.HOURS.toNanos(1);

    /** Each write holds the read lock, and switching O_APPEND on the descriptor takes the write lock. */
    private final ReentrantReadWriteLock appendModeLock = new ReentrantReadWriteLock();

    private volatile boolean appends;
    private volatile boolean bypassesPageCache;
    private volatile long droppedBytes;

    @GuardedBy("this")
    private @Nullable Fd descriptor;

    @GuardedBy("this")
    private @Nullable ListingCursor cursor;

    /** One for each running {@link #use}, and one more until {@link #close}. */
    @GuardedBy("this")
    private int references = 1;

    @GuardedBy("this")
    private boolean closed;

    /** How a handle was opened. */
    public enum Kind {
        /** On the source, for reading only. */
        READING(0),
        /** On the source, for writing and perhaps for reading. */
        WRITING(1),
        /** In the cache, for reading only. */
        CACHED(2);

        private final int bits;

        Kind(int bits) {
            this.bits = bits;
        }
    }

    /** Work on a descriptor, which the work must not close. */
    public interface Use<T> {
        T apply(Fd descriptor) throws IOException;
    }

    Handle(long id, long inodeId, Credentials user) {
        this.id = id;
        this.inodeId = inodeId;
        this.user = user;
    }

    static long idOf(long daemonNumber, long birthNanos, int serial, Kind kind) {
        return daemonNumber << 48
                | (long) birthHash(birthNanos) << 32
                | Integer.toUnsignedLong(serial << 2)
                | kind.bits;
    }

    static long daemonNumberOf(long handleId) {
        return handleId >>> 48;
    }

    private static int birthHash(long birthNanos) {
        return (int) ((birthNanos * 0x9E3779B97F4A7C15L) >>> 48);
    }

    public long id() {
        return id;
    }

    public long inodeId() {
        return inodeId;
    }

    /** The user who opened the handle, or who first used it after a restart. */
    public Credentials user() {
        return user;
    }

    public long openedAtEpochMillis() {
        return openedAtEpochMillis;
    }

    public boolean writes() {
        return (id & Kind.WRITING.bits) != 0;
    }

    public boolean isCached() {
        return (id & Kind.CACHED.bits) != 0;
    }

    /**
     * Whether a file with this birth time can be the file that was opened, and not a later one with the same inode
     * number. A cached handle never learned its file's birth time, but the file cannot be younger than the handle.
     */
    public boolean mayBeBornAt(long birthNanos) {
        int knownHash = (int) (id >>> 32) & 0xFFFF;
        if (knownHash == birthHash(UNKNOWN_BIRTH) || birthNanos == UNKNOWN_BIRTH) {
            return !isCached() || birthNanos / 1_000_000 <= openedAtEpochMillis;
        }
        return knownHash == birthHash(birthNanos);
    }

    /** Records that an application has closed a descriptor. If that was the last one, a RELEASE is on its way. */
    public void noteClose() {
        closeSeenAtNanos = System.nanoTime();
    }

    long closeSeenAtNanos() {
        return closeSeenAtNanos;
    }

    /** Records how the file was opened. Call it before the kernel is told of the handle. */
    public void setWriteMode(boolean appends, boolean bypassesPageCache) {
        this.appends = appends;
        this.bypassesPageCache = bypassesPageCache;
    }

    /**
     * Whether the kernel was told to keep this handle's writes out of the page cache. Any other write holds its last
     * page locked until the reply (fuse_fill_write_pages), so dropping that page before the reply would wait for ever.
     */
    public boolean bypassesPageCache() {
        return bypassesPageCache;
    }

    /** The offset up to which the pages behind this handle's writes have been dropped from the page cache. */
    public long droppedBytes() {
        return droppedBytes;
    }

    public void setDroppedBytes(long offsetBytes) {
        droppedBytes = offsetBytes;
    }

    /**
     * Switches O_APPEND on the handle's descriptor if it is not as wanted, and returns a held lock that keeps it so. An
     * application can switch the flag on an open file, and the flag never applies to the pages of a mapping.
     */
    @SuppressWarnings("LockNotBeforeTry")
    public Lock lockAppendMode(Fd open, boolean append) throws ErrnoException {
        Lock shared = appendModeLock.readLock();
        shared.lock();
        if (appends == append) {
            return shared;
        }
        shared.unlock();
        appendModeLock.writeLock().lock();
        try {
            open.setStatusFlags(append ? Fd.O_APPEND : 0);
            appends = append;
            shared.lock();
            return shared;
        } finally {
            appendModeLock.writeLock().unlock();
        }
    }

    public synchronized boolean hasDescriptor() {
        return descriptor != null;
    }

    public synchronized boolean isClosed() {
        return closed;
    }

    /** Takes over a descriptor. If the handle already has one, or is closed, the new descriptor is closed. */
    public void attach(Fd opened) {
        synchronized (this) {
            if (descriptor == null && !closed) {
                descriptor = opened;
                return;
            }
        }
        opened.close();
    }

    /**
     * Runs work on the descriptor, which stays open until the work ends. Returns null, without running the work, if the
     * handle has no descriptor or is closed.
     */
    public <T> @Nullable T use(Use<T> work) throws IOException {
        Fd borrowed;
        synchronized (this) {
            if (descriptor == null || closed) {
                return null;
            }
            borrowed = descriptor;
            references++;
        }
        try {
            return work.apply(borrowed);
        } finally {
            dropReference();
        }
    }

    /**
     * The position in a directory that is listed from the source. Call this only within {@link #use}. A killed caller's
     * READDIR can still be running after RELEASEDIR, so the cursor is closed together with the descriptor.
     */
    public synchronized ListingCursor cursor() {
        if (cursor == null) {
            cursor = new ListingCursor();
        }
        return cursor;
    }

    /** Closes the handle and returns true if it has no descriptor. Closing a descriptor can wait for the source. */
    public synchronized boolean closeIfNoDescriptor() {
        closed |= descriptor == null;
        return descriptor == null;
    }

    /** Refuses further use. The descriptor is closed at once, or when the last running {@link #use} ends. */
    public void close() {
        synchronized (this) {
            if (closed) {
                return;
            }
            closed = true;
        }
        dropReference();
    }

    private void dropReference() {
        Fd unused;
        synchronized (this) {
            if (--references > 0) {
                return;
            }
            unused = descriptor;
            if (cursor != null) {
                cursor.close();
            }
        }
        if (unused != null) {
            unused.close();
        }
    }
}
