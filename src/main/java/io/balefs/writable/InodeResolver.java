package io.balefs.writable;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Credentials;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.InodeCalls;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.FdCache;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Gets from a node to an O_PATH descriptor of that very inode. No symlink is followed on the way and every later call
 * goes through the descriptor, so nothing that is swapped in can lead elsewhere.
 *
 * <p>A node that is not where it was gives ESTALE, on which the kernel looks the path up again and repeats the call,
 * once. What that second lookup finds is held for a moment, so that a file which is replaced all the time still opens.
 */
final class InodeResolver {
    private static final int MAX_ATTEMPTS = 32;
    private static final Duration MOMENT = Duration.ofSeconds(1);

    private final PosixSource source;
    private final InodeTable table;
    private final Handles handles;
    private final PendingRenames renames;
    private final CacheCoherence barrier;
    private final FdCache<Long, Held> held = new FdCache<>(Host.descriptorShare());

    /** The node for which each thread was last given ESTALE. */
    private final Cache<Integer, Long> refused = Caffeine.newBuilder()
            .expireAfterWrite(MOMENT)
            .executor(Runnable::run)
            .build();

    private record Held(Fd descriptor) implements FdCache.OpenFile {
        @Override
        public void close() {
            descriptor.close();
        }
    }

    InodeResolver(
            PosixSource source, InodeTable table, Handles handles, PendingRenames renames, CacheCoherence barrier) {
        this.source = source;
        this.table = table;
        this.handles = handles;
        this.renames = renames;
        this.barrier = barrier;
    }

    /** For calls that may have come by a descriptor, such as {@code fstat}, which the kernel does not repeat. */
    Fd byHandleOrPath(long id, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        // A handle on the root may be of a directory that the source's path no longer leads to.
        Fd open = id == Vfs.ROOT ? null : throughHandle(id);
        return open != null ? open : byName(id, caller);
    }

    /** For calls that come by a path. If the repeated call names the same node, it came by a descriptor after all. */
    Fd byName(long id, Caller caller) throws IOException {
        Fd found = search(table.get(id), caller);
        if (found == null) {
            try (FdCache.Lease<Held> lease = held.find(id)) {
                found = lease == null ? null : InodeCalls.reopen(lease.file().descriptor, Fd.O_PATH);
            }
        }
        if (found == null && Long.valueOf(id).equals(refused.getIfPresent(caller.thread()))) {
            found = throughHandle(id);
        }
        if (found != null) {
            return found;
        }
        refused.put(caller.thread(), id);
        if (id != Vfs.ROOT) {
            table.set(id, Inode.READABLE, false); // or the cache would go on opening the file
        }
        for (SourcePath path : table.paths(id)) {
            barrier.invalidateDirectory(Objects.requireNonNullElse(path.parent(), path));
        }
        throw new ErrnoException(Errno.ESTALE);
    }

    boolean isRepeating(Caller caller) {
        return refused.getIfPresent(caller.thread()) != null;
    }

    /** Takes over the descriptor of what a repeated lookup has found. */
    void holdBriefly(long id, Fd descriptor) {
        held.add(id, new Held(descriptor)).close();
        CompletableFuture.delayedExecutor(MOMENT.toNanos(), TimeUnit.NANOSECONDS, Runnable::run)
                .execute(() -> unpin(id));
    }

    void unpin(long id) {
        held.drop(id);
    }

    /** Works on a handle's descriptor, which is opened now if it has none. */
    <T> T use(Handle handle, Caller caller, Handle.Use<T> work) throws IOException {
        ensureOpen(handle, caller);
        T result = handle.use(work);
        if (result == null) {
            throw new ErrnoException(Errno.EBADF);
        }
        return result;
    }

    /** The right to read was judged when the handle was opened. */
    void ensureOpen(Handle handle, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        if (!handle.hasDescriptor()) {
            try (Fd file = byHandleOrPath(handle.node, caller)) {
                if (!handle.mayBeBornAt(file.birthNanos())) {
                    throw new ErrnoException(Errno.ESTALE);
                }
                // That verdict holds for the version that was opened. A later one may be closed to this user.
                boolean judged = handle.isCached()
                        && source.version(file, Fd.DONT_SYNC, Credentials.OWN).versionDigest()
                                == table.get(handle.node).stamp();
                Opener opener = user -> source.call(Call.OPEN, file, user, () -> InodeCalls.reopen(file, Fd.O_RDONLY));
                handle.attach(judged ? asEither(handle.user, opener) : opener.open(handle.user));
            }
        }
    }

    private @Nullable Fd throughHandle(long id) throws IOException {
        for (Handle handle : handles.on(id)) {
            Fd file = handle.use(InodeResolver::sameInode);
            if (file != null) {
                return file;
            }
        }
        return null;
    }

    /**
     * Closing a duplicate makes a network client flush the file, so a duplicate is the second choice. NFS needs one for a
     * file that another node has removed: the open file stays usable, but its path in /proc gives ESTALE.
     */
    private static Fd sameInode(Fd open) throws ErrnoException {
        try {
            return InodeCalls.reopen(open, Fd.O_PATH);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE)) {
                throw e;
            }
            return open.duplicate();
        }
    }

    private @Nullable Fd search(Inode inode, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
            long stamp = renames.stamp();
            for (SourcePath path : table.paths(inode.id())) {
                Fd file = at(path, inode, caller);
                if (file != null) {
                    return file;
                }
            }
            if (!renames.anySince(stamp)) {
                break;
            }
            renames.await();
        }
        return null;
    }

    private @Nullable Fd at(SourcePath path, Inode inode, Caller caller) throws IOException {
        Fd file = null;
        try {
            file = asEither(caller.user(), user -> source.openPathFd(path, user));
            if (inode.is(source.version(file, Fd.DONT_SYNC, caller.user()))) {
                return file;
            }
            file.close();
        } catch (ErrnoException e) {
            if (file != null) {
                file.close();
            }
            if (!e.isAbsent() && !e.is(Errno.ESTALE)) {
                throw e;
            }
        }
        return null;
    }

    private interface Opener {
        Fd open(Credentials user) throws IOException;
    }

    /** A caller may stand in a directory that it could not walk to, and a server may squash the daemon's root. */
    private static Fd asEither(Credentials user, Opener opener) throws IOException {
        try {
            return opener.open(Credentials.OWN);
        } catch (ErrnoException e) {
            if (!e.isDenied() || user.equals(Credentials.OWN)) {
                throw e;
            }
            return opener.open(user);
        }
    }
}
