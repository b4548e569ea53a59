package io.balefs.vfs;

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
import org.jspecify.annotations.Nullable;

/** The places where a mount finds its answers, from the source up. */
record Layers(Source source, @Nullable MountedPack pack, Index index, Stage stage, Tree tree) {

    static Layers assemble(
            Vfs.Parts parts, Settings settings, Invalidations invalidations, Clock clock, Warnings warnings)
            throws IOException {
        Index index = parts.index();
        Vfs.Pack opened = parts.pack();
        String generation = opened == null ? "" : opened.store().manifest().generation();
        long packStamp = index.packStamp(generation);
        DirectoryRecord root = index.directory(Vfs.ROOT);
        if (packStamp == 0 || root == null) {
            // What was learned under another pack may be older than this one, and may refer to the other's entries.
            packStamp = index.next();
            long now = clock.epochMillis();
            Attributes attributes = parts.source().stat(SourcePath.ROOT, true);
            root = (root != null ? root : DirectoryRecord.first(0, Fd.SELF, attributes, true, packStamp))
                    .withVersion(attributes, now >= attributes.settlesAtEpochMillis(), packStamp)
                    .withDistrust(packStamp, true);
            index.put(Vfs.ROOT, root);
            index.setPackStamp(generation, packStamp);
        }
        MountedPack pack = opened == null ? null : new MountedPack(opened.store(), opened.index(), packStamp, warnings);
        Tree tree = new Tree(index, pack, parts.sourceKey(), settings.live(), invalidations, root);
        return new Layers(parts.source(), pack, index, parts.stage(), tree);
    }
}
