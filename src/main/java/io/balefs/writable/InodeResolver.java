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
import io.balefs.sys.InodeCalls;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.FdCache;
import io.balefs.util.MayRestart;
import io.balefs.util.Tuning;
import io.balefs.vfs.CacheCoherence;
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
 * Finds the source's file for an inodeId, as an O_PATH descriptor that the caller closes. No symlink is followed on the
 * way and every later call goes through the descriptor, so a file that is swapped in cannot lead the call elsewhere.
 * Any thread may call, but the calls need {@link BlockingPolicy#UNBOUNDED}.
 *
 * <p>An inode that is at none of its paths gives ESTALE. The kernel then looks the path up again and retries the system
 * call, once. What that second lookup finds is pinned (kept open) for a second, so that a file which is replaced all
 * the time still opens.
 */
final class InodeResolver implements AutoCloseable {
    private static final int MAX_SEARCHES = 32;

    /** How long after ESTALE the kernel's retry is expected. */
    private static final Duration RETRY_WINDOW = Duration.ofSeconds(1);

    private final PosixSource source;
    private final InodeTable table;
    private final Handles handles;
    private final PendingRenames renames;
    private final CacheCoherence coherence;
    private final FdCache<Long, PinnedFile> pinned = new FdCache<>(Tuning.CURRENT.openMetadataFiles());

    /** For each calling thread, the inodeId for which it has just been given ESTALE. */
    private final Cache<Integer, Long> lastStaleByThread = Caffeine.newBuilder()
            .expireAfterWrite(RETRY_WINDOW)
            .executor(Runnable::run)
            .build();

    private record PinnedFile(Fd descriptor) implements FdCache.OpenFile {
        @Override
        public void close() {
            descriptor.close();
        }
    }

    private interface Opener {
        Fd open(Credentials user) throws IOException;
    }

    InodeResolver(
            PosixSource source, InodeTable table, Handles handles, PendingRenames renames, CacheCoherence coherence) {
        this.source = source;
        this.table = table;
        this.handles = handles;
        this.renames = renames;
        this.coherence = coherence;
    }

    /**
     * For system calls that may have been made on a descriptor, such as {@code fstat}. The kernel does not retry those.
     */
    @MayRestart
    Fd byHandleOrPath(long inodeId, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        // A handle on the root may be of a directory that the source's path no longer leads to.
        Fd file = inodeId == Inode.ROOT_ID ? null : byAnyHandle(inodeId);
        return file != null ? file : byPath(inodeId, caller);
    }

    /**
     * For system calls that name a path. If the kernel's retry names the same inode again, the call was made on a
     * descriptor after all, and an open handle may answer.
     */
    @MayRestart
    Fd byPath(long inodeId, Caller caller) throws IOException {
        Fd found = searchPaths(table.get(inodeId), caller);
        if (found == null) {
            try (FdCache.Lease<PinnedFile> lease = pinned.find(inodeId)) {
                found = lease == null ? null : InodeCalls.reopen(lease.file().descriptor, Fd.O_PATH);
            }
        }
        if (found == null && Long.valueOf(inodeId).equals(lastStaleByThread.getIfPresent(caller.thread()))) {
            found = byAnyHandle(inodeId);
        }
        if (found != null) {
            return found;
        }
        lastStaleByThread.put(caller.thread(), inodeId);
        if (inodeId != Inode.ROOT_ID) {
            // Otherwise opens of the inode would go on succeeding in the cache.
            table.clearFlag(inodeId, Inode.Flag.READABLE);
        }
        for (SourcePath path : table.paths(inodeId)) {
            coherence.invalidateDirectory(Objects.requireNonNullElse(path.parent(), path));
        }
        throw new ErrnoException(Errno.ESTALE);
    }

    /** Whether the caller has just been given ESTALE, so that this request is probably part of the kernel's retry. */
    boolean isRetrying(Caller caller) {
        return lastStaleByThread.getIfPresent(caller.thread()) != null;
    }

    /** Takes over the descriptor of what a retry's lookup has found, and keeps it for the rest of the retry. */
    void pin(long inodeId, Fd descriptor) {
        pinned.add(inodeId, new PinnedFile(descriptor)).close();
        CompletableFuture.delayedExecutor(RETRY_WINDOW.toNanos(), TimeUnit.NANOSECONDS, Runnable::run)
                .execute(() -> unpin(inodeId));
    }

    void unpin(long inodeId) {
        pinned.drop(inodeId);
    }

    /**
     * Runs work on a handle's descriptor, which is opened first if the handle has none. The work must not return null.
     */
    @MayRestart
    <T> T withDescriptor(Handle handle, Caller caller, Handle.Use<T> work) throws IOException {
        ensureOpen(handle, caller);
        T result = handle.use(work);
        if (result == null) {
            throw new ErrnoException(Errno.EBADF);
        }
        return result;
    }

    /** Gives a descriptor for reading to a handle that the cache served, or that an earlier daemon opened. */
    @MayRestart
    void ensureOpen(Handle handle, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        if (handle.hasDescriptor()) {
            return;
        }
        try (Fd file = byHandleOrPath(handle.inodeId(), caller)) {
            if (!handle.mayBeBornAt(file.birthNanos())) {
                throw new ErrnoException(Errno.ESTALE);
            }
            // The right to read was checked at the open, but only for the version that was opened.
            // A later version may be closed to this user.
            boolean alreadyPermitted = handle.isCached()
                    && source.version(file, Fd.DONT_SYNC, Credentials.OWN).versionDigest()
                            == table.get(handle.inodeId()).versionDigest();
            Opener opener = user -> source.call(Call.OPEN, file, user, () -> InodeCalls.reopen(file, Fd.O_RDONLY));
            handle.attach(alreadyPermitted ? openAsDaemonOr(handle.user(), opener) : opener.open(handle.user()));
        }
    }

    private @Nullable Fd byAnyHandle(long inodeId) throws IOException {
        for (Handle handle : handles.ofInode(inodeId)) {
            Fd file = handle.use(InodeResolver::reopenOrDuplicate);
            if (file != null) {
                return file;
            }
        }
        return null;
    }

    /**
     * Closing a duplicate makes a network client flush the file, so a duplicate is the second choice. NFS needs one for
     * a file that another machine has removed: the open file stays usable, but its path in /proc gives ESTALE.
     */
    private static Fd reopenOrDuplicate(Fd open) throws ErrnoException {
        try {
            return InodeCalls.reopen(open, Fd.O_PATH);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE)) {
                throw e;
            }
            return open.duplicate();
        }
    }

    /** Tries each of an inode's paths, and starts over if a rename through this mount may have got in the way. */
    private @Nullable Fd searchPaths(Inode inode, Caller caller) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        for (int search = 0; search < MAX_SEARCHES; search++) {
            long renamesBefore = renames.finishedCount();
            for (SourcePath path : table.paths(inode.id())) {
                Fd file = openIfSameInode(path, inode, caller);
                if (file != null) {
                    return file;
                }
            }
            if (!renames.anySince(renamesBefore)) {
                break;
            }
            renames.await();
        }
        return null;
    }

    private @Nullable Fd openIfSameInode(SourcePath path, Inode inode, Caller caller) throws IOException {
        Fd file = null;
        try {
            file = openAsDaemonOr(caller.user(), user -> source.openPathFd(path, user));
            if (inode.matches(source.version(file, Fd.DONT_SYNC, caller.user()))) {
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

    /**
     * Tries as the daemon first, because a caller may stand in a directory that it could not walk to. Then tries as the
     * user, because a server may squash the daemon's root to nobody.
     */
    private static Fd openAsDaemonOr(Credentials user, Opener opener) throws IOException {
        try {
            return opener.open(Credentials.OWN);
        } catch (ErrnoException e) {
            if (!e.isDenied() || user.equals(Credentials.OWN)) {
                throw e;
            }
            return opener.open(user);
        }
    }

    /** Closes the pinned descriptors. */
    @Override
    public void close() {
        pinned.close();
    }
}
