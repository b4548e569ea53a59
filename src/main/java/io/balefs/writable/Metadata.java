package io.balefs.writable;

import io.balefs.source.Source;
import io.balefs.source.Traffic.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Inodes;
import io.balefs.sys.Name;
import io.balefs.sys.Text;
import io.balefs.sys.Usage;
import io.balefs.sys.Xattrs;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.WriteBarrier;
import java.io.IOException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Reads and changes attributes, extended ones too. Handle 0 stands for none. */
public final class Metadata {
    public static final int UNCHANGED = -1;

    private static final int W_OK = 2;
    private static final long LARGE_BYTES = 4 << 20;
    private static final String ACCESS_ACL = "system.posix_acl_access";

    /** Before Linux 5.11 the kernel asks for security.capability at every write. It means nothing under nosuid. */
    private static final String NOT_PASSED_ON = "security.";

    private final Parts parts;
    private final Source source;
    private final Admission admission;
    private final Changes changes;

    /** A time, with {@link Inodes#NOW} or {@link Inodes#KEEP} in place of its nanoseconds. */
    public record Time(long seconds, long nanos) {}

    /** What to set. Any number may be {@link #UNCHANGED}. */
    public record Wish(long size, int mode, int uid, int gid, Time atime, Time mtime) {}

    Metadata(Parts parts, Admission admission, Changes changes) {
        this.parts = parts;
        this.source = parts.source();
        this.admission = admission;
        this.changes = changes;
    }

    public Entry get(long id, long handle, Caller caller) throws IOException {
        if (handle != 0) {
            parts.handles().get(id, handle, caller);
        }
        Node node = parts.table().get(id);
        Entry cached = fromCache(node, parts.vfs()::getattr);
        if (cached != null && node.is(cached.attributes())) {
            return admission.renumbered(id, cached);
        }
        try (Fd held = parts.reach().anyhow(id, caller)) {
            Attributes file = source.stat(held, Fd.SELF, caller.user());
            if (node.isBoundFile()) {
                requireContents(node, file);
            }
            // The kernel asks before every read. A lookup ends this, so the next open or stat is not affected.
            boolean streamed = handle != 0
                    && file.size() > LARGE_BYTES
                    && System.currentTimeMillis() >= file.settlesAtEpochMillis();
            return admission.uncached(id, file, streamed ? parts.briefNanos() : admission.ttlNanos(node));
        }
    }

    static void requireContents(Node bound, Attributes file) throws ErrnoException {
        if (!bound.hasContentsOf(file)) {
            throw new ErrnoException(Errno.ESTALE);
        }
    }

    private <T> @Nullable T fromCache(Node node, Bindings.Question<T> question) throws IOException {
        return node.isMarked() ? null : parts.bindings().ask(node, question);
    }

    public Entry set(long id, long handleId, Wish wish, Caller caller) throws IOException {
        Handle handle = handleId == 0 ? null : parts.handles().get(id, handleId, caller);
        boolean byPath = handle == null && wish.size != UNCHANGED;
        try (Fd file = byPath ? parts.reach().byName(id, caller) : parts.reach().anyhow(id, caller)) {
            changes.inPlace(id, file, caller, () -> apply(file, handle, wish, caller));
            return admission.uncached(id, source.stat(file, Fd.SELF, caller.user()), 0);
        }
    }

    private void apply(Fd file, @Nullable Handle handle, Wish wish, Caller caller) throws IOException {
        Credentials user = caller.user();
        if (wish.uid != UNCHANGED || wish.gid != UNCHANGED) {
            source.run(Call.CHANGE, file, user, () -> Inodes.chown(file, wish.uid, wish.gid));
        }
        if (wish.mode != UNCHANGED) {
            source.run(Call.CHANGE, file, user, () -> Inodes.chmod(file, wish.mode & ~Attributes.TYPE_MASK));
        }
        if (wish.size == UNCHANGED) {
            if (wish.atime.nanos != Inodes.KEEP || wish.mtime.nanos != Inodes.KEEP) {
                source.run(
                        Call.CHANGE,
                        file,
                        user,
                        () -> Inodes.setTimes(
                                file, wish.atime.seconds, wish.atime.nanos, wish.mtime.seconds, wish.mtime.nanos));
            }
        } else if (handle != null && handle.writes()) {
            parts.reach().use(handle, caller, open -> truncate(open, wish.size, user));
        } else {
            try (Fd open = source.call(Call.OPEN, file, user, () -> Inodes.reopen(file, Fd.O_WRONLY))) {
                truncate(open, wish.size, user);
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
        Bindings.Question<Long> cached = bound -> {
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

    public Usage statfs() throws IOException {
        return parts.table().get(Vfs.ROOT).isMarked()
                ? source.usage()
                : parts.vfs().statfs();
    }

    public byte[] getXattr(long id, Name name, Caller caller) throws IOException {
        if (name.toString().startsWith(NOT_PASSED_ON)) {
            throw new ErrnoException(Errno.ENODATA);
        }
        if (!parts.vfs().servesAcls() || !name.toString().equals(ACCESS_ACL)) {
            return ask(id, Call.XATTR, caller, file -> Xattrs.get(file, name));
        }

        Node node = parts.table().get(id);
        byte[] cached = fromCache(node, bound -> parts.vfs().getxattr(bound, name));
        if (cached != null) {
            return cached;
        }
        // Only the source can judge an NFSv4 ACL, and it would not be asked about what the cache serves.
        if (node.isBoundFile()) {
            changes.detach(id, caller);
        }
        return ask(id, Call.XATTR, caller, file -> {
            if (node.isDirectory() && WriteBarrier.hasOpaqueAcl(file)) {
                throw new ErrnoException(Errno.EACCES);
            }
            return Xattrs.get(file, name);
        });
    }

    /** The names, each ended by a NUL. */
    public byte[] listXattrs(long id, Caller caller) throws IOException {
        return Text.encode(ask(id, Call.XATTR, caller, Xattrs::list).stream()
                .filter(name -> !name.startsWith(NOT_PASSED_ON))
                .map(name -> name + '\0')
                .collect(Collectors.joining()));
    }

    /** A null value removes it. */
    public void setXattr(long id, Name name, byte @Nullable [] value, int flags, Caller caller) throws IOException {
        if (name.toString().startsWith(NOT_PASSED_ON)) {
            throw new ErrnoException(value == null ? Errno.ENODATA : Errno.EOPNOTSUPP);
        }
        try (Fd file = parts.reach().anyhow(id, caller)) {
            changes.inPlace(
                    id,
                    file,
                    caller,
                    () -> source.run(Call.CHANGE, file, caller.user(), () -> {
                        if (value == null) {
                            Xattrs.remove(file, name);
                        } else {
                            Xattrs.set(file, name, value, flags);
                        }
                    }));
        }
        parts.kernel().dropAttributes(id); // an ACL can change the mode
    }

    private <T> T ask(long id, Call kind, Caller caller, Handle.Use<T> question) throws IOException {
        try (Fd file = parts.reach().anyhow(id, caller)) {
            return source.call(kind, file, caller.user(), () -> question.apply(file));
        }
    }
}
