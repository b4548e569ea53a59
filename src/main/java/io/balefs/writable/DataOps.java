package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.WriteCalls;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import java.io.IOException;
import java.util.concurrent.locks.Lock;

/** Reads and writes open files. A write returns when the source has taken it; nothing is kept here. */
public final class DataOps {
    /** A multiple of the largest folio, so that none is dropped which the write in hand has locked. */
    private static final long DROP_BEHIND_BYTES = 4 << 20;

    private final Parts parts;
    private final PosixSource source;

    /** A range of native memory. */
    public record Span(NativeBuffer buffer, int at, int length) {}

    /** Where a write comes from. */
    public enum Kind {
        AT_OFFSET,
        APPEND,
        /** Pages of a shared mapping. Nobody would hear of a short count. */
        WRITEBACK
    }

    DataOps(Parts parts) {
        this.parts = parts;
        this.source = parts.source();
    }

    /** Fills the span unless the file ends first, and returns the count. */
    public int read(long id, long handleId, long offset, Span into, Caller caller) throws IOException {
        Handle handle = parts.handles().get(id, handleId, caller);
        Inode inode = parts.table().get(id);
        Integer cached = parts.bindings()
                .ask(inode, bound -> parts.vfs().read(bound, offset, into.buffer, into.at, into.length));
        if (cached != null) {
            return cached;
        }
        return parts.resolver().use(handle, caller, open -> {
            int count = source.call(Call.READ, open, handle.user, () -> fill(open, offset, into));
            source.metrics().addBytesRead(count);
            // The cache looks for a file by its old path, which a rename above it has ended.
            if (inode.bound() != 0 && parts.table().get(id).bound() != 0) {
                AttributeOps.requireContents(inode, source.version(open, Fd.FORCE_SYNC, handle.user));
            }
            return count;
        });
    }

    private static int fill(Fd open, long offset, Span into) throws ErrnoException {
        int done = 0;
        for (int count;
                done < into.length
                        && (count = open.readAt(offset + done, into.buffer, into.at + done, into.length - done))
                                > 0; ) {
            done += count;
        }
        return done;
    }

    /** Returns how much the source took. */
    public int write(long id, long handleId, long offset, Span from, Kind kind, Caller caller) throws IOException {
        Handle handle = parts.handles().get(id, handleId, caller);
        int count = parts.resolver().use(handle, caller, open -> {
            Lock mode = appending(handle, open, kind == Kind.APPEND);
            try {
                return source.call(
                        Call.WRITE, open, handle.user, () -> drain(open, offset, from, kind == Kind.WRITEBACK));
            } finally {
                mode.unlock();
            }
        });
        source.metrics().addBytesWritten(count);
        if (kind != Kind.WRITEBACK) {
            tidyPages(handle, offset);
        }
        return count;
    }

    private void tidyPages(Handle handle, long offset) {
        long dropped = handle.droppedBytes;

        if (handle.bypassesPages && !isAlone(handle)) {
            // The append has left the last page short for those who are reading.
            parts.pageCache().drop(handle.node, 0, 0);
        } else if (offset - dropped >= DROP_BEHIND_BYTES && isAlone(handle)) {
            // The source's client caches a checkpoint too, and the next open would drop this copy anyway.
            long end = offset & -DROP_BEHIND_BYTES;
            parts.pageCache().drop(handle.node, dropped, end - dropped);
            handle.droppedBytes = end;
        }
    }

    private boolean isAlone(Handle handle) {
        return parts.handles().on(handle.node).size() == 1;
    }

    /** O_APPEND can be switched on an open file, and never applies to a mapping. Returns the lock that keeps it so. */
    @SuppressWarnings("LockNotBeforeTry")
    private static Lock appending(Handle handle, Fd open, boolean wanted) throws ErrnoException {
        Lock shared = handle.writing.readLock();
        shared.lock();
        if (handle.appends == wanted) {
            return shared;
        }
        shared.unlock();
        handle.writing.writeLock().lock();
        try {
            open.setStatusFlags(wanted ? Fd.O_APPEND : 0);
            handle.appends = wanted;
            shared.lock();
            return shared;
        } finally {
            handle.writing.writeLock().unlock();
        }
    }

    private static int drain(Fd open, long offset, Span from, boolean whole) throws ErrnoException {
        if (whole) {
            open.writeAt(offset, from.buffer, from.at, from.length);
            return from.length;
        }
        return WriteCalls.write(open, offset, from.buffer, from.at, from.length);
    }

    public void allocate(long id, long handle, int mode, long offset, long length, Caller caller) throws IOException {
        call(id, handle, Call.CHANGE, caller, open -> WriteCalls.allocate(open, mode, offset, length));
    }

    /** For a file or a directory. */
    public void sync(long id, long handle, boolean dataOnly, Caller caller) throws IOException {
        call(id, handle, Call.SYNC, caller, open -> WriteCalls.sync(open, dataOnly));
    }

    private interface Action {
        void apply(Fd open) throws ErrnoException;
    }

    private void call(long id, long handleId, Call kind, Caller caller, Action action) throws IOException {
        Handle handle = parts.handles().get(id, handleId, caller);
        parts.resolver().use(handle, caller, open -> {
            source.run(kind, open, handle.user, () -> action.apply(open));
            return open;
        });
    }
}
