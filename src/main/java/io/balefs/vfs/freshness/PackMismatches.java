package io.balefs.vfs.freshness;

import io.balefs.util.Warnings;
import io.balefs.vfs.Layers;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;

/** Warns when so many of the files in use differ from the pack that packing again would help. */
public final class PackMismatches {
    public static final String WARNING = "pack_stale";

    /** The warning is given when this many files differ before {@link #MATCHES_TO_FORGIVE} are served from the pack. */
    private static final int MISMATCHES_TO_WARN = 32;

    private static final int MATCHES_TO_FORGIVE = 10 * MISMATCHES_TO_WARN;

    private final Layers layers;
    private final LookupCounters counters;
    private final Warnings warnings;

    // Guarded by this.
    private int mismatches;
    private long packLookupsAtStart;

    PackMismatches(Layers layers, LookupCounters counters, Warnings warnings) {
        this.layers = layers;
        this.counters = counters;
        this.warnings = warnings;
    }

    /** Takes note of what the source has said of a name. */
    void compare(Location location, Node answer) {
        MountedPack pack = layers.packs().current();
        if (pack != null
                && pack.node(location.directory(), location.name()) instanceof FileNode packed
                && !(answer instanceof FileNode file && file.id() == packed.id() && pack.matches(location.directory()))
                && isOneTooMany()) {
            warnings.warn(
                    WARNING,
                    "the pack no longer matches many of the files in use or their directories, such as "
                            + location.path() + ", so the source is asked about each; run balefs pack "
                            + layers.source().location());
        }
    }

    private synchronized boolean isOneTooMany() {
        long packLookups = counters.packLookups.sum();
        if (mismatches == MISMATCHES_TO_WARN || packLookups - packLookupsAtStart > MATCHES_TO_FORGIVE) {
            mismatches = 0;
            packLookupsAtStart = packLookups;
        }
        return ++mismatches == MISMATCHES_TO_WARN;
    }
}
