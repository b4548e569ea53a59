package io.balefs.vfs.packs;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.Checksums;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;

/**
 * What reading has shown about single packed files, by cache id. All of a mount's packs share one of these, so its size
 * does not depend on their number, and closing a pack loses nothing.
 *
 * @param damaged the files whose bytes have failed their checksum, and are read from the source instead
 * @param learnedChecksums the checksums of the pieces of files for which an older pack has none, as worked out when each
 *     file was read whole
 */
record FileFindings(Cache<Long, Boolean> damaged, Cache<Long, Checksums.Whole> learnedChecksums) {
    static FileFindings within(MemoryBudget.Share memory) {
        return new FileFindings(
                cache(memory, Tuning.CURRENT.damagedPackedFiles()), cache(memory, Tuning.CURRENT.learnedChecksums()));
    }

    private static <V> Cache<Long, V> cache(MemoryBudget.Share memory, long size) {
        return memory.limit(
                Caffeine.newBuilder().maximumSize(size).executor(Runnable::run).build());
    }
}
