package io.balefs.vfs.packs;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.source.SourceErrors;
import io.balefs.sys.ErrnoException;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The pack that a mount uses, and the packs that it used before. A reader may hold a file of any of them, even across a
 * restart of the daemon, so the metadata index keeps their manifests and an earlier pack is opened again on demand.
 *
 * <p>Any thread may read. Only one thread at a time may call {@link #findNextPack} and {@link #use}.
 */
public final class PackGenerations {
    /** The kind of the warning that the pack in use no longer matches its source. A new pack withdraws the warning. */
    public static final String STALE_WARNING = "pack_stale";

    private static final int MAX_OPEN_EARLIER_PACKS = 2;
    private static final Duration REOPEN_RETRY_INTERVAL = Duration.ofSeconds(10);

    /** No refresh is compared with an earlier pack, so the time at which its packer started is not needed. */
    private static final long START_TIME_UNKNOWN = 0;

    private final @Nullable PackLocator locator;
    private final MetadataIndex index;
    private final MemoryBudget.Share memory;
    private final Warnings warnings;

    /** The earlier packs that are open, by the prefix of their ids. */
    private final Cache<Long, MountedPack> earlier = Caffeine.newBuilder()
            .maximumSize(MAX_OPEN_EARLIER_PACKS)
            .executor(Runnable::run)
            .build();

    /** The id prefixes of the packs that could not be opened again, which are left alone for a while. */
    private final Cache<Long, Boolean> unavailable = Caffeine.newBuilder()
            .expireAfterWrite(REOPEN_RETRY_INTERVAL)
            .executor(Runnable::run)
            .build();

    private final PacksUsed.Counter used = new PacksUsed.Counter();

    private volatile @Nullable MountedPack previous;
    private volatile @Nullable MountedPack current;

    /** {@code locator} is null for a mount that uses no packs. */
    public PackGenerations(
            @Nullable PackLocator locator, MetadataIndex index, MemoryBudget.Share memory, Warnings warnings) {
        this.locator = locator;
        this.index = index;
        this.memory = memory;
        this.warnings = warnings;
    }

    public @Nullable MountedPack current() {
        return current;
    }

    /** The packs whose names the kernel may hold, with the current one last. */
    public List<MountedPack> recent() {
        return Stream.of(previous, current).filter(Objects::nonNull).toList();
    }

    /** See {@link PackLocator#isHiddenByAFault}. */
    boolean isHiddenByAFault() {
        return locator != null && locator.isHiddenByAFault();
    }

    /** Whether the mount looks for a pack, and has found that there is none. */
    public boolean isMissing() {
        return locator != null && current == null && !locator.isHiddenByAFault();
    }

    /** Whether the mount can answer nothing until a pack has been found. */
    public boolean lacksRequiredPack() {
        return current == null && locator != null && locator.role().isAuthoritative();
    }

    /** Whether a cache id is a pack's, but not the current pack's. */
    public boolean isOfAnEarlierPack(long cacheId) {
        MountedPack pack = current;
        return pack != null && CacheIds.isPackId(cacheId) && pack.idPrefix() != CacheIds.packPrefixOf(cacheId);
    }

    /** The pack that has been published since the last call, or null. */
    @MayRestart
    public PackLocator.@Nullable OpenedPack findNextPack() {
        PackLocator.OpenedPack next = locator == null ? null : locator.openIfChanged();
        MountedPack inUse = current;
        boolean same =
                next != null && inUse != null && inUse.opened().generation().equals(next.generation());
        return same ? null : next;
    }

    /** Stores a pack's manifest, so that its ids resolve later. Call this before any id of the pack is given out. */
    public void remember(PackLocator.OpenedPack pack, long sequence) throws IOException {
        index.putManifest(sequence, pack.files().manifest().toJson());
    }

    /** Makes a pack the current one. Its cache ids are made from {@code sequence}. */
    public void use(PackLocator.OpenedPack pack, long sequence) {
        MountedPack before = current;
        if (before != null) {
            keepAsEarlier(before);
        }
        previous = before;
        used.add(pack.files().location());
        warnings.withdraw(STALE_WARNING);
        pack.index().limitCaches(memory);
        current = new MountedPack(pack, sequence, requireNonNull(locator).role(), memory, warnings);
    }

    /** The heap has room for the full caches of only one pack's index. */
    private void keepAsEarlier(MountedPack pack) {
        pack.opened().index().shrinkCaches(memory);
        earlier.put(pack.idPrefix(), pack);
    }

    /** The pack that a pack id belongs to, or null if that pack is gone. */
    @MayRestart
    public @Nullable MountedPack packOf(long packId) throws IOException {
        MountedPack pack = current;
        long prefix = CacheIds.packPrefixOf(packId);
        if (pack != null && pack.idPrefix() == prefix) {
            return pack;
        }
        pack = earlier.getIfPresent(prefix);
        return pack != null || unavailable.getIfPresent(prefix) != null ? pack : reopen(prefix);
    }

    private @Nullable MountedPack reopen(long idPrefix) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        for (Map.Entry<Long, byte[]> stored : index.manifests().entrySet()) {
            if (locator != null && CacheIds.packPrefixFor(stored.getKey()) == idPrefix) {
                try {
                    PackLocator.OpenedPack opened =
                            locator.reopen(Manifest.parse(stored.getValue()), START_TIME_UNKNOWN);
                    MountedPack pack = new MountedPack(opened, stored.getKey(), locator.role(), memory, warnings);
                    keepAsEarlier(pack);
                    return pack;
                } catch (PackFormatException | ErrnoException e) {
                    // Unless this is a fault, the pack's index has been pruned or the whole pack deleted.
                    if (e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                        locator.role().requireFallback(e);
                    }
                }
            }
        }
        unavailable.put(idPrefix, true);
        return null;
    }

    public PacksUsed used() {
        return used.get();
    }

    public void closeIdleFiles() {
        if (locator != null) {
            locator.closeIdleFiles();
        }
    }
}
