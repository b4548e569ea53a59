package io.balefs.vfs;

import io.balefs.index.FileRecord;
import io.balefs.source.SourceFile;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import org.jspecify.annotations.Nullable;

/** Answers the questions about nodes that {@link ReadOnlyVfs} asks when it binds a kernel's id to another cache id. */
final class NodeQueries {
    private final Layers layers;
    private final MetadataCache metadata;
    private final FileReads reads;
    private final Clock clock;

    NodeQueries(Layers layers, FileReads reads, Clock clock) {
        this.layers = layers;
        this.metadata = layers.metadata();
        this.reads = reads;
        this.clock = clock;
    }

    boolean isOfAnEarlierPack(long id) {
        return layers.packs().isOfAnEarlierPack(id);
    }

    /** What the current pack has for a name, whether or not that is still true; null if it has no such file. */
    @Nullable
    Entry findInPack(long directory, Name name) throws IOException {
        MountedPack pack = layers.packs().current();
        Directory parent = metadata.findDirectory(directory);
        return pack != null && parent != null && pack.node(parent, name) instanceof FileNode file
                ? Entry.of(file, 0)
                : null;
    }

    /** Whether an id is that of a directory which is not known to be gone. */
    boolean hasDirectory(long id) throws IOException {
        Directory directory = metadata.findDirectory(id);
        return directory != null && !directory.isGone();
    }

    /** The directories from below the root down to the one with this id; none if the id is not a directory's. */
    Deque<Directory> pathTo(long id) {
        Deque<Directory> path = new ArrayDeque<>();
        try {
            for (Directory next = metadata.findDirectory(id); next != null && next.parent != null; next = next.parent) {
                path.push(next);
            }
        } catch (IOException e) {
            // The index has been closed, so the mount is ending.
        }
        return path;
    }

    /** Whether a file is large and had not settled when it was seen, and would have settled by now. */
    boolean isTimeToCheckAgain(long id) throws IOException {
        FileRecord file = layers.index().file(id);
        return file != null
                && !file.settled()
                && FileNode.of(file).isLarge()
                && clock.epochMillis() >= file.attributes().settlesAtEpochMillis();
    }

    boolean hasStableInodes() throws IOException {
        return isPackAlone() || layers.source().hasStableInodes();
    }

    /** When a file was made; 0 if the source does not say. */
    long birthNanos(long id) throws IOException {
        if (isPackAlone()) {
            return 0;
        }
        try (SourceFile file = layers.source().locate(reads.pathOf(metadata.node(id)))) {
            return file.birthNanos();
        } catch (ErrnoException e) {
            throw e.isAbsent() ? new ErrnoException(Errno.ESTALE) : e;
        }
    }

    boolean isPackAlone() {
        return layers.source().isGone();
    }
}
