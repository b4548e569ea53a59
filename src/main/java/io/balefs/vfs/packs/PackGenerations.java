package io.balefs.vfs.packs;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.source.SourceErrors;
import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.freshness.PackMismatches;
import io.balefs.vfs.meta.FileNode;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The pack that a mount uses, and the ones before it. A reader may hold a file of any of them, even across a restart of the
 * daemon, so the index keeps their manifests.
 */
public final class PackGenerations {
    private static final int OPEN_EARLIER = 2;

    private final @Nullable PackLocator place;
    private final MetadataIndex index;
    private final boolean alone;
    private final Warnings warnings;
    private final Cache<Long, MountedPack> earlier = Caffeine.newBuilder()
            .maximumSize(OPEN_EARLIER)
            .executor(Runnable::run)
            .build();
    /** The packs that could not be opened again, which are left alone for a while. */
    private final Cache<Long, Boolean> unavailable = Caffeine.newBuilder()
            .expireAfterWrite(Duration.ofSeconds(10))
            .executor(Runnable::run)
            .build();

    private volatile @Nullable MountedPack previous;
    private volatile @Nullable MountedPack current;

    public PackGenerations(@Nullable PackLocator place, MetadataIndex index, boolean alone, Warnings warnings) {
        this.place = place;
        this.index = index;
        this.alone = alone;
        this.warnings = warnings;
    }

    public @Nullable MountedPack current() {
        return current;
    }

    /** The packs whose names the kernel may hold, the current one last. */
    public List<MountedPack> recent() {
        return Stream.of(previous, current).filter(Objects::nonNull).toList();
    }

    boolean isHiddenByAFault() {
        return place != null && place.isHiddenByAFault();
    }

    /** Whether there is a place for a pack, and the last look found none there. */
    public boolean isMissing() {
        return place != null && current == null && !place.isHiddenByAFault();
    }

    /** Whether an id is a pack's, but not the current pack's. */
    public boolean isOfAnEarlierPack(long id) {
        MountedPack pack = current;
        return pack != null && MountedPack.isPackId(id) && pack.idBase() != MountedPack.baseOf(id);
    }

    /** The pack that has been published since the last look, or null. */
    public PackLocator.@Nullable OpenedPack successor() {
        PackLocator.OpenedPack next = place == null ? null : place.openIfChanged();
        MountedPack now = current;
        return next == null
                        || (now != null
                                && now.generation()
                                        .equals(next.store().manifest().generation()))
                ? null
                : next;
    }

    /** Makes a pack the current one. Its ids come from the stamp. */
    public void use(PackLocator.OpenedPack pack, long stamp) {
        MountedPack before = current;
        if (before != null) {
            retire(before);
        }
        previous = before;
        warnings.withdraw(PackMismatches.WARNING);
        current = new MountedPack(pack, stamp, alone, warnings);
    }

    /** The heap has room for the full caches of only one pack's index. */
    private void retire(MountedPack pack) {
        pack.opened().index().shrinkCaches(MemoryBudget.undivided());
        earlier.put(pack.idBase(), pack);
    }

    /** Call it before any id of the pack is given out. */
    public void remember(PackLocator.OpenedPack pack, long stamp) throws IOException {
        index.putManifest(stamp, pack.store().manifest().toJson());
    }

    /** The file with this id; null if no pack can say any more. */
    public @Nullable FileNode file(long id) throws IOException {
        MountedPack pack = current;
        long base = MountedPack.baseOf(id);
        if (pack == null || pack.idBase() != base) {
            pack = earlier.getIfPresent(base);
            pack = pack != null || unavailable.getIfPresent(base) != null ? pack : reopen(base);
        }
        return pack == null ? null : pack.file(id);
    }

    private @Nullable MountedPack reopen(long base) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        for (Map.Entry<Long, byte[]> stored : index.manifests().entrySet()) {
            if (place != null && MountedPack.baseFor(stored.getKey()) == base) {
                try {
                    MountedPack pack = new MountedPack(
                            place.reopen(Manifest.parse(stored.getValue()), 0), stored.getKey(), alone, warnings);
                    retire(pack);
                    return pack;
                } catch (PackFormatException | ErrnoException e) {
                    if (alone && e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                        throw e;
                    }
                    // The pack's index has been pruned, or the whole pack deleted.
                }
            }
        }
        unavailable.put(base, true);
        return null;
    }

    public void closeIdle() {
        if (place != null) {
            place.closeIdle();
        }
    }
}
