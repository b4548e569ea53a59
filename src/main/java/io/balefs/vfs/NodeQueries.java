package io.balefs.vfs;

import io.balefs.index.FileRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.source.Source;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.read.FileLocator;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/**
 * Answers what {@code ReadOnlyVfs} needs to know when it binds a kernel's id to another cache id. Any thread may call.
 */
final class NodeQueries {
    private final Source source;
    private final PackGenerations packs;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final FileLocator locator;
    private final Clock clock;

    NodeQueries(
            Source source,
            PackGenerations packs,
            MetadataIndex index,
            MetadataCache metadata,
            FileLocator locator,
            Clock clock) {
        this.source = source;
        this.packs = packs;
        this.index = index;
        this.metadata = metadata;
        this.locator = locator;
        this.clock = clock;
    }

    boolean isOfAnEarlierPack(long cacheId) {
        return packs.isOfAnEarlierPack(cacheId);
    }

    /** The current pack's entry for a file that the kernel holds, if the pack has that very version; otherwise null. */
    @MayRestart
    @Nullable
    Entry findUnchangedInPack(long directoryCacheId, HeldId inode) throws IOException {
        Directory parent = metadata.findDirectory(directoryCacheId);
        MountedPack pack = parent == null ? null : PackLayer.packFor(packs, parent);
        Entry packed =
                pack != null && parent != null && PackLayer.find(pack, parent, inode.name()) instanceof FileNode file
                        ? file.toEntry(0)
                        : null;
        return packed != null && inode.hasSameVersion(packed) ? packed : null;
    }

    /** Whether a cache id is that of a directory which is not known to be removed. */
    boolean hasDirectory(long cacheId) throws IOException {
        Directory directory = metadata.findDirectory(cacheId);
        return directory != null && !directory.isInRemovedTree();
    }

    /** A directory as it was last seen, with TTLs of 0; null if it is not known, or is known to be removed. */
    @Nullable
    Entry lastSeenDirectory(long cacheId) throws IOException {
        Directory directory = metadata.findDirectory(cacheId);
        return directory == null || directory.isInRemovedTree() ? null : directory.toEntry(0);
    }

    /** The directories from below the root down to the one with this cache id; none if the id is not a directory's. */
    Deque<Directory> pathTo(long cacheId) {
        Deque<Directory> path = new ArrayDeque<>();
        try {
            for (Directory next = metadata.findDirectory(cacheId);
                    next != null && !next.isRoot();
                    next = next.parent()) {
                path.push(next);
            }
        } catch (IOException e) {
            // The index has been closed, so the mount is ending.
        }
        return path;
    }

    /** Whether a file is large, had not settled when it was seen, and would have settled by now. */
    boolean isTimeToCheckAgain(long cacheId) throws IOException {
        FileRecord file = index.file(cacheId);
        return file != null
                && !file.settled()
                && FileNode.of(file).isLarge()
                && clock.epochMillis() >= file.attributes().settlesAtEpochMillis();
    }

    /** When a file was created, or 0 if the source does not record that. */
    @MayRestart
    long birthNanos(long cacheId) throws IOException {
        try {
            return source.birthNanos(locator.pathOf(metadata.node(cacheId)));
        } catch (ErrnoException e) {
            throw e.isAbsent() ? new ErrnoException(Errno.ESTALE) : e;
        }
    }

    @MayRestart
    boolean hasStableInodes() throws IOException {
        return source.hasStableInodes();
    }

    boolean sourceChangesInPlace() {
        return source.changesInPlace();
    }
}
