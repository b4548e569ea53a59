package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.util.MayRestart;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Turns an answer of the cache or the source into an entry for the kernel: it finds or adds the inode in the
 * {@link InodeTable}, and counts one lookup. The caller must deliver the entry, or forget that lookup. Any thread may
 * call.
 */
final class InodeRegistrar {
    /** Lustre gives this error for a descriptor whose filesystem has been unmounted by force. */
    private static final int ESHUTDOWN = 108;

    private final PosixSource source;
    private final Vfs cache;
    private final InodeTable table;
    private final Handles handles;
    private final Invalidations invalidations;
    private final PageCache pageCache;
    private final KernelEntries entries;
    private final InodeTable.BindingChecks bindingChecks;

    InodeRegistrar(
            PosixSource source,
            Vfs cache,
            CacheCoherence coherence,
            InodeTable table,
            Handles handles,
            Invalidations invalidations,
            PageCache pageCache,
            KernelEntries entries) {
        this.source = source;
        this.cache = cache;
        this.table = table;
        this.handles = handles;
        this.invalidations = invalidations;
        this.pageCache = pageCache;
        this.entries = entries;
        this.bindingChecks = new InodeTable.BindingChecks() {
            @Override
            public boolean isOutdated(Attributes version) {
                return coherence.isOutdated(version);
            }

            @Override
            public boolean hasHandles(long inodeId) {
                return !handles.ofInode(inodeId).isEmpty();
            }
        };
    }

    /**
     * Registers an answer of the cache, whose id is a cacheId. Returns null if the answer is not cacheable, or if it
     * contradicts the table.
     *
     * @param movesBefore the value of {@link InodeTable#directoryMoves} before the cache was asked
     */
    @Nullable
    Entry registerCached(Link link, Entry answer, long movesBefore) throws IOException {
        Attributes file = answer.attributes();
        long cacheId = answer.id();
        long inodeId;
        if (file.isDirectory()) {
            inodeId = table.registerCachedDirectory(
                    link, file, cacheId, cache.isReadable(file), movesBefore, bindingChecks);
        } else if (answer.cacheable()) {
            inodeId = table.registerCachedFile(
                    link, file, cacheId, cache.isReadable(file), isPreloadable(file), bindingChecks);
        } else {
            return null;
        }
        return inodeId == Inode.NO_ID ? null : entries.cached(inodeId, answer);
    }

    private boolean isPreloadable(Attributes file) {
        return pageCache.canStore() && file.isRegular() && file.size() > 0 && file.size() <= PageCache.MAX_BYTES;
    }

    /** Registers what the source has just said. */
    @MayRestart
    Entry registerDirect(Link link, Attributes file) throws IOException {
        Inode known = table.findByNumber(file);
        InodeTable.Registration registered =
                table.registerDirect(link, file, known != null && hasHandleOnAnotherFile(known, file));
        Inode previous = registered.previous();
        long ttlNanos = 0;
        if (previous != null && previous.id() == registered.inodeId()) {
            ttlNanos = entries.directTtlNanos(previous);
        } else if (previous != null && previous.isBoundFile()) {
            // The file's other names would go on showing the old version, even after a write through this mount.
            for (Link other : table.links(previous.id())) {
                if (!other.equals(link)) {
                    invalidations.dropName(other.parentId(), other.name(), false);
                }
            }
        }
        return entries.direct(registered.inodeId(), file, ttlNanos, ttlNanos);
    }

    /**
     * Registers a directory that the source cannot be asked about. The kernel may keep the name for a moment, but not
     * the attributes, which may be out of date. Returns null if the table no longer has the directory under this link.
     */
    @Nullable
    Entry registerLastSeen(Link link, Attributes directory) throws ErrnoException {
        long inodeId = table.registerKnownDirectory(link, directory);
        return inodeId == Inode.NO_ID ? null : entries.direct(inodeId, directory, entries.briefTtlNanos(), 0);
    }

    /** Registers a file that has just been made. It gets a new inode, whichever file had its inode number before. */
    Entry registerCreated(Link link, Attributes file) throws IOException {
        return entries.expired(table.registerNew(link, file), file);
    }

    /**
     * Whether an inode's open descriptors belong to something other than the file that now has its inode number. A
     * server can remove a file that is open here and give its number to another. And after the source has been mounted
     * again, old descriptors lead into the old mount. In both cases the file needs an inode of its own.
     */
    private boolean hasHandleOnAnotherFile(Inode inode, Attributes file) throws IOException {
        for (Handle handle : handles.ofInode(inode.id())) {
            try {
                Boolean another = handle.use(open -> isAnotherFile(open, handle.user(), file));
                if (another != null) {
                    return another;
                }
            } catch (ErrnoException e) {
                return e.is(Errno.ESTALE) || e.is(Errno.ENOTCONN) || e.is(ESHUTDOWN) || e.isAbsent();
            }
        }
        return false;
    }

    private boolean isAnotherFile(Fd open, Credentials user, Attributes file) throws IOException {
        Attributes opened = source.version(open, Fd.DONT_SYNC, user);
        return opened.visibleInode() != file.visibleInode()
                || (!opened.sameVersionIgnoringInode(file)
                        && source.version(open, Fd.FORCE_SYNC, user).links() == 0);
    }
}
