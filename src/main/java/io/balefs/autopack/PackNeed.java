package io.balefs.autopack;

import static java.util.Objects.requireNonNull;

import io.balefs.autopack.MountToPack.PackInUse;
import io.balefs.pack.PackDrift;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.source.PosixSource;
import io.balefs.source.Source;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import java.io.IOException;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * Decides whether the pack that a mount uses is stale enough to be updated. An update asks the source about every file, so a
 * few changes are no reason for one. The pack is stale if any of these holds:
 *
 * <ul>
 *   <li>The mount has noticed that many of the files in use differ from the pack, which costs nothing.
 *   <li>Much of a sample differs when the mount starts. About two nodes of a job take that sample.
 *   <li>Readers open many files on the source, and anything in a sample has changed. That finds new directories.
 * </ul>
 *
 * One object judges one generation of the pack, and one thread uses it.
 */
final class PackNeed {
    static final String REMEDY_FOR_PACKS_BELOW = "give --auto-pack the directory of each dataset that has none";

    private static final int SAMPLING_NODES = 2;
    private static final int TOP_DIRECTORIES = 16;
    private static final long MANY_OPENS = 256;
    private static final int OPENS_GROWTH = 4;

    private final MountToPack mount;
    private final PackInUse pack;
    private final boolean takesSamples;
    private final long opensAtStart;
    private boolean firstSampleIsDue;
    private long opensForNextSample = MANY_OPENS;
    private boolean stale;

    /** {@code isNew} says that the pack has just been published, so that there is no point in a first sample. */
    PackNeed(MountToPack mount, PackInUse pack, boolean isNew) {
        this.mount = mount;
        this.pack = pack;
        takesSamples = ThreadLocalRandom.current().nextInt(mount.nodes()) < SAMPLING_NODES;
        firstSampleIsDue = !isNew;
        opensAtStart = opens();
    }

    private long opens() {
        return mount.source().metrics().calls(Call.OPEN);
    }

    boolean isStale() throws IOException {
        try {
            stale = stale || mount.hasNoticedStalePack() || (takesSamples && samplesShowChanges());
        } catch (PackFormatException e) {
            stale = true; // the packer rebuilds a damaged index
        }
        return stale;
    }

    private boolean samplesShowChanges() throws IOException {
        if (firstSampleIsDue) {
            firstSampleIsDue = false;
            return sample().isStale();
        }
        if (opens() - opensAtStart < opensForNextSample) {
            return false;
        }
        opensForNextSample = OPENS_GROWTH * (opens() - opensAtStart);
        PackDrift drift = sample();
        return drift.changedFiles() > 0 || drift.changedDirectories() > 0 || hasChangedNearTheTop();
    }

    private PackDrift sample() throws IOException {
        try (PosixSource directory =
                PosixSource.open(pack.path(), mount.source().metrics())) {
            return PackDrift.sample(mount.source(), directory, pack.manifest());
        }
    }

    /** A new class or split changes only a directory that may hold no file. Directories are numbered from the top down. */
    private boolean hasChangedNearTheTop() throws IOException {
        for (int number = PackEntry.ROOT_DIRECTORY; number < PackEntry.ROOT_DIRECTORY + TOP_DIRECTORIES; number++) {
            PackEntry packed = findDirectory(number);
            if (packed != null
                    && hasChanged(requireNonNull(pack.index().pathOf(packed).parent()), packed)) {
                return true;
            }
        }
        return false;
    }

    private @Nullable PackEntry findDirectory(int number) throws IOException {
        try {
            return pack.index().self(number);
        } catch (PackFormatException e) {
            return null; // the pack has fewer directories, or has left this one out
        }
    }

    private boolean hasChanged(SourcePath directory, PackEntry packed) throws IOException {
        Source.Description now = mount.source().describe(directory, true);
        return now == null || !now.attributes().sameVersion(packed.attributes());
    }
}
