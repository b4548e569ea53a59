package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.Name;
import io.balefs.sys.Umask;
import io.balefs.sys.WriteCalls;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;

/**
 * Creates, opens and closes files, and opens and closes directories. Opening a bound inode for reading asks the source
 * nothing. Every other handle has a descriptor of the source from the start.
 */
public final class OpenOps {
    private static final int FLAGS_FOR_SOURCE = Fd.O_ACCMODE | Fd.O_APPEND | Fd.O_SYNC;
    private static final int MAX_CREATE_ATTEMPTS = 16;

    private final PosixSource source;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final Handles handles;
    private final InodeResolver resolver;
    private final InodeRegistrar registrar;
    private final ChangeTracker changes;
    private final LockOps lockOps;
    private final PageCachePreloader preloader;
    private final PageCache pageCache;
    private final KernelEntries entries;

    /** What the kernel may do with a handle's data. */
    public enum Caching {
        /** Keep the pages that it has, from earlier opens too, and send no FLUSH at close. */
        KEEP,
        /** Drop the pages that it has, and cache anew. */
        RENEW,
        /**
         * Cache nothing, since only the source knows where an append lands, and the page cache would cut one in two.
         */
        NONE
    }

    /** A new handle's id, and how the kernel may cache its data. */
    public record Opened(long handle, Caching caching) {}

    /** The answer to CREATE: the name's entry, with one lookup counted, and a handle on the file. */
    public record Created(Entry entry, Opened opened) {}

    OpenOps(
            PosixSource source,
            CacheBindings bindings,
            InodeTable table,
            Handles handles,
            InodeResolver resolver,
            InodeRegistrar registrar,
            ChangeTracker changes,
            LockOps lockOps,
            PageCachePreloader preloader,
            PageCache pageCache,
            KernelEntries entries) {
        this.source = source;
        this.bindings = bindings;
        this.table = table;
        this.handles = handles;
        this.resolver = resolver;
        this.registrar = registrar;
        this.changes = changes;
        this.lockOps = lockOps;
        this.preloader = preloader;
        this.pageCache = pageCache;
        this.entries = entries;
    }

    @MayRestart
    public Opened open(long inodeId, int flags, Caller caller) throws IOException {
        Inode inode = table.get(inodeId);
        if ((flags & Fd.O_ACCMODE) == Fd.O_RDONLY && opensInCache(inode)) {
            int loadedBytes = (flags & Fd.O_DIRECT) == 0 ? preloader.load(inode) : 0;
            Handle handle = preloader.openIfBound(inodeId, loadedBytes, caller);
            if (handle != null) {
                return new Opened(handle.id(), Caching.KEEP);
            }
        }
        try (Fd file = resolver.byPath(inodeId, caller)) {
            return addHandle(inodeId, reopen(file, flags & FLAGS_FOR_SOURCE, caller), flags, caller);
        }
    }

    /** Whether opening the inode may also read its data, to preload the page cache. */
    public boolean isPreloadable(long inodeId) {
        return table.hasFlag(inodeId, Inode.Flag.PRELOADABLE);
    }

    private boolean opensInCache(Inode inode) throws IOException {
        if (!inode.isDirectory()) {
            return inode.isBound() && inode.has(Inode.Flag.READABLE);
        }
        // Asking the cache can bind the directory anew, so the flag is read from the table afterwards.
        return !inode.isModified()
                && bindings.hasCacheableListing(inode)
                && table.hasFlag(inode.id(), Inode.Flag.READABLE);
    }

    private Fd reopen(Fd file, int flags, Caller caller) throws IOException {
        return source.call(Call.OPEN, file, caller.user(), () -> InodeCalls.reopen(file, flags));
    }

    /** Takes over a descriptor. For a handle that writes, this begins an edit, which {@link #release} ends. */
    private Opened addHandle(long inodeId, Fd open, int flags, Caller caller) throws IOException {
        int accessMode = flags & Fd.O_ACCMODE;
        boolean writes = accessMode != Fd.O_RDONLY;
        boolean appends = (flags & Fd.O_APPEND) != 0;
        Handle handle;
        try {
            handle = handles.add(
                    inodeId, writes ? Handle.Kind.WRITING : Handle.Kind.READING, open.birthNanos(), caller.user());
        } catch (ErrnoException e) {
            open.close();
            throw e;
        }
        // A file that is open for reading too can be mapped, which before Linux 6.6 needs the page cache.
        handle.setWriteMode(
                appends, appends && writes && (accessMode == Fd.O_WRONLY || pageCache.canMapUncachedFiles()));
        handle.attach(open);
        preloader.cancel(inodeId);
        try {
            if (writes) {
                changes.beginEdit(inodeId, open, caller);
            }
        } catch (IOException | RuntimeException e) {
            release(handle.id());
            throw e;
        }
        return new Opened(handle.id(), handle.bypassesPageCache() ? Caching.NONE : Caching.RENEW);
    }

