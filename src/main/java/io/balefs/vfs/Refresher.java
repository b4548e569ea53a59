package io.balefs.vfs;

import io.balefs.index.Index;
import io.balefs.pack.PackIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.Clock;
import io.balefs.sys.Name;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Makes a mount forget what it believes about a file or a tree, and the kernel with it. */
final class Refresher {
    private static final int BATCH = 1024;

    private final Packs packs;
    private final Index index;
    private final Tree tree;
    private final Checker checker;
    private final Lookups lookups;
    private final Invalidations invalidations;
    private final Clock clock;

    Refresher(Layers layers, Checker checker, Lookups lookups, Invalidations invalidations, Clock clock) {
        this.packs = layers.packs();
        this.index = layers.index();
        this.tree = layers.tree();
        this.checker = checker;
        this.lookups = lookups;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    /** Returns whether the path exists. When it returns, no answer from before the call can be given. */
    boolean refresh(SourcePath path) throws IOException {
        Node node = checker.check(tree.root());
        for (Name name : path.names()) {
            if (!(node instanceof Directory directory)) {
                node = Node.Absent.ABSENT;
                break;
            }
            // The name may be new, or gone, so the directory's listing is checked too.
            checker.check(directory);
            Node before = tree.lastKnownDirectory(directory, name);
            node = checker.check(directory, name, true);
            if (!node.equals(before)) {
                invalidations.kernel().dropName(directory.id, name);
            }
        }
        if (node instanceof Directory directory) {
            tree.distrust(directory, true);
            dropFromKernel(directory);
        }
        Threads.sleep(TimeUnit.NANOSECONDS.toMillis(lookups.missesExpireAtNanos() - clock.nanos()) + 1);
        return node != Node.Absent.ABSENT;
    }

    /**
     * Directories keep their names in the kernel, or a process inside one would lose its working directory. Dropping
     * their attributes is enough: the kernel asks for those before it goes in.
     */
    private void dropFromKernel(Directory directory) throws IOException {
        KernelCache kernel = invalidations.kernel();
        if (!kernel.dropNode(directory.id, true)) {
            return;
        }
        index.forEachRow(directory.id, (name, row) -> {
            Directory child = row.directory() ? tree.findDirectory(row.id()) : null;
            if (child != null) {
                dropFromKernel(child);
            } else {
                kernel.dropName(directory.id, name);
            }
        });
        for (MountedPack pack : packs.recent()) {
            dropPackedNames(directory, pack, kernel);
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
