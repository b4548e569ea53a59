package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Answers LOOKUP and FORGET. The cache answers where {@link CachedLookups} allows it, and the source everywhere else.
 *
 * <p>The path to a cached dataset can lead through modified directories, for which the source answers. While the source
 * stalls, the names on that path are answered as they were last seen, so that the cached files stay readable.
 */
public final class LookupOps {
    private final PosixSource source;
    private final InodeTable table;
    private final CacheBindings bindings;
    private final CachedLookups cachedLookups;
    private final InodeResolver resolver;
    private final InodeRegistrar registrar;
    private final @Nullable BoundedLookups boundedLookups;

    /** Without {@code boundedLookups}, every lookup waits for a stalled source. */
    LookupOps(
            PosixSource source,
            InodeTable table,
            CacheBindings bindings,
            CachedLookups cachedLookups,
            InodeResolver resolver,
            InodeRegistrar registrar,
            @Nullable BoundedLookups boundedLookups) {
        this.source = source;
        this.table = table;
        this.bindings = bindings;
        this.cachedLookups = cachedLookups;
        this.resolver = resolver;
        this.registrar = registrar;
        this.boundedLookups = boundedLookups;
    }

    /** Counts one lookup of the inode, if the name exists. */
    @MayRestart
    public Entry lookup(long parentId, Name name, Caller caller) throws IOException {
        Link link = Link.checked(parentId, name);
        long movesBefore = table.directoryMoves();
        Inode directory = table.get(parentId);
        Attributes lastSeen =
                boundedLookups != null && directory.isModified() ? lastSeenAboveCachedFiles(directory, link) : null;
        if (boundedLookups != null && lastSeen != null) {
            Entry entry = boundedLookups.attempt(link, () -> find(directory, link, movesBefore, caller));
            if (entry == null) {
                entry = registrar.registerLastSeen(link, lastSeen);
            }
            if (entry != null) {
                return entry;
            }
        }
        return find(directory, link, movesBefore, caller);
    }

    public void forget(long inodeId, long lookups) {
        table.forget(inodeId, lookups);
    }

    /** The last known attributes of the subdirectory at a link, if the cache has served files from below it. */
    private @Nullable Attributes lastSeenAboveCachedFiles(Inode parent, Link link) throws IOException {
        if (!parent.has(Inode.Flag.CACHED_FILES_BELOW)) {
            return null;
        }
        Attributes seen = bindings.lastSeenSubdirectory(parent, link.name());
        Inode inode = seen == null ? null : table.findByNumber(seen);
        return inode != null && inode.has(Inode.Flag.CACHED_FILES_BELOW) && table.isLatestLink(inode, link)
                ? seen
                : null;
    }

    private Entry find(Inode directory, Link link, long movesBefore, Caller caller) throws IOException {
        Entry entry = cachedLookups.lookup(directory, link, movesBefore);
        return entry != null ? entry : findInSource(directory, link, caller);
    }

    private Entry findInSource(Inode directory, Link link, Caller caller) throws IOException {
        try (Fd parent = resolver.byPath(directory.id(), caller)) {
            if (resolver.isRetrying(caller)) {
                return findAndPin(parent, link, caller);
            }
            Attributes file = source.stat(parent, link.name(), caller.user());
            if (file.isDirectory()) {
                showToCache(directory, link.name(), file);
            }
            return registrar.registerDirect(link, file);
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOENT)) {
                return CachedLookups.ABSENT;
            }
            throw e;
        }
    }

    private Entry findAndPin(Fd parent, Link link, Caller caller) throws IOException {
        Fd file = source.call(
                Call.STAT,
                new SourceErrors.Child(parent, link.name()),
                caller.user(),
                () -> parent.open(link.name(), Fd.O_PATH | Fd.O_NOFOLLOW, 0));
        try {
            Entry entry = registrar.registerDirect(link, source.stat(file, Fd.SELF, caller.user()));
            resolver.pin(entry.id(), file);
            return entry;
        } catch (IOException e) {
            file.close();
            throw e;
        }
    }

    /** A subdirectory that has been seen to change, such as another machine's checkpoint, is not left to its TTL. */
    private void showToCache(Inode parent, Name name, Attributes subdirectory) throws IOException {
        Inode inode = table.findByNumber(subdirectory);
        if (inode == null || !inode.has(Inode.Flag.WRITTEN)) {
            bindings.recheckIfChanged(parent, name, subdirectory);
        }
    }
}
