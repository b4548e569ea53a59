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
import io.balefs.sys.Name;
import io.balefs.sys.StatFs;
import io.balefs.sys.XattrCalls;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import java.io.IOException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Reads and changes attributes, extended ones too. Handle 0 stands for none. */
public final class AttributeOps {
    public static final int UNCHANGED = -1;

    private static final int W_OK = 2;
    private static final long LARGE_BYTES = 4 << 20;
    private static final String ACCESS_ACL = "system.posix_acl_access";

    /** Before Linux 5.11 the kernel asks for security.capability at every write. It means nothing under nosuid. */
    private static final String NOT_PASSED_ON = "security.";

    private final Parts parts;
    private final PosixSource source;
    private final InodeRegistrar registrar;
    private final ChangeTracker changes;

    /** A time, with {@link InodeCalls#NOW} or {@link InodeCalls#KEEP} in place of its nanoseconds. */
    public record Time(long seconds, long nanos) {}

    /** What to set. Any number may be {@link #UNCHANGED}. */
    public record SetAttr(long size, int mode, int uid, int gid, Time atime, Time mtime) {}

    AttributeOps(Parts parts, InodeRegistrar registrar, ChangeTracker changes) {
        this.parts = parts;
        this.source = parts.source();
        this.registrar = registrar;
        this.changes = changes;
    }

    public Entry get(long id, long handle, Caller caller) throws IOException {
        if (handle != 0) {
            parts.handles().get(id, handle, caller);
        }
        Inode inode = parts.table().get(id);
        Entry cached = fromCache(inode, parts.vfs()::getattr);
        if (cached != null && inode.is(cached.attributes())) {
            return registrar.renumbered(id, cached);
        }
        try (Fd held = parts.resolver().byHandleOrPath(id, caller)) {
            Attributes file = source.stat(held, Fd.SELF, caller.user());
            if (inode.isBoundFile()) {
                requireContents(inode, file);
            }
            // The kernel asks before every read. A lookup ends this, so the next open or stat is not affected.
            boolean streamed = handle != 0
                    && file.size() > LARGE_BYTES
                    && System.currentTimeMillis() >= file.settlesAtEpochMillis();
            return registrar.uncached(id, file, streamed ? parts.briefNanos() : registrar.ttlNanos(inode));
        }
    }

    static void requireContents(Inode bound, Attributes file) throws ErrnoException {
        if (!bound.hasContentsOf(file)) {
            throw new ErrnoException(Errno.ESTALE);
        }
    }

    private <T> @Nullable T fromCache(Inode inode, CacheBindings.Question<T> question) throws IOException {
        return inode.isMarked() ? null : parts.bindings().ask(inode, question);
    }

    public Entry set(long id, long handleId, SetAttr request, Caller caller) throws IOException {
        Handle handle = handleId == 0 ? null : parts.handles().get(id, handleId, caller);
        boolean byPath = handle == null && request.size != UNCHANGED;
        try (Fd file =
                byPath ? parts.resolver().byName(id, caller) : parts.resolver().byHandleOrPath(id, caller)) {
            changes.inPlace(id, file, caller, () -> apply(file, handle, request, caller));
            return registrar.uncached(id, source.stat(file, Fd.SELF, caller.user()), 0);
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
            if (request.atime.nanos != InodeCalls.KEEP || request.mtime.nanos != InodeCalls.KEEP) {
                source.run(
                        Call.CHANGE,
                        file,
                        user,
                        () -> InodeCalls.setTimes(
                                file,
                                request.atime.seconds,
                                request.atime.nanos,
                                request.mtime.seconds,
                                request.mtime.nanos));
            }
        } else if (handle != null && handle.writes()) {
            parts.resolver().use(handle, caller, open -> truncate(open, request.size, user));
        } else {
            try (Fd open = source.call(Call.OPEN, file, user, () -> InodeCalls.reopen(file, Fd.O_WRONLY))) {
                truncate(open, request.size, user);
            }
        }
    }

    /** This moves mtime by itself. Setting it as the kernel also asks would need the caller to own the file. */
    private long truncate(Fd open, long size, Credentials user) throws IOException {
        source.run(Call.CHANGE, open, user, () -> open.truncate(size));
        return size;
    }

    public byte[] readlink(long id, Caller caller) throws IOException {
        byte[] cached = fromCache(parts.table().get(id), parts.vfs()::readlink);
        return cached != null ? cached : ask(id, Call.READLINK, caller, file -> file.readlink(Fd.SELF));
    }

    /** The kernel sends this only where the caller is the mounting user. */
    public void access(long id, int mask, Caller caller) throws IOException {
        CacheBindings.Question<Long> cached = bound -> {
            parts.vfs().access(bound, mask);
            return bound;
        };
        if ((mask & W_OK) != 0 || fromCache(parts.table().get(id), cached) == null) {
            ask(id, Call.ACCESS, caller, file -> {
                Fd.CWD.access(Name.of(file.procPath()), mask);
                return mask;
            });
        }
    }

    public StatFs statfs() throws IOException {
        return parts.table().get(Vfs.ROOT).isMarked()
                ? source.statFs()
                : parts.vfs().statfs();
    }

    public byte[] getXattr(long id, Name name, Caller caller) throws IOException {
        if (name.toString().startsWith(NOT_PASSED_ON)) {
            throw new ErrnoException(Errno.ENODATA);
        }
        if (!parts.vfs().servesAcls() || !name.toString().equals(ACCESS_ACL)) {
            return ask(id, Call.XATTR, caller, file -> XattrCalls.get(file, name));
        }

        Inode inode = parts.table().get(id);
        byte[] cached = fromCache(inode, bound -> parts.vfs().getxattr(bound, name));
        if (cached != null) {
            return cached;
        }
        // Only the source can judge an NFSv4 ACL, and it would not be asked about what the cache serves.
        if (inode.isBoundFile()) {
            changes.detach(id, caller);
        }
        return ask(id, Call.XATTR, caller, file -> {
            if (inode.isDirectory() && CacheCoherence.hasOpaqueAcl(file)) {
                throw new ErrnoException(Errno.EACCES);
            }
            return XattrCalls.get(file, name);
        });
    }

    /** The names, each ended by a NUL. */
    public byte[] listXattrs(long id, Caller caller) throws IOException {
        return ByteStrings.encode(ask(id, Call.XATTR, caller, XattrCalls::list).stream()
                .filter(name -> !name.startsWith(NOT_PASSED_ON))
                .map(name -> name + '\0')
                .collect(Collectors.joining()));
    }

    /** A null value removes it. */
    public void setXattr(long id, Name name, byte @Nullable [] value, int flags, Caller caller) throws IOException {
        if (name.toString().startsWith(NOT_PASSED_ON)) {
            throw new ErrnoException(value == null ? Errno.ENODATA : Errno.EOPNOTSUPP);
        }
        try (Fd file = parts.resolver().byHandleOrPath(id, caller)) {
            changes.inPlace(
                    id,
                    file,
                    caller,
                    () -> source.run(Call.CHANGE, file, caller.user(), () -> {
                        if (value == null) {
                            XattrCalls.remove(file, name);
                        } else {
                            XattrCalls.set(file, name, value, flags);
                        }
                    }));
        }
        parts.kernel().dropAttributes(id); // an ACL can change the mode
    }

    private <T> T ask(long id, Call kind, Caller caller, Handle.Use<T> question) throws IOException {
        try (Fd file = parts.resolver().byHandleOrPath(id, caller)) {
            return source.call(kind, file, caller.user(), () -> question.apply(file));
        }
    }
}
