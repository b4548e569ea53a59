package io.balefs.vfs.freshness;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;

/** Warns when so many of the files in use differ from the pack that packing again would help. Any thread may call. */
public final class PackMismatches {
    /**
     * The warning is given when this many files differ before {@link #MATCHES_TO_START_OVER} are served from the pack.
     */
    private static final int MISMATCHES_TO_WARN = 32;

    private static final int MATCHES_TO_START_OVER = 10 * MISMATCHES_TO_WARN;

    private final PackGenerations packs;
    private final String sourceLocation;
    private final LookupCounters counters;
    private final Warnings warnings;

    @GuardedBy("this")
    private int mismatches;

    @GuardedBy("this")
    private long packLookupsAtStart;

    public PackMismatches(PackGenerations packs, String sourceLocation, LookupCounters counters, Warnings warnings) {
        this.packs = packs;
        this.sourceLocation = sourceLocation;
        this.counters = counters;
        this.warnings = warnings;
    }

    /** Compares the source's answer about a name with what the pack has for that name. */
    @MayRestart
    void compare(Location location, Node answer) {
        MountedPack pack = PackLayer.packFor(packs, location.directory());
        if (pack != null
                && PackLayer.find(pack, location.directory(), location.name()) instanceof FileNode packed
                && !(answer.cacheId() == packed.cacheId() && PackLayer.matches(pack, location.directory()))
                && countMismatch()) {
            warnings.warn(
                    PackGenerations.STALE_WARNING,
                    "the pack no longer matches many of the files in use or their directories, such as "
                            + location.path() + ", so the source is asked about each; run balefs pack "
                            + pack.opened().placement().packedDirectory(sourceLocation));
        }
    }

    /** Returns whether this mismatch is the one that calls for the warning. */
    private synchronized boolean countMismatch() {
        long packLookups = counters.fromPack();
        if (mismatches == MISMATCHES_TO_WARN || packLookups - packLookupsAtStart > MATCHES_TO_START_OVER) {
            mismatches = 0;
            packLookupsAtStart = packLookups;
        }
        return ++mismatches == MISMATCHES_TO_WARN;
    }
}
