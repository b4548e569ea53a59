package io.balefs.vfs.freshness;

import io.balefs.pack.PackIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.KernelCache;
import io.balefs.vfs.Layers;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Makes a mount forget what it believes about a file or a tree, and with it the kernel and later mounts. */
public final class Refresher {
    private static final int BATCH = 1024;

    private final Layers layers;
    private final MetadataCache metadata;
    private final Revalidator revalidator;
    private final FreshnessPolicy freshnessPolicy;
    private final Invalidations invalidations;
    private final Clock clock;

    public Refresher(
            Layers layers,
            Revalidator revalidator,
            FreshnessPolicy freshnessPolicy,
            Invalidations invalidations,
            Clock clock) {
        this.layers = layers;
        this.metadata = layers.metadata();
        this.revalidator = revalidator;
        this.freshnessPolicy = freshnessPolicy;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    /** Returns whether the path exists. When it returns, no answer from before the call can be given. */
    public boolean refresh(SourcePath path) throws IOException {
        revalidator.beginRefresh();
        Node node = revalidator.check(metadata.root());
        for (Name name : path.names()) {
            if (!(node instanceof Directory directory)) {
                node = Node.Absent.ABSENT;
                break;
            }
            // The name may be new, or gone, so the directory's listing is checked too.
            revalidator.check(directory);
            layers.makeRoomInLog();
            layers.changes().putChangedDirectory(directory.subject);
            Node before = metadata.lastKnownDirectory(directory, name);
            node = revalidator.check(directory, name, true);
            // Dropping a directory's name would take the working directory from the processes inside it.
            if (!(node instanceof Directory) || !node.equals(before)) {
                invalidations.kernel().dropName(directory.id, name);
            }
        }
        layers.makeRoomInLog();
        if (node instanceof Directory directory) {
            metadata.refresh(directory);
            dropFromKernel(directory);
        } else if (node instanceof FileNode file) {
            layers.changes().putCurrentVersion(file.attributes());
        }
        Threads.sleep(TimeUnit.NANOSECONDS.toMillis(freshnessPolicy.missesExpireAtNanos() - clock.nanos()) + 1);
        return node != Node.Absent.ABSENT;
    }

    /**
     * Makes the kernel ask again about everything in a tree. Directories keep their names, and lose their attributes and
     * listings: the kernel asks for those before it goes in.
     */
    public void dropFromKernel(Directory top) throws IOException {
        KernelCache kernel = invalidations.kernel();
        if (kernel.dropTree(top.id)) {
            return;
        }
        Deque<Long> pending = new ArrayDeque<>(List.of(top.id));
        while (!pending.isEmpty()) {
            Directory directory = metadata.findDirectory(pending.pop());
            if (directory == null || !kernel.dropNode(directory.id, true)) {
                continue;
            }
            layers.index().forEachDentry(directory.id, (name, dentry) -> {
                if (dentry.directory()) {
                    pending.push(dentry.id());
                } else {
                    kernel.dropName(directory.id, name);
                }
            });
            for (MountedPack pack : layers.packs().recent()) {
                dropPackedNames(directory, pack, kernel);
            }
        }
    }

    private static void dropPackedNames(Directory directory, MountedPack pack, KernelCache kernel) {
        List<PackIndex.Found> packed;
        for (long cookie = 0; (packed = pack.after(directory, cookie, BATCH)) != null && !packed.isEmpty(); ) {
            for (PackIndex.Found found : packed) {
                if (pack.file(found) != null) {
                    kernel.dropName(directory.id, found.entry().name());
                }
                cookie = found.entry().hash();
            }
        }
    }
}
