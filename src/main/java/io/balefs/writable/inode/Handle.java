package io.balefs.writable.inode;

import io.balefs.sys.Credentials;
import io.balefs.sys.Fd;
import io.balefs.writable.ListingCursor;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import org.jspecify.annotations.Nullable;

/**
 * An open file or directory. One that the cache serves has no descriptor until something needs it. Its id says what a
 * successor has to know:
 *
 * <pre>
 *  bit 0 open for writing   1 served by the cache   2-31 a count   32-47 the file's birth, hashed   48-62 the daemon
 * </pre>
 */
public final class Handle {
    public static final int WRITES = 1;
    public static final int CACHED = 2;

    public final long id;
    public final long node;
    public final Credentials user;
    public final long openedAtEpochMillis = System.currentTimeMillis();

    /** When a descriptor of it was last closed, which may have been the last. */
    public volatile long closingAtNanos = System.nanoTime() - TimeUnit.HOURS.toNanos(1);

    /** Held to read by writes, and to write while O_APPEND is switched. */
    public final ReentrantReadWriteLock writing = new ReentrantReadWriteLock();

    public volatile boolean appends;

    /**
     * Whether the kernel was told to keep this handle's writes out of the page cache. Any other write holds its last page
     * locked until the reply (fuse_fill_write_pages), so dropping that page before the reply would wait for ever.
     */
    public volatile boolean bypassesPages;

    public volatile long droppedBytes;

    private @Nullable Fd descriptor;
    private @Nullable ListingCursor cursor;
    private int users = 1;
    private boolean closed;

    /** Work on a descriptor. */
    public interface Use<T> {
        T apply(Fd descriptor) throws IOException;
    }

    Handle(long id, long node, Credentials user) {
        this.id = id;
        this.node = node;
        this.user = user;
    }

    static long idOf(long daemon, long birthNanos, int count, int kind) {
        return daemon << 48 | (long) hash(birthNanos) << 32 | Integer.toUnsignedLong(count << 2) | kind;
    }

    static long daemonOf(long id) {
        return id >>> 48;
    }

    /** 0 where the filesystem keeps no time of birth. */
    private static int hash(long birthNanos) {
        return (int) ((birthNanos * 0x9E3779B97F4A7C15L) >>> 48);
    }

    /** Tells its file from a later one with the same inode number, where that can be done. */
    public boolean mayBeBornAt(long birthNanos) {
        int known = (int) (id >>> 32) & 0xFFFF;
        return (known == 0 || birthNanos == 0)
                ? !isCached() || birthNanos / 1_000_000 <= openedAtEpochMillis
                : known == hash(birthNanos);
    }

    public boolean writes() {
        return (id & WRITES) != 0;
    }

    public boolean isCached() {
        return (id & CACHED) != 0;
    }

    public synchronized boolean hasDescriptor() {
        return descriptor != null;
    }

    public synchronized boolean isClosed() {
        return closed;
    }

    /** Takes over a descriptor, and closes it if it comes too late. */
    public void attach(Fd opened) {
        synchronized (this) {
            if (descriptor == null && !closed) {
                descriptor = opened;
                return;
            }
        }
        opened.close();
    }

    /** Null, without doing the work, if there is no descriptor. It stays open until the work ends. */
    public <T> @Nullable T use(Use<T> work) throws IOException {
        Fd borrowed;
        synchronized (this) {
            if (descriptor == null || closed) {
                return null;
            }
            borrowed = descriptor;
            users++;
        }
        try {
            return work.apply(borrowed);
        } finally {
            giveBack();
        }
    }

    /**
     * The position in a directory that is listed from the source. Call this only within {@link #use}. A killed caller's
     * READDIR can still be running after RELEASEDIR, so the cursor is closed with the descriptor, by the last user.
     */
    public synchronized ListingCursor cursor() {
        if (cursor == null) {
            cursor = new ListingCursor();
        }
        return cursor;
    }

    /** Returns false, and does nothing, if there is a descriptor. Closing that can wait for the source. */
    public synchronized boolean closeIfBare() {
        closed |= descriptor == null;
        return descriptor == null;
    }

    public void close() {
        synchronized (this) {
            if (closed) {
                return;
            }
            closed = true;
        }
        giveBack();
    }

    private void giveBack() {
        Fd last;
        synchronized (this) {
            last = --users == 0 ? descriptor : null;
            if (users == 0 && cursor != null) {
                cursor.close();
            }
        }
        if (last != null) {
            last.close();
        }
    }
}
