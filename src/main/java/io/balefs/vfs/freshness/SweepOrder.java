package io.balefs.vfs.freshness;

import io.balefs.index.MetadataIndex;
import io.balefs.index.SweepPosition;
import io.balefs.pack.PackIndex;
import io.balefs.sys.Name;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * The fixed order in which the {@code Sweep} goes through a source. It covers the directories that the metadata index has
 * a record of, which are those that this node has used, in the order of their ids. Each directory is followed by its
 * files: all of them if the pack is trusted for the directory, and otherwise those that the index has.
 *
 * <p>This class also counts those directories and files, a few at a time. Only one thread at a time may call, apart from
 * {@link #size}.
 */
final class SweepOrder {
    private static final int BATCH = 64;

    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final PackGenerations packs;

    private long nextDirectoryToCount;
    private long counted;
    private volatile long size;

    SweepOrder(MetadataIndex index, MetadataCache metadata, PackGenerations packs) {
        this.index = index;
        this.metadata = metadata;
        this.packs = packs;
    }

    /** The next few positions after a position. There are none at the end of a rotation. */
    List<SweepPosition> after(SweepPosition position) throws IOException {
        Directory directory = metadata.findDirectory(position.directory());
        List<Name> names =
                directory == null || directory.isInRemovedTree() ? List.of() : namesAfter(directory, position.name());
        if (!names.isEmpty()) {
            return names.stream()
                    .map(name -> new SweepPosition(position.directory(), name))
                    .toList();
        }
        return index.directoryIds(position.directory() + 1, 1).stream()
                .map(id -> new SweepPosition(id, Name.EMPTY))
                .toList();
    }

    private List<Name> namesAfter(Directory directory, Name name) throws IOException {
        MountedPack pack = trustedPack(directory);
        if (pack == null) {
            return index.namesAfter(directory.cacheId(), name, BATCH);
        }
        long cookie = name.equals(Name.EMPTY) ? DirectoryLister.START_COOKIE : name.hash();
        List<PackIndex.Found> packed = PackLayer.entriesAfter(pack, directory, cookie, BATCH);
        return packed == null
                ? List.of()
                : packed.stream().map(found -> found.entry().name()).toList();
    }

    private @Nullable MountedPack trustedPack(Directory directory) {
        MountedPack pack = PackLayer.packFor(packs, directory);
        return pack != null && PackLayer.isTrusted(pack, directory) ? pack : null;
    }

    /** Counts the next few directories and their files. Returns false when that completes a count. */
    boolean countSome() throws IOException {
        List<Long> ids = index.directoryIds(nextDirectoryToCount, BATCH);
        for (long id : ids) {
            Directory directory = metadata.findDirectory(id);
            counted += directory == null || directory.isInRemovedTree() ? 0 : 1 + countFiles(directory);
            nextDirectoryToCount = id + 1;
        }
        if (ids.size() == BATCH) {
            size = Math.max(size, counted);
            return true;
        }
        size = counted;
        counted = 0;
        nextDirectoryToCount = 0;
        return false;
    }

    private long countFiles(Directory directory) throws IOException {
        MountedPack pack = trustedPack(directory);
        if (pack != null) {
            return PackLayer.countFiles(pack, directory);
        }
        LongAdder files = new LongAdder();
        index.forEachDentry(
                directory.cacheId(), (name, dentry) -> files.add(dentry.isMiss() || dentry.directory() ? 0 : 1));
        return files.sum();
    }

    /** How many directories and files a rotation covers. Until the first count is complete, this is too low. */
    long size() {
        return size;
    }
}
