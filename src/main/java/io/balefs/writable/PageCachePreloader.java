package io.balefs.writable;

import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import java.io.IOException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Hands the kernel a small file's data at its first open. That saves the READ, and the GETATTR which the kernel sends
 * at the next {@code fstat} because a READ has made atime stale (fuse_invalidate_atime).
 *
 * <p>Storing the data must not overlap a read, for which it would wait, or a change, which it would undo. So the data
 * is stored under a lock of the inode, and every other thread that opens or unbinds the inode takes that lock once, in
 * {@link #cancel}, before it goes on.
 */
final class PageCachePreloader {
    private static final int LOCK_STRIPES = 256;

    private final InodeTable table;
    private final Handles handles;
    private final CacheBindings bindings;
    private final PageCache pageCache;
    private final Object[] inodeLocks =
            Stream.generate(Object::new).limit(LOCK_STRIPES).toArray();

    PageCachePreloader(InodeTable table, Handles handles, CacheBindings bindings, PageCache pageCache) {
        this.table = table;
        this.handles = handles;
        this.bindings = bindings;
        this.pageCache = pageCache;
    }

    /**
     * Reads a preloadable file into this thread's buffer, and returns how many bytes {@link #openIfBound} can store.
     */
    @MayRestart
    int load(Inode inode) throws IOException {
        if (!inode.has(Inode.Flag.PRELOADABLE)) {
            return 0;
        }
        try {
            return bindings.readStart(inode, pageCache.storeBuffer());
        } catch (ErrnoException e) {
            // The open succeeds, and the application's read meets the error.
            table.clearFlag(inode.id(), Inode.Flag.PRELOADABLE);
            return 0;
        }
    }

    /**
     * Adds a handle that the cache serves, and stores the bytes that have been loaded. If the inode is no longer bound,
     * this returns null and leaves nothing to clean up, so the request can safely start again on another thread. A
     * change unbinds the inode, calls {@link #cancel} and then looks for handles, so it finds any handle that is added
     * here.
     */
    @Nullable
    Handle openIfBound(long inodeId, int loadedBytes, Caller caller) throws ErrnoException {
        synchronized (lockOf(inodeId)) {
            if (!table.get(inodeId).isBound()) {
                return null;
            }
            Handle handle = handles.add(inodeId, Handle.Kind.CACHED, Handle.UNKNOWN_BIRTH, caller.user());
            if (loadedBytes > 0) {
                table.clearFlag(inodeId, Inode.Flag.PRELOADABLE);
                if (handles.ofInode(inodeId).size() == 1) {
                    pageCache.store(inodeId, loadedBytes);
                }
            }
            return handle;
        }
    }

    /** Waits for a store that is under way, and prevents later ones. Call it after adding a handle or unbinding. */
    void cancel(long inodeId) {
        synchronized (lockOf(inodeId)) {
            table.clearFlag(inodeId, Inode.Flag.PRELOADABLE);
        }
    }

    private Object lockOf(long inodeId) {
        return inodeLocks[(int) inodeId & (LOCK_STRIPES - 1)];
    }
}
