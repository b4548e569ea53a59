package io.balefs.vfs.read;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.Blob;
import io.balefs.source.SourcePath;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.SharedName;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/**
 * Finds the blob that another node names, in this mount's own view of the source. Only the parts that a manifest in use lists,
 * and the large files that a lookup finds, can be reached. So another node gets nothing that this mount would not serve. Any
 * thread that may wait may call.
 */
public final class SharedBlobFinder {
    /** A blob names one version, so a remembered blob cannot give other bytes. It only keeps an old pack from being freed. */
    private static final Duration REMEMBER = Duration.ofSeconds(30);

    private static final int REMEMBERED_BLOBS = 16_384;

    private final MetadataCache metadata;
    private final PackGenerations packs;
    private final FreshnessPolicy freshnessPolicy;
    private final UnpackedFiles unpacked;
    private final Cache<SharedName, Blob> found = Caffeine.newBuilder()
            .maximumSize(REMEMBERED_BLOBS)
            .expireAfterWrite(REMEMBER)
            .executor(Runnable::run)
            .build();

    public SharedBlobFinder(
            MetadataCache metadata, PackGenerations packs, FreshnessPolicy freshnessPolicy, UnpackedFiles unpacked) {
        this.metadata = metadata;
        this.packs = packs;
        this.freshnessPolicy = freshnessPolicy;
        this.unpacked = unpacked;
    }

    /** Returns null if this mount does not have that version, or does not share it. */
    public @Nullable Blob find(SharedName name) throws IOException {
        Blob blob = found.getIfPresent(name);
        if (blob == null) {
            Directory directory = directoryAt(requireNonNull(name.path().parent()));
            blob = directory == null
                    ? null
                    : name.isPacked() ? partOfPack(directory, name) : largeFile(directory, name);
            if (blob == null
                    || blob.sharing() == null
                    || !Arrays.equals(blob.sharing().name(), name.encode())) {
                return null;
            }
            found.put(name, blob);
        }
        return blob;
    }

    private @Nullable Directory directoryAt(SourcePath path) throws IOException {
        Directory directory = metadata.root();
        for (Name name : path.names()) {
            Entry entry = freshnessPolicy.lookup(directory, name);
            if (!entry.attributes().isDirectory()) {
                return null;
            }
            directory = metadata.directory(entry.id());
        }
        return directory;
    }

    private @Nullable Blob partOfPack(Directory top, SharedName name) throws IOException {
        if (!top.isRoot() && top.nestedPack() == null) {
            freshnessPolicy.lookForNestedPack(top);
        }
        MountedPack pack = top.isRoot() ? packs.current() : PackLayer.packFor(packs, top);
        return pack == null ? null : pack.opened().files().partNamed(name.path().name());
    }

    private @Nullable Blob largeFile(Directory directory, SharedName name) throws IOException {
        Entry entry = freshnessPolicy.lookup(directory, name.path().name());
        return entry.attributes().isRegular() && metadata.node(entry.id()) instanceof FileNode file
                ? unpacked.blob(file, new Location(directory, name.path().name()))
                : null;
    }
}
