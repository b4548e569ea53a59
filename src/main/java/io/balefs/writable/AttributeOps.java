package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.InodeCalls;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.sys.XattrCalls;
import io.balefs.util.MayRestart;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import java.io.IOException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Reads and changes attributes and extended attributes, and answers READLINK, ACCESS and STATFS. The cache answers for
 * a bound inode that is not modified. A handleId is {@link Handle#NO_ID} if the request has no handle.
 */
public final class AttributeOps {
    public static final int UNCHANGED = -1;

    private static final int W_OK = 2;
    private static final String ACCESS_ACL = "system.posix_acl_access";

    /**
     * Extended attributes with this prefix are not passed to the source. Before Linux 5.11 the kernel asks for
     * security.capability at every write, and that attribute means nothing under nosuid.
     */
    private static final String SECURITY_PREFIX = "security.";

    private final PosixSource source;
    private final Vfs cache;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final Handles handles;
    private final InodeResolver resolver;
    private final ChangeTracker changes;
    private final Invalidations invalidations;
    private final KernelEntries entries;

    /** A time as {@code utimensat} takes it: {@code nanos} may be {@link InodeCalls#NOW} or {@link InodeCalls#KEEP}. */
    public record Time(long seconds, long nanos) {}

    /** What to set. Any number may be {@link #UNCHANGED}. */
    public record SetAttr(long size, int mode, int uid, int gid, Time atime, Time mtime) {}

    AttributeOps(
            PosixSource source,
            Vfs cache,
            CacheBindings bindings,
            InodeTable table,
            Handles handles,
            InodeResolver resolver,
            ChangeTracker changes,
            Invalidations invalidations,
            KernelEntries entries) {
        this.source = source;
        this.cache = cache;
        this.bindings = bindings;
        this.table = table;
        this.handles = handles;
        this.resolver = resolver;
        this.changes = changes;
        this.invalidations = invalidations;
        this.entries = entries;
    }

    @MayRestart
    public Entry get(long inodeId, long handleId, Caller caller) throws IOException {
        boolean hasHandle = handleId != Handle.NO_ID;
        if (hasHandle) {
            handles.getOrAdopt(inodeId, handleId, caller.user());
        }
        Inode inode = table.get(inodeId);
        Entry cached = inode.isModified() ? null : bindings.getattr(inode);
        if (cached != null && inode.matches(cached.attributes())) {
            return entries.cached(inodeId, cached);
        }
        try (Fd descriptor = resolver.byHandleOrPath(inodeId, caller)) {
            Attributes file = source.stat(descriptor, Fd.SELF, caller.user());
            if (inode.isBoundFile()) {
                inode.requireSameContents(file);
            }
            // The kernel asks before every read, so it may keep the attributes of a large, settled file
            // for a moment. A lookup replaces them, so the next open or stat is not affected.
            boolean streaming =
                    hasHandle && Vfs.isLarge(file) && System.currentTimeMillis() >= file.settlesAtEpochMillis();
            return entries.direct(
                    inodeId, file, 0, streaming ? entries.briefTtlNanos() : entries.directTtlNanos(inode));
        }
    }

    @MayRestart
    public Entry set(long inodeId, long handleId, SetAttr request, Caller caller) throws IOException {
        Handle handle = handleId == Handle.NO_ID ? null : handles.getOrAdopt(inodeId, handleId, caller.user());
        // Only a truncation shows how it was called: ftruncate comes with a handle, and truncate without.
        boolean truncatesByPath = handle == null && request.size != UNCHANGED;
        try (Fd file = truncatesByPath ? resolver.byPath(inodeId, caller) : resolver.byHandleOrPath(inodeId, caller)) {
            changes.changeInode(inodeId, file, caller, () -> apply(file, handle, request, caller));
            return entries.expired(inodeId, source.stat(file, Fd.SELF, caller.user()));
        }
    }

    private void apply(Fd file, @Nullable Handle handle, SetAttr request, Caller caller) throws IOException {
        Credentials user = caller.user();
        if (request.uid != UNCHANGED || request.gid != UNCHANGED) {
            source.run(Call.CHANGE, file, user, () -> InodeCalls.chown(file, request.uid, request.gid));
        }
        if (request.mode != UNCHANGED) {
            source.run(Call.CHANGE, file, user, () -> InodeCalls.chmod(file, request.mode & ~Attributes.TYPE_MASK));
        }
        if (request.size == UNCHANGED) {
            setTimes(file, request.atime, request.mtime, user);
        } else if (handle != null && handle.writes()) {
            resolver.withDescriptor(handle, caller, open -> truncate(open, request.size, user));
        } else {
            try (Fd open = source.call(Call.OPEN, file, user, () -> InodeCalls.reopen(file, Fd.O_WRONLY))) {
                truncate(open, request.size, user);
            }
        }
    }

    private void setTimes(Fd file, Time atime, Time mtime, Credentials user) throws IOException {
        if (atime.nanos != InodeCalls.KEEP || mtime.nanos != InodeCalls.KEEP) {
            source.run(
                    Call.CHANGE,
                    file,
                    user,
                    () -> InodeCalls.setTimes(file, atime.seconds, atime.nanos, mtime.seconds, mtime.nanos));
        }
    }

    /**
     * Truncating moves mtime by itself. Setting mtime too, as the kernel asks, would need the caller to own the file.
     */
    private long truncate(Fd open, long sizeBytes, Credentials user) throws IOException {
        source.run(Call.CHANGE, open, user, () -> open.truncate(sizeBytes));
        return sizeBytes;
    }

    @MayRestart
    public byte[] readlink(long inodeId, Caller caller) throws IOException {
        Inode inode = table.get(inodeId);
        byte[] cached = inode.isModified() ? null : bindings.readlink(inode);
        return cached != null ? cached : askSource(inodeId, Call.READLINK, caller, file -> file.readlink(Fd.SELF));
    }

    /** The kernel sends ACCESS only on a mount where every caller is the mounting user. */
    @MayRestart
    public void access(long inodeId, int mask, Caller caller) throws IOException {
        Inode inode = table.get(inodeId);
        if ((mask & W_OK) != 0 || inode.isModified() || !bindings.grantsAccess(inode, mask)) {
            askSource(inodeId, Call.ACCESS, caller, file -> {
                Fd.CWD.access(Name.of(file.procPath()), mask);
                return true;
            });
        }
    }

    @MayRestart
    public StatFs statfs() throws IOException {
        return table.get(Inode.ROOT_ID).isModified() ? source.statFs() : cache.statfs();
    }

    @MayRestart
    public byte[] getXattr(long inodeId, Name name, Caller caller) throws IOException {
        if (name.toString().startsWith(SECURITY_PREFIX)) {
            throw new ErrnoException(Errno.ENODATA);
        }
        if (!cache.servesAcls() || !name.toString().equals(ACCESS_ACL)) {
            return askSource(inodeId, Call.XATTR, caller, file -> XattrCalls.get(file, name));
        }
        Inode inode = table.get(inodeId);
        byte[] cached = inode.isModified() ? null : bindings.getXattr(inode, name);
        if (cached != null) {
            return cached;
        }
        // Only the source can enforce an NFSv4 ACL, and it would not be asked about a file that the cache serves.
        if (inode.isBoundFile()) {
            changes.makeDirect(inodeId, caller);
        }
        return askSource(inodeId, Call.XATTR, caller, file -> {
            if (inode.isDirectory() && CacheCoherence.hasOpaqueAcl(file)) {
                throw new ErrnoException(Errno.EACCES);
            }
            return XattrCalls.get(file, name);
        });
    }

    /** Returns the names, each ended by a NUL. */
    @MayRestart
    public byte[] listXattrs(long inodeId, Caller caller) throws IOException {
        return ByteStrings.encode(askSource(inodeId, Call.XATTR, caller, XattrCalls::list).stream()
                .filter(name -> !name.startsWith(SECURITY_PREFIX))
                .map(name -> name + '\0')
                .collect(Collectors.joining()));
    }

    /** A null value removes the attribute. */
    @MayRestart
    public void setXattr(long inodeId, Name name, byte @Nullable [] value, int flags, Caller caller)
            throws IOException {
        if (name.toString().startsWith(SECURITY_PREFIX)) {
            throw new ErrnoException(value == null ? Errno.ENODATA : Errno.EOPNOTSUPP);
        }
        try (Fd file = resolver.byHandleOrPath(inodeId, caller)) {
            IoAction call = value == null
                    ? () -> XattrCalls.remove(file, name)
                    : () -> XattrCalls.set(file, name, value, flags);
            changes.changeInode(inodeId, file, caller, () -> source.run(Call.CHANGE, file, caller.user(), call));
        }
        // Setting an ACL can change the mode.
        invalidations.dropAttributes(inodeId);
    }

    private <T> T askSource(long inodeId, Call kind, Caller caller, Handle.Use<T> question) throws IOException {
        try (Fd file = resolver.byHandleOrPath(inodeId, caller)) {
            return source.call(kind, file, caller.user(), () -> question.apply(file));
        }
    }
}
