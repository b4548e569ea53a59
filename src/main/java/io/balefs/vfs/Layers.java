package io.balefs.vfs;

import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.Index;
import io.balefs.source.Source;
import io.balefs.stage.Stage;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Warnings;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** The places where a mount finds its answers, from the source up. */
record Layers(
        Source source, EarlyOpens earlyOpens, Packs packs, ChangeLog changes, Index index, Stage stage, Tree tree) {
    /** Asks the source nothing, and takes no pack into use. */
    static Layers assemble(Vfs.Parts parts, Settings settings, Invalidations invalidations, Warnings warnings)
            throws IOException {
        Index index = parts.index();
        DirectoryRecord root = index.directory(Vfs.ROOT);
        if (root == null) {
            root = DirectoryRecord.first(0, Fd.SELF, Attributes.NONE, false, index.next());
            index.put(Vfs.ROOT, root);
        }
        Packs packs = new Packs(parts.place(), index, parts.source().isGone(), warnings);
        Tree tree = new Tree(index, packs, parts.changes(), parts.sourceKey(), settings.live(), invalidations, root);
        return new Layers(parts.source(), new EarlyOpens(), packs, parts.changes(), index, parts.stage(), tree);
    }

    /** Takes a newly published pack into use, if there is one. Returns whether the index had not met that pack yet. */
    boolean swapPack() throws IOException {
        synchronized (packs) {
            PackPlace.Pack next = packs.successor();
            return next != null && use(next);
        }
    }

    /** Serves from this pack, or from none. Returns whether the index last went with another. */
    boolean use(PackPlace.@Nullable Pack pack) throws IOException {
        String generation = pack == null ? "" : pack.store().manifest().generation();
        long known = index.packStamp(generation);
        long stamp = known != 0 ? known : index.next();
        if (pack != null) {
            if (known == 0) {
                packs.remember(pack, stamp);
            }
            packs.use(pack, stamp);
        }
        if (known == 0) {
            // What was learned under another pack may be older than this one, and may refer to the other's entries.
            Directory root = tree.root();
            synchronized (root) {
                tree.update(root, root.record.withDistrust(Math.max(stamp, root.record.distrusted()), true));
            }
            index.setPackStamp(generation, stamp);
        }
        tree.applyLoggedRefreshes();
        return known == 0;
    }

    /** Makes room for one more record in the log of changes. */
    void makeRoomInLog() throws IOException {
        if (changes.isFull()) {
            tree.distrust(tree.root(), true);
            changes.startOver();
        }
    }
}
