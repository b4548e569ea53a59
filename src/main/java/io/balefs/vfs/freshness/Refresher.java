package io.balefs.vfs.freshness;

import io.balefs.index.ChangeLog;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.KernelTreeInvalidator;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.concurrent.TimeUnit;

/**
 * Carries out {@code balefs refresh}: makes a mount forget what it believes about a file or a tree. The kernel forgets
 * too, and so do later mounts, through the {@link ChangeLog}. The calling thread must not be needed to answer requests.
 */
public final class Refresher {
    private final MetadataCache metadata;
    private final ChangeLog changes;
    private final Revalidator revalidator;
    private final FreshnessPolicy freshnessPolicy;
    private final KernelTreeInvalidator kernelTree;
    private final Invalidations invalidations;
    private final Clock clock;

    public Refresher(
            MetadataCache metadata,
            ChangeLog changes,
            Revalidator revalidator,
            FreshnessPolicy freshnessPolicy,
            KernelTreeInvalidator kernelTree,
            Invalidations invalidations,
            Clock clock) {
        this.metadata = metadata;
        this.changes = changes;
        this.revalidator = revalidator;
        this.freshnessPolicy = freshnessPolicy;
        this.kernelTree = kernelTree;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    /** Returns whether the path exists. Once this method has returned, no answer from before the call can be given. */
    public boolean refresh(SourcePath path) throws IOException {
        revalidator.beginRefresh();
        Node node = checkEachName(path);
        metadata.makeRoomInChangeLog();
        if (node instanceof Directory directory) {
            metadata.refresh(directory);
            kernelTree.drop(directory);
        } else if (node instanceof FileNode file) {
            changes.putCurrentVersion(file.attributes());
        }
        // The kernel cannot be told to forget the misses that it holds, so they have to expire.
        Threads.sleep(TimeUnit.NANOSECONDS.toMillis(freshnessPolicy.missesExpireAtNanos() - clock.nanos()) + 1);
        return node != Node.Absent.ABSENT;
    }

    /** Asks the source about each name of a path, from the root down, and returns what the path leads to. */
    private Node checkEachName(SourcePath path) throws IOException {
        Node node = revalidator.checkOnSource(metadata.root());
        for (Name name : path.names()) {
            if (!(node instanceof Directory directory)) {
                return Node.Absent.ABSENT;
            }
            // The name may be new, or gone, so the directory's listing is checked too.
            revalidator.checkOnSource(directory);
            invalidations.dropAttributes(directory.cacheId());
            metadata.makeRoomInChangeLog();
            changes.putChangedDirectory(directory.changeLogKey());
            Node before = metadata.lastKnownDirectory(directory, name);
            node = revalidator.check(directory, name, true);
            // Dropping a directory's name would take the working directory from the processes inside it.
            if (!(node instanceof Directory) || !node.equals(before)) {
                invalidations.kernel().dropName(directory.cacheId(), name);
            }
        }
        return node;
    }
}
