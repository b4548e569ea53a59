package io.balefs.pack.importer;

import io.balefs.source.Globs;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * What the user asked of the importer.
 *
 * @param indexOnly whether plain tars are indexed where they lie instead of being copied into shards
 * @param separate whether each archive gets a directory of its own, as {@code ArchiveDirectories} describes
 * @param nested whether each archive inside an archive becomes a folder, as {@code InnerArchives} describes
 * @param allowanceBytes how much the archives may expand to, beyond 2,000 times their size
 * @param full whether the pack of a source directory may be replaced
 * @param grace how long a file must have been unreferenced to be pruned afterwards; null for no pruning
 */
public record ImportOptions(
        boolean indexOnly,
        boolean separate,
        boolean nested,
        long shardBytes,
        Globs excluded,
        long allowanceBytes,
        boolean full,
        boolean dryRun,
        @Nullable Duration grace) {}
