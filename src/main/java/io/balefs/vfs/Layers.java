package io.balefs.vfs;

import static java.util.Objects.requireNonNull;

import io.balefs.index.DirectoryRecord;
import io.balefs.index.Index;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.stage.Stage;
import io.balefs.sys.Attributes;
import io.balefs.sys.Clock;
import io.balefs.sys.Fd;
import io.balefs.sys.Warnings;
import java.io.IOException;

/** The places where a mount finds its answers, from the source up. */
record Layers(Source source, Packs packs, Index index, Stage stage, Tree tree) {
    static Layers assemble(
            Vfs.Parts parts, Settings settings, Invalidations invalidations, Clock clock, Warnings warnings)
            throws IOException {
        Index index = parts.index();
        PackPlace.Pack opened = parts.pack();
        Packs packs = new Packs(parts.place(), index, parts.source().isGone(), warnings);
        String generation = opened == null ? "" : opened.store().manifest().generation();
        long packStamp = index.packStamp(generation);
        DirectoryRecord root = index.directory(Vfs.ROOT);
        if (packStamp == 0 || root == null) {
            // What was learned under another pack may be older than this one, and may refer to the other's entries.
            packStamp = index.next();
            long now = clock.epochMillis();
            Attributes attributes = parts.source().isGone()
                    ? requireNonNull(opened).index().rootAttributes()
                    : parts.source().stat(SourcePath.ROOT, true);
            root = (root != null ? root : DirectoryRecord.first(0, Fd.SELF, attributes, true, packStamp))
                    .withVersion(
                            attributes,
                            now >= attributes.settlesAtEpochMillis()
                                    || parts.source().isGone(),
                            packStamp)
                    .withDistrust(packStamp, true);
            index.put(Vfs.ROOT, root);
            index.setPackStamp(generation, packStamp);
            if (opened != null) {
                packs.remember(opened, packStamp);
            }
        }
        if (opened != null) {
            packs.use(opened, packStamp);
        }
        return new Layers(
                parts.source(),
                packs,
                index,
                parts.stage(),
                new Tree(index, packs, parts.sourceKey(), settings.live(), invalidations, root));
    }

    /** Takes a newly published pack into use, if there is one, as a new mount would. Returns whether there was. */
    boolean swapPack() throws IOException {
        synchronized (packs) {
            PackPlace.Pack next = packs.successor();
            if (next == null) {
                return false;
            }
            long stamp = index.next();
            packs.remember(next, stamp);
            packs.use(next, stamp);
            Directory root = tree.root();
            synchronized (root) {
                tree.update(root, root.record.withDistrust(Math.max(stamp, root.record.distrusted()), true));
            }
            index.setPackStamp(next.store().manifest().generation(), stamp);
            return true;
        }
    }
}
