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
import io.balefs.vfs.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.Link;
import java.io.IOException;

/** Opens and closes files and directories. Opening what the cache serves, for reading, asks the source nothing. */
public final class OpenOps {
    private static final int PASSED_ON = Fd.O_ACCMODE | Fd.O_APPEND | Fd.O_SYNC;
    private static final int MAX_ATTEMPTS = 16;

    private final Parts parts;
    private final PosixSource source;
    private final Handles handles;
    private final InodeRegistrar registrar;
    private final ChangeTracker changes;
    private final LockOps lockOps;
    private final PageCachePreloader preloader;

    /** What the kernel may do about a handle's data. */
    public enum Caching {
        /** Keep what it has, from earlier opens too, and say nothing at close. */
        KEEP,
        /** Forget what it has, and cache anew. */
        RENEW,
        /** Cache nothing, since only the source knows where an append lands, and the cache would cut one in two. */
        NONE
    }

    /** A new handle. */
    public record Opened(long handle, Caching caching) {}

    /** A name's file, and a handle on it. */
    public record Created(Entry entry, Opened opened) {}

    OpenOps(
            Parts parts,
            InodeRegistrar registrar,
            ChangeTracker changes,
            LockOps lockOps,
            PageCachePreloader preloader) {
        this.preloader = preloader;
        this.parts = parts;
        this.source = parts.source();
        this.handles = parts.handles();
        this.registrar = registrar;
        this.changes = changes;
        this.lockOps = lockOps;
    }

    public Opened open(long id, int flags, Caller caller) throws IOException {
        Inode inode = parts.table().get(id);
        if ((flags & Fd.O_ACCMODE) == Fd.O_RDONLY && isCached(inode)) {
            int loaded = (flags & Fd.O_DIRECT) == 0 ? preloader.load(inode) : 0;
            Handle handle = preloader.openIfBound(id, loaded, caller);
            if (handle != null) {
                return new Opened(handle.id, Caching.KEEP);
            }
        }
        try (Fd file = parts.resolver().byName(id, caller)) {
            return adopt(
                    id,
                    source.call(Call.OPEN, file, caller.user(), () -> InodeCalls.reopen(file, flags & PASSED_ON)),
                    flags,
                    caller);
        }
    }

    /** Whether opening it may involve reading it. */
    public boolean isUnread(long id) {
        return parts.table().has(id, Inode.UNREAD);
    }

    private boolean isCached(Inode inode) throws IOException {
        if (!inode.isDirectory()) {
            return inode.bound() != 0 && inode.has(Inode.READABLE);
        }
        return !inode.isMarked()
                && Boolean.FALSE.equals(parts.bindings().ask(inode, parts.barrier()::isLive))
                && parts.table().has(inode.id(), Inode.READABLE);
    }

    private Opened adopt(long id, Fd open, int flags, Caller caller) throws IOException {
        boolean writes = (flags & Fd.O_ACCMODE) != Fd.O_RDONLY;
        Handle handle = handles.add(id, writes ? Handle.WRITES : 0, open.birthNanos(), caller.user());
        handle.appends = (flags & Fd.O_APPEND) != 0;
        // A file that is open for reading too can be mapped, which before Linux 6.6 needs the page cache.
        handle.bypassesPages = handle.appends
                && writes
                && ((flags & Fd.O_ACCMODE) == Fd.O_WRONLY || parts.pageCache().canMapUncachedFiles());
        handle.attach(open);
        preloader.pass(id);
        try {
            if (writes) {
                changes.begin(id, open, caller);
            }
        } catch (IOException | RuntimeException e) {
            release(handle.id);
            throw e;
        }
        return new Opened(handle.id, handle.bypassesPages ? Caching.NONE : Caching.RENEW);
    }

    public Created create(long parent, Name name, int flags, int mode, int umask, Caller caller) throws IOException {
        Link link = LookupOps.place(parent, name);
        return changes.inDirectory(parent, caller, directory -> {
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
                    if (!e.is(Errno.ENOENT) || attempt == MAX_ATTEMPTS) {
                        throw e;
                    }
                }
            }
        });
    }

    /** O_EXCL never follows a symlink, and tells a new file from one that the cache may know. */
    private Created createNew(Fd directory, Link link, int flags, int mode, int umask, Caller caller)
            throws IOException {
        Fd open = source.call(
                Call.OPEN,
                new SourceErrors.Child(directory, link.name()),
                caller.user(),
                () -> Umask.during(
                        umask,
                        () -> directory.open(
                                link.name(),
                                (flags & PASSED_ON) | Fd.O_CREAT | Fd.O_EXCL,
                                mode & ~Attributes.TYPE_MASK)));
        Entry entry;
        try {
            entry = registrar.created(link, source.statAsKnown(open, caller.user()));
        } catch (IOException e) {
            open.close();
            throw e;
        }
        try {
            return new Created(entry, adopt(entry.id(), open, flags, caller));
        } catch (IOException e) {
            parts.table().forget(entry.id(), 1);
            throw e;
        }
    }

    /** Another node has made the name since the kernel looked. ESTALE has the kernel deal with anything but a file. */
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
            long id = registrar.direct(link, found).id();
            Opened opened = null;
            try {
                changes.begin(id, file, caller);
                opened = adopt(
                        id,
                        source.call(
                                Call.OPEN, file, user, () -> InodeCalls.reopen(file, flags & (PASSED_ON | Fd.O_TRUNC))),
                        flags,
                        caller);
                return new Created(registrar.uncached(id, source.stat(file, Fd.SELF, user), 0), opened);
            } catch (IOException e) {
                if (opened != null) {
                    release(opened.handle);
                }
                parts.table().forget(id, 1);
                throw e;
            } finally {
                changes.end(found, file, user);
            }
        }
    }

    /** Each close of a descriptor comes here, so that an error which the source gives at close reaches the caller. */
    public void flush(long id, long handleId, long lockOwner, Caller caller) throws IOException {
        lockOps.dropOwner(id, lockOwner);
        Handle handle = handles.get(id, handleId, caller);
        if (handle.writes()) {
            parts.resolver().use(handle, caller, open -> {
                try {
                    source.run(Call.SYNC, open, handle.user, () -> WriteCalls.flush(open));
                    return open;
                } finally {
                    handle.closingAtNanos = System.nanoTime();
                }
            });
        } else {
            handle.closingAtNanos = System.nanoTime();
        }
    }

    public void release(long handleId) throws IOException {
        Handle handle = handles.find(handleId);
        if (handle == null || handle.closeIfBare()) {
            handles.remove(handleId);
            return;
        }
        handle.closingAtNanos = System.nanoTime();
        BlockingPolicy.UNBOUNDED.require();
        try {
            handle.use(open -> {
                handle.close();
                lockOps.drop(handle);
                if (handle.writes()) {
                    changes.endWriting(handle, open);
                }
                return open;
            });
        } finally {
            handles.remove(handleId);
        }
    }
}
