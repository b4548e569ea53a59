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
 * The pack that covers a mount's root, and the packs that it used before. A reader may hold a file of any of them, even across a
 * restart of the daemon, so the metadata index keeps their manifests and an earlier pack is opened again on demand.
 * The packs of directories below the root are left to {@link NestedPacks}.
 *
 * <p>Any thread may read. Only one thread at a time may call {@link #findNextPack} and {@link #use}.
 */
public final class PackGenerations {
    /** The kind of the warning that the pack in use no longer matches its source. A new pack withdraws the warning. */
    public static final String STALE_WARNING = "pack_stale";

    private static final int MAX_OPEN_EARLIER_PACKS = 2;
    private static final Duration REOPEN_RETRY_INTERVAL = Duration.ofSeconds(10);

    private final @Nullable PackLocator locator;
    private final @Nullable NestedPacks nested;
    private final FileFindings findings;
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

    /** {@code locator} is null for a mount that uses no packs, and {@code opener} for one that uses no nested packs. */
    public PackGenerations(
            @Nullable PackLocator locator,
            @Nullable NestedPackOpener opener,
            MetadataIndex index,
            MemoryBudget.Share memory,
            Warnings warnings)
            throws IOException {
        this.locator = locator;
        findings = FileFindings.within(memory);
        nested = locator == null || opener == null
                ? null
                : new NestedPacks(opener, index, locator.role(), findings, memory, warnings);
        this.index = index;
        this.memory = memory;
        this.warnings = warnings;
    }

    public @Nullable MountedPack current() {
        return current;
    }

    /** Null for a mount that uses no nested packs. */
    public @Nullable NestedPacks nested() {
        return nested;
    }

    /** Whether any directory below the root may have a pack of its own in use. */
    public boolean hasNested() {
        return nested != null && nested.hasAny();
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

    /** Whether a cache id is a pack's, but that pack may have been replaced. */
    public boolean isOfAnEarlierPack(long cacheId) {
        MountedPack pack = current;
        long prefix = CacheIds.packPrefixOf(cacheId);
        if (!CacheIds.isPackId(cacheId) || (pack != null && pack.idPrefix() == prefix)) {
            return false;
        }
        return (nested != null && nested.hasAny()) ? !nested.isOpenAndInUse(prefix) : pack != null;
    }

    /** Makes the next {@link #findNextPack} look for the packs of the source's ancestors too. */
    public void lookEverywhereNext() {
        if (locator != null) {
            locator.role().lookEverywhereNext();
        }
    }

    /** A new sequence number for a pack of the root, from which ids can be made that no nested pack has. */
    public long newSequence() throws IOException {
        long sequence = index.nextSequence();
        while (index.nestedPacks().find(CacheIds.packPrefixFor(sequence)) != null) {
            sequence = index.nextSequence();
        }
        return sequence;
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
        if (nested != null) {
            nested.noteRootHasPack();
        }
        current = mount(pack, sequence);
    }

    private MountedPack mount(PackLocator.OpenedPack pack, long sequence) {
        return new MountedPack(
                pack,
                sequence,
                CacheIds.packPrefixFor(sequence),
                requireNonNull(locator).role(),
                findings,
                warnings);
    }

    /** The heap has room for the full caches of only one pack's index. */
    private void keepAsEarlier(MountedPack pack) {
        pack.markReplaced();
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
        if (pack == null && nested != null && nested.hasAny()) {
            pack = nested.find(prefix);
        }
        return pack != null || unavailable.getIfPresent(prefix) != null ? pack : reopen(prefix);
    }

    private @Nullable MountedPack reopen(long idPrefix) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        for (Map.Entry<Long, byte[]> stored : index.manifests().entrySet()) {
            if (locator != null && CacheIds.packPrefixFor(stored.getKey()) == idPrefix) {
                try {
                    MountedPack pack = mount(locator.reopen(Manifest.parse(stored.getValue())), stored.getKey());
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

    /** Counts a nested pack as used. */
    public void noteUsed(String path) {
        used.add(path);
    }

    public PacksUsed used() {
        return used.get();
    }

    public void closeIdleFiles() {
        if (locator != null) {
            locator.closeIdleFiles();
        }
        if (nested != null) {
            nested.closeIdle();
        }
    }
}
