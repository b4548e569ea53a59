package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.WriteCalls;
import io.balefs.util.MayRestart;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import java.io.IOException;
import java.util.concurrent.locks.Lock;

/** Reads, writes and syncs open files. A write returns when the source has taken it; nothing is buffered here. */
public final class DataOps {
    /**
     * How far a sequential writer gets before the pages behind it are dropped. This is a multiple of the largest folio
     * (a run of pages that the kernel locks as one), so no folio is dropped that the current write has locked.
     */
    private static final long DROP_BEHIND_BYTES = 4 << 20;

    private final PosixSource source;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final Handles handles;
    private final InodeResolver resolver;
    private final PageCache pageCache;

    /** Where a write comes from. */
    public enum Kind {
        AT_OFFSET,
        APPEND,
        /** Pages of a shared mapping. They are written whole, since no application would hear of a short count. */
        WRITEBACK
    }

    private interface DescriptorAction {
        void apply(Fd open) throws ErrnoException;
    }

    DataOps(
            PosixSource source,
            CacheBindings bindings,
            InodeTable table,
            Handles handles,
            InodeResolver resolver,
            PageCache pageCache) {
        this.source = source;
        this.bindings = bindings;
        this.table = table;
        this.handles = handles;
        this.resolver = resolver;
        this.pageCache = pageCache;
    }

    /** Fills the range unless the file ends first, and returns the number of bytes read. */
    @MayRestart
    public int read(long inodeId, long handleId, long offsetBytes, BufferRange into, Caller caller) throws IOException {
        Handle handle = handles.getOrAdopt(inodeId, handleId, caller.user());
        Inode inode = table.get(inodeId);
        Integer cached = bindings.read(inode, offsetBytes, into);
        if (cached != null) {
            return cached;
        }
        return resolver.withDescriptor(handle, caller, open -> {
            int count = source.call(Call.READ, open, handle.user(), () -> readFully(open, offsetBytes, into));
            source.metrics().addBytesRead(count);
            // A bound file gets here when the cache cannot find it, as after a rename of a directory above it.
            // The kernel keeps a bound file's pages, so these bytes must be of the same version.
            if (inode.isBound() && table.get(inodeId).isBound()) {
                inode.requireSameContents(source.version(open, Fd.FORCE_SYNC, handle.user()));
            }
            return count;
        });
    }

    private static int readFully(Fd open, long offsetBytes, BufferRange into) throws ErrnoException {
        int done = 0;
        while (done < into.length()) {
            int count = open.readAt(offsetBytes + done, into.buffer(), into.at() + done, into.length() - done);
            if (count <= 0) {
                break;
            }
            done += count;
        }
        return done;
    }

    /** Returns the number of bytes that the source took. */
    @MayRestart
    public int write(long inodeId, long handleId, long offsetBytes, BufferRange from, Kind kind, Caller caller)
            throws IOException {
        Handle handle = handles.getOrAdopt(inodeId, handleId, caller.user());
        int count = resolver.withDescriptor(handle, caller, open -> {
            Lock appendMode = handle.lockAppendMode(open, kind == Kind.APPEND);
            try {
                return source.call(Call.WRITE, open, handle.user(), () -> writeTo(open, offsetBytes, from, kind));
            } finally {
                appendMode.unlock();
            }
        });
        source.metrics().addBytesWritten(count);
        if (kind != Kind.WRITEBACK) {
            dropPagesAfterWrite(handle, offsetBytes);
        }
        return count;
    }

    private static int writeTo(Fd open, long offsetBytes, BufferRange from, Kind kind) throws ErrnoException {
        if (kind == Kind.WRITEBACK) {
            open.writeAt(offsetBytes, from.buffer(), from.at(), from.length());
            return from.length();
        }
        return WriteCalls.write(open, offsetBytes, from.buffer(), from.at(), from.length());
    }

    private void dropPagesAfterWrite(Handle handle, long offsetBytes) {
        long droppedBytes = handle.droppedBytes();
        if (handle.bypassesPageCache() && !isOnlyHandle(handle)) {
            // The append went past the page cache, so the last page that readers see is too short.
            pageCache.dropAll(handle.inodeId());
        } else if (offsetBytes - droppedBytes >= DROP_BEHIND_BYTES && isOnlyHandle(handle)) {
            // The source's client caches a checkpoint too, and the next open would drop this copy anyway.
            long endBytes = offsetBytes & -DROP_BEHIND_BYTES;
            pageCache.drop(handle.inodeId(), droppedBytes, endBytes - droppedBytes);
            handle.setDroppedBytes(endBytes);
        }
    }

    private boolean isOnlyHandle(Handle handle) {
        return handles.ofInode(handle.inodeId()).size() == 1;
    }

    @MayRestart
    public void allocate(long inodeId, long handleId, int mode, long offsetBytes, long lengthBytes, Caller caller)
            throws IOException {
        onHandle(
                inodeId,
                handleId,
                Call.CHANGE,
                caller,
                open -> WriteCalls.allocate(open, mode, offsetBytes, lengthBytes));
    }

    /** Syncs a file or a directory. */
    @MayRestart
    public void sync(long inodeId, long handleId, boolean dataOnly, Caller caller) throws IOException {
        onHandle(inodeId, handleId, Call.SYNC, caller, open -> WriteCalls.sync(open, dataOnly));
    }

    private void onHandle(long inodeId, long handleId, Call kind, Caller caller, DescriptorAction action)
            throws IOException {
        Handle handle = handles.getOrAdopt(inodeId, handleId, caller.user());
        resolver.withDescriptor(handle, caller, open -> {
            source.run(kind, open, handle.user(), () -> action.apply(open));
            return true;
        });
    }
}
