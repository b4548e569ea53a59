package io.balefs.vfs;

import io.balefs.cache.DataCache;
import io.balefs.index.ChangeLog;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.MetadataIndex;
import io.balefs.source.PosixSource;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.util.Warnings;
import io.balefs.vfs.freshness.EarlyOpens;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** The places where a mount finds its answers, from the source up. */
public record Layers(
        PosixSource source,
        EarlyOpens earlyOpens,
        PackGenerations packs,
        ChangeLog changes,
        MetadataIndex index,
        DataCache dataCache,
        MetadataCache metadata) {
    /** Asks the source nothing, and takes no pack into use. */
    static Layers assemble(Vfs.Parts parts, VfsSettings settings, Invalidations invalidations, Warnings warnings)
            throws IOException {
        MetadataIndex index = parts.index();
        DirectoryRecord root = index.directory(Vfs.ROOT);
        if (root == null) {
            root = DirectoryRecord.first(0, Fd.SELF, Attributes.NONE, false, index.nextSequence());
            index.put(Vfs.ROOT, root);
        }
        PackGenerations packs =
                new PackGenerations(parts.place(), index, parts.source().isGone(), warnings);
        MetadataCache metadata = new MetadataCache(
                index, packs, parts.changes(), parts.sourceKey(), settings.live(), invalidations, root);
        return new Layers(parts.source(), new EarlyOpens(), packs, parts.changes(), index, parts.dataCache(), metadata);
    }

    /** Takes a newly published pack into use, if there is one. Returns whether the index had not met that pack yet. */
    boolean swapPack() throws IOException {
        synchronized (packs) {
            PackLocator.OpenedPack next = packs.successor();
            return next != null && use(next);
        }
    }

    /** Serves from this pack, or from none. Returns whether the index last went with another. */
    boolean use(PackLocator.@Nullable OpenedPack pack) throws IOException {
        String generation = pack == null ? "" : pack.store().manifest().generation();
        long known = index.packSequence(generation);
        long stamp = known != 0 ? known : index.nextSequence();
        if (pack != null) {
            if (known == 0) {
                packs.remember(pack, stamp);
            }
            packs.use(pack, stamp);
        }
        if (known == 0) {
            // What was learned under another pack may be older than this one, and may refer to the other's entries.
            Directory root = metadata.root();
            synchronized (root) {
                metadata.update(
                        root, root.record.withInvalidation(Math.max(stamp, root.record.invalidatedSequence()), true));
            }
            index.setPackSequence(generation, stamp);
        }
        metadata.applyLoggedRefreshes();
        return known == 0;
    }

    /** Makes room for one more record in the log of changes. */
    public void makeRoomInLog() throws IOException {
        if (changes.isFull()) {
            metadata.invalidate(metadata.root(), true);
            changes.startOver();
        }
    }
}
