package io.balefs.vfs.packs;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.NestedPackRecord;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackOwners;
import io.balefs.pack.PackReader;
import io.balefs.source.OpenFileCache;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceFile;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * Reads the manifests of nested packs and opens those packs. The open shards of all of them share bounded caches of
 * descriptors. Any thread may call.
 */
public final class NestedPackOpener implements AutoCloseable {
    private static final long SMALL_PACK_BYTES = 64 << 20;

    private final NestedPlaces places;
    private final DataCache dataCache;
    private final MemoryBudget.Share memory;
    private final OpenFileCache smallPackFiles = new OpenFileCache(Tuning.CURRENT.openSmallPackFiles());
    private final OpenFileCache largePackFiles = new OpenFileCache(Tuning.CURRENT.openLargePackFiles());

    /** The path of a pack's directory, with the attributes of the manifest in it. */
    public record Published(String path, Attributes manifest) {}

    public NestedPackOpener(NestedPlaces places, DataCache dataCache, MemoryBudget.Share memory) {
        this.places = places;
        this.dataCache = dataCache;
        this.memory = memory;
    }

    public NestedPlaces places() {
        return places;
    }

    /** Those of the places that have a manifest, with the one that was published last first. */
    public List<Published> published(List<String> paths) throws IOException {
        List<Published> found = new ArrayList<>();
        for (String path : paths) {
            try {
                found.add(new Published(
                        path, places.reach(path).child(Manifest.FILE).stat(true)));
            } catch (ErrnoException e) {
                if (SourceErrors.isFault(e)) {
                    throw e;
                }
            }
        }
        found.sort(Comparator.comparingLong((Published pack) -> pack.manifest.mtimeNanos())
                .reversed());
        return found;
    }

    /** Throws unless the pack has a trusted owner. */
    public Manifest readManifest(Published pack, int sourceOwner) throws IOException {
        NestedPlaces.Reached directory = places.reach(pack.path);
        PackOwners.requireTrusted(directory.stat(false).uid(), sourceOwner);
        try (SourceFile file = directory.base().open(directory.path().child(Manifest.FILE))) {
            PackOwners.requireTrusted(file.version(false).uid(), sourceOwner);
            return Manifest.read(file);
        }
    }

    /** This asks the source nothing if the data cache has the start of the pack's index. */
    @MayRestart
    public PackLocator.OpenedPack open(NestedPackRecord pack, Manifest manifest) throws IOException {
        NestedPlaces.Reached directory = places.reach(pack.path());
        OpenFileCache openFiles = manifest.sizeBytes() <= SMALL_PACK_BYTES ? smallPackFiles : largePackFiles;
        PackReader reader =
                PackReader.below(directory.base(), directory.path(), pack.sourceOwner(), manifest, openFiles);
        // The packs of one mount can have different owners, so none may name its files as another does and share their
        // bytes.
        CacheKey scope = CacheKey.NONE.with(ByteStrings.encode(pack.top()), pack.sourceOwner());
        CachedPackFiles files = new CachedPackFiles(reader, SourcePath.of(pack.top()), scope, dataCache, memory);
        return new PackLocator.OpenedPack(
                files,
                PackIndex.open(manifest, files),
                new Placement(SourcePath.of(pack.top()), SourcePath.ROOT),
                pack.startedAtMillis(),
                pack.publishedAtNanos());
    }

    void closeIdleFiles() {
        smallPackFiles.closeIdle();
        largePackFiles.closeIdle();
    }

    @Override
    public void close() {
        smallPackFiles.close();
        largePackFiles.close();
        places.close();
    }
}