    /** Another machine may make and remove the name meanwhile, so this alternates between creating and opening it. */
    @MayRestart
    public Created create(long parentId, Name name, int flags, int mode, int umask, Caller caller) throws IOException {
        Link link = Link.checked(parentId, name);
        return changes.changeEntry(link, caller, directory -> {
            for (int attempt = 1; ; attempt++) {
                try {
                    return createNew(directory, link, flags, mode, umask, caller);
                } catch (ErrnoException e) {
                    if (!e.is(Errno.EEXIST) || (flags & Fd.O_EXCL) != 0) {
                        throw e;
                    }
                }
                try {
                    return openExisting(directory, link, flags, caller);
                } catch (ErrnoException e) {
                    if (!e.is(Errno.ENOENT) || attempt == MAX_CREATE_ATTEMPTS) {
                        throw e;
                    }
                }
            }
        });
    }

    /** Always uses O_EXCL, which follows no symlink, and tells a new file from one that the cache may know. */
    private Created createNew(Fd directory, Link link, int flags, int mode, int umask, Caller caller)
            throws IOException {
        int sourceFlags = (flags & FLAGS_FOR_SOURCE) | Fd.O_CREAT | Fd.O_EXCL;
        Fd open = source.call(
                Call.OPEN,
                new SourceErrors.Child(directory, link.name()),
                caller.user(),
                () -> Umask.during(
                        umask, () -> directory.open(link.name(), sourceFlags, mode & ~Attributes.TYPE_MASK)));
        Entry entry;
        try {
            entry = registrar.registerCreated(link, source.statAsKnown(open, caller.user()));
        } catch (IOException e) {
            open.close();
            throw e;
        }
        try {
            return new Created(entry, addHandle(entry.id(), open, flags, caller));
        } catch (IOException e) {
            table.forget(entry.id(), 1);
            throw e;
        }
    }

    /**
     * Opens a name that another machine has made since the kernel's lookup. For anything but a regular file this gives
     * ESTALE, so that the kernel looks the name up again and deals with what it finds.
     */
    private Created openExisting(Fd directory, Link link, int flags, Caller caller) throws IOException {
        Credentials user = caller.user();
        try (Fd file = source.call(
                Call.STAT,
                new SourceErrors.Child(directory, link.name()),
                user,
                () -> directory.open(link.name(), Fd.O_PATH | Fd.O_NOFOLLOW, 0))) {
            Attributes found = source.stat(file, Fd.SELF, user);
            if (!found.isRegular()) {
                throw new ErrnoException(Errno.ESTALE);
            }
            long inodeId = registrar.registerDirect(link, found).id();
            Opened opened = null;
            try {
                changes.beginEdit(inodeId, file, caller);
                opened = addHandle(
                        inodeId, reopen(file, flags & (FLAGS_FOR_SOURCE | Fd.O_TRUNC), caller), flags, caller);
                return new Created(entries.expired(inodeId, source.stat(file, Fd.SELF, user)), opened);
            } catch (IOException e) {
                if (opened != null) {
                    release(opened.handle);
                }
                table.forget(inodeId, 1);
                throw e;
            } finally {
                changes.endEdit(found, file, user);
            }
        }
    }

    /**
     * Answers the FLUSH that each {@code close} sends, so that an error which the source gives at close reaches the
     * caller.
     */
    @MayRestart
    public void flush(long inodeId, long handleId, long lockOwnerId, Caller caller) throws IOException {
        lockOps.releaseLocksOfOwner(inodeId, lockOwnerId);
        Handle handle = handles.getOrAdopt(inodeId, handleId, caller.user());
        if (!handle.writes()) {
            handle.noteClose();
            return;
        }
        resolver.withDescriptor(handle, caller, open -> {
            try {
                source.run(Call.SYNC, open, handle.user(), () -> WriteCalls.flush(open));
                return true;
            } finally {
                handle.noteClose();
            }
        });
    }

    /** Answers the RELEASE that follows the close of a handle's last descriptor or mapping. */
    @MayRestart
    public void release(long handleId) throws IOException {
        Handle handle = handles.getIfPresent(handleId);
        if (handle == null || handle.closeIfNoDescriptor()) {
            handles.remove(handleId);
            return;
        }
        handle.noteClose();
        BlockingPolicy.UNBOUNDED.require();
        try {
            handle.use(open -> {
                handle.close();
                lockOps.releaseLocksOf(handle);
                if (handle.writes()) {
                    changes.endWriting(handle, open);
                }
                return true;
            });
        } finally {
            handles.remove(handleId);
        }
    }
}
