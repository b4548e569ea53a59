package io.balefs.writable;

import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.KernelCache;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Asks the cache about inodes, translating between inodeIds and cacheIds. Only this class and {@link CachedLookups}
 * call the cache with a cacheId. Any thread may call.
 *
 * <p>A file is bound to its cacheId by a lookup. The cache knows directories by their paths, so a directory's binding
 * ends when any directory moves, and is made again here when it is next needed.
 *
 * <p>A method returns null or false if the inode is direct, or if the cache has lost the inode or is not allowed to see
 * it. The caller then asks the source.
 */
final class CacheBindings {
    private final Vfs cache;
    private final CacheCoherence coherence;
    private final InodeTable table;

    /** A call to the cache about one cacheId. */
    interface Query<T> {
        @Nullable
        T run(long cacheId) throws IOException;
    }

    /** A directory that has to be bound, and its name in its parent. */
    private record Step(Inode directory, Name name) {}

    CacheBindings(Vfs cache, CacheCoherence coherence, InodeTable table) {
        this.cache = cache;
        this.coherence = coherence;
        this.table = table;
    }

    /** The id in the result is a cacheId. */
    @MayRestart
    @Nullable
    Entry getattr(Inode inode) throws IOException {
        return query(inode, cache::getattr);
    }

    @MayRestart
    byte @Nullable [] readlink(Inode inode) throws IOException {
        return query(inode, cache::readlink);
    }

    @MayRestart
    byte @Nullable [] getXattr(Inode inode, Name name) throws IOException {
        return query(inode, cacheId -> cache.getxattr(cacheId, name));
    }

    @MayRestart
    boolean grantsAccess(Inode inode, int mask) throws IOException {
        return query(inode, cacheId -> {
                    cache.access(cacheId, mask);
                    return true;
                })
                != null;
    }

    /** Returns the number of bytes read. */
    @MayRestart
    @Nullable
    Integer read(Inode file, long offsetBytes, BufferRange into) throws IOException {
        return query(file, cacheId -> cache.read(cacheId, offsetBytes, into.buffer(), into.at(), into.length()));
    }

    /** As {@link #read} from the start of a bound file, but throws every error. */
    @MayRestart
    int readStart(Inode file, BufferRange into) throws IOException {
        return cache.read(file.cacheId(), 0, into.buffer(), into.at(), into.length());
    }

    /** The ids in the entries that the sink gets are cacheIds. */
    @MayRestart
    boolean readdir(Inode directory, long cookie, DirectorySink sink) throws IOException {
        return query(directory, cacheId -> {
                    cache.readdir(cacheId, cookie, sink);
                    return true;
                })
                != null;
    }

    /** Whether the cache has the directory, and {@code --live} does not cover its listing. */
    @MayRestart
    boolean hasCacheableListing(Inode directory) throws IOException {
        return Boolean.FALSE.equals(query(directory, coherence::isLive));
    }

    /** Visits the names of a directory's files that the cache has learned of from the source, and not from the pack. */
    @MayRestart
    void forEachUnpackedFile(Inode directory, CacheCoherence.Names visitor) throws IOException {
        query(directory, cacheId -> {
            coherence.forEachUnpacked(cacheId, visitor);
            return true;
        });
    }

    /** The attributes that the cache last saw for a subdirectory. */
    @MayRestart
    @Nullable
    Attributes lastSeenSubdirectory(Inode parent, Name name) throws IOException {
        return query(parent, cacheId -> coherence.lastSeen(cacheId, name));
    }

    /** Makes the cache check a subdirectory again if it knows another version than the source has just shown. */
    @MayRestart
    void recheckIfChanged(Inode parent, Name name, Attributes subdirectory) throws IOException {
        query(parent, cacheId -> {
            Attributes known = coherence.lastSeen(cacheId, name);
            if (known != null && !known.sameVersion(subdirectory)) {
                coherence.recheck(cacheId, name);
            }
            return known;
        });
    }

