package io.balefs.writable;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.vfs.CacheCoherence;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Decides which lookups the cache may answer, and answers them. Any thread may call.
 *
 * <pre>
 * Directory          Misses   Subdirectories                         Files
 * is not modified    cache    cache                                  cache
 * is written below   source   source, except for cached datasets     cache
 * is written         source   source, except for cached datasets     cache if packed, otherwise source
 * </pre>
 *
 * <p>A cached dataset is a directory that is not modified, and from below which the cache has served a file.
 */
final class CachedLookups {
    /** The kernel must keep no miss: it could not be told to forget them all when the directory is first written. */
    static final Entry ABSENT = Entry.absent(0);

    private final Vfs cache;
    private final CacheCoherence coherence;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final InodeRegistrar registrar;
    private final PendingRenames renames;

    CachedLookups(
            Vfs cache,
            CacheCoherence coherence,
            CacheBindings bindings,
            InodeTable table,
            InodeRegistrar registrar,
            PendingRenames renames) {
        this.cache = cache;
        this.coherence = coherence;
        this.bindings = bindings;
        this.table = table;
        this.registrar = registrar;
        this.renames = renames;
    }

    /**
     * Returns an entry under its inodeId, with its lookup counted, or null if the source has to answer.
     *
     * @param movesBefore the value of {@link InodeTable#directoryMoves} before {@code directory} was read
     */
    @MayRestart
    @Nullable
    Entry lookup(Inode directory, Link link, long movesBefore) throws IOException {
        return bindings.query(directory, cacheId -> lookup(directory, cacheId, link, movesBefore));
    }

    private @Nullable Entry lookup(Inode directory, long cacheId, Link link, long movesBefore) throws IOException {
        if (directory.isModified() && !staysCached(directory, cacheId, link.name())) {
            return null;
        }
        long renamesBefore = renames.finishedCount();
        Entry answer = cache.lookup(cacheId, link.name());
        if (!answer.exists()) {
            // During a rename, the cache may have looked at a path that the directory has just left.
            return directory.isModified() || renames.anySince(renamesBefore) || table.directoryMoves() != movesBefore
                    ? null
                    : ABSENT;
        }
        boolean usable = answer.attributes().isDirectory()
                ? !directory.isModified() || isCachedDataset(answer.attributes())
                : answer.cacheable();
        if (!usable) {
            return null;
        }
        Entry entry = registrar.registerCached(link, answer, movesBefore);
        if (entry == null) {
            coherence.recheck(cacheId, link.name());
        }
        return entry;
    }

    private boolean staysCached(Inode directory, long cacheId, Name name) throws IOException {
        Attributes subdirectory = coherence.lastSeen(cacheId, name);
        return subdirectory != null
                ? isCachedDataset(subdirectory)
                : !directory.has(Inode.Flag.WRITTEN) || coherence.isPacked(cacheId, name);
    }

    private boolean isCachedDataset(Attributes directory) {
        Inode inode = table.findByNumber(directory);
        return inode != null && inode.has(Inode.Flag.CACHED_FILES_BELOW) && !inode.isModified();
    }
}
