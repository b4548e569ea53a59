package io.balefs.vfs.fill;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.NativeBuffer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackListing;
import io.balefs.vfs.packs.Placement;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Judges whether the kernel's cache has room for a pack. Filling more than fits would push out what was filled before, so
 * a pack has to fit together with the other packs that the job is reading. Of an ancestor's pack, only the subtree that
 * the mount shows has to fit. Any thread may call.
 */
final class FillSizes {
    /** About what the kernel needs for a file's name, its inode and the unused rest of its last page. */
    private static final int KERNEL_BYTES_PER_FILE = 1280 + NativeBuffer.SYSTEM_PAGE_BYTES / 2;

    private static final int ENTRIES_PER_BATCH = 1024;

    /** A pack counts as being read for this long after it was last filled from. */
    private static final Duration IN_USE = Duration.ofMinutes(10);

    /** The bytes of the packs that have been filled from, by the directory of the mount that each serves. */
    private final Cache<SourcePath, Long> filled = Caffeine.newBuilder()
            .expireAfterWrite(IN_USE)
            .executor(Runnable::run)
            .build();

    /** A mount has only one ancestor's pack at a time. */
    private volatile @Nullable Subtree subtree;

    /** The size of a subtree, or only as much of it as was needed to show that it did not fit. */
    private record Subtree(long packSequence, long bytes, boolean complete) {}

    boolean fits(MountedPack pack, LongPredicate hasRoomFor) throws IOException {
        Placement placement = pack.opened().placement();
        long others = filled.asMap().entrySet().stream()
                .filter(other -> !other.getKey().equals(placement.top()))
                .mapToLong(Map.Entry::getValue)
                .sum();
        LongPredicate fits = bytes -> hasRoomFor.test(others + bytes);
        long bytes = pack.opened().files().manifest().sizeBytes()
                + (long) pack.opened().index().entries() * KERNEL_BYTES_PER_FILE;
        if (!fits.test(bytes) && !placement.inner().isRoot()) {
            bytes = subtreeBytes(pack, fits);
        }
        if (!fits.test(bytes)) {
            return false;
        }
        filled.put(placement.top(), bytes);
        return true;
    }

    private long subtreeBytes(MountedPack pack, LongPredicate fits) throws IOException {
        Subtree known = subtree;
        if (known == null || known.packSequence != pack.sequence() || (!known.complete && fits.test(known.bytes))) {
            known = measure(pack, fits);
            subtree = known;
        }
        return known.bytes;
    }

    /** Reads only the subtree's part of the index, and stops as soon as the subtree is known not to fit. */
    private static Subtree measure(MountedPack pack, LongPredicate fits) throws IOException {
        PackListing top = pack.topListing();
        Deque<Integer> directories = new ArrayDeque<>(top.exists() ? List.of(top.number()) : List.of());
        PackIndex index = pack.opened().index();
        long bytes = 0;
        while (!directories.isEmpty()) {
            int directory = directories.remove();
            List<PackIndex.Found> batch = index.after(directory, 0, ENTRIES_PER_BATCH);
            while (!batch.isEmpty()) {
                for (PackIndex.Found found : batch) {
                    PackEntry entry = found.entry();
                    bytes += KERNEL_BYTES_PER_FILE
                            + (entry.isPacked() ? entry.attributes().size() : 0);
                    if (entry.kind() == PackEntry.Kind.SUBDIRECTORY && entry.subdirectory() >= 0) {
                        directories.add(entry.subdirectory());
                    }
                }
                if (!fits.test(bytes)) {
                    return new Subtree(pack.sequence(), bytes, false);
                }
                batch = index.after(
                        directory, batch.get(batch.size() - 1).entry().hash(), ENTRIES_PER_BATCH);
            }
        }
        return new Subtree(pack.sequence(), bytes, true);
    }
}