    @MayRestart
    <T> @Nullable T query(Inode inode, Query<T> query) throws IOException {
        return queryAs(inode, inode.isDirectory() ? bindDirectory(inode) : inode.cacheId(), query);
    }

    private <T> @Nullable T queryAs(Inode inode, long cacheId, Query<T> query) throws IOException {
        try {
            return cacheId == Inode.UNBOUND ? null : query.run(cacheId);
        } catch (ErrnoException e) {
            if (!e.is(Errno.ESTALE) && !e.isDenied()) {
                throw e;
            }
            if (inode.isDirectory() && inode.id() != Inode.ROOT_ID) {
                table.unbind(inode.id());
            }
            return null;
        }
    }

    /** Returns a directory's cacheId, or {@link Inode#UNBOUND} if the cache does not have the directory at its path. */
    private long bindDirectory(Inode directory) throws IOException {
        long moves = table.directoryMoves();
        long cacheId = validCacheId(directory, moves);
        return cacheId != Inode.UNBOUND ? cacheId : bindFromAncestor(directory, moves);
    }

    private static long validCacheId(Inode directory, long moves) {
        if (directory.id() == Inode.ROOT_ID) {
            return Vfs.ROOT;
        }
        return directory.movesWhenBound() == moves ? directory.cacheId() : Inode.UNBOUND;
    }

    /** Climbs to the nearest bound ancestor, and binds each directory on the way back. A deep path costs no stack. */
    private long bindFromAncestor(Inode directory, long moves) throws IOException {
        Deque<Step> steps = new ArrayDeque<>();
        Inode current = directory;
        long cacheId = Inode.UNBOUND;
        while (cacheId == Inode.UNBOUND) {
            List<Link> links = table.links(current.id());
            Inode parent =
                    links.isEmpty() ? null : table.getIfPresent(links.get(0).parentId());
            if (parent == null) {
                return Inode.UNBOUND;
            }
            steps.push(new Step(current, links.get(0).name()));
            current = parent;
            cacheId = validCacheId(current, moves);
        }
        for (Step step : steps) {
            Entry entry = queryAs(current, cacheId, parentCacheId -> lookUp(parentCacheId, step));
            if (entry == null) {
                return Inode.UNBOUND;
            }
            current = step.directory;
            cacheId = entry.id();
            table.bindDirectory(current.id(), cacheId, moves, cache.isReadable(entry.attributes()));
        }
        return cacheId;
    }

    /** Returns null if the name leads to something else than the step's directory, even after asking the source. */
    private @Nullable Entry lookUp(long parentCacheId, Step step) throws IOException {
        Entry entry = cache.lookup(parentCacheId, step.name);
        if (!step.directory.matches(entry.attributes())) {
            coherence.recheck(parentCacheId, step.name);
            entry = cache.lookup(parentCacheId, step.name);
        }
        return step.directory.matches(entry.attributes()) ? entry : null;
    }

    /**
     * Passes the cache's invalidations on to the kernel, under inodeIds. A file's cacheId names one version, so the
     * cache only ever invalidates directories and the names in them.
     */
    KernelCache translatingTo(KernelCache kernel) {
        return new KernelCache() {
            @Override
            public boolean dropNode(long cacheId, boolean withPages) {
                Inode directory = directoryOf(cacheId);
                return directory != null && kernel.dropNode(directory.id(), withPages);
            }

            @Override
            public void dropName(long directoryCacheId, Name name) {
                Inode directory = directoryOf(directoryCacheId);
                if (directory != null) {
                    kernel.dropName(directory.id(), name);
                }
            }
        };
    }

    private @Nullable Inode directoryOf(long cacheId) {
        if (cacheId == Vfs.ROOT) {
            return table.getIfPresent(Inode.ROOT_ID);
        }
        Attributes seen = coherence.lastSeen(cacheId);
        Inode inode = seen == null ? null : table.findByNumber(seen);
        return inode != null && inode.isDirectory() ? inode : null;
    }
}
