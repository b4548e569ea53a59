package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Looks on the source at the paths that other members of the group have found changed or have written. A path of which
 * neither this mount nor its pack knows anything costs no request. The calling thread must not be needed to answer requests.
 */
public final class HeardChanges {
    private final MetadataCache metadata;
    private final Revalidator revalidator;
    private final FreshnessPolicy freshnessPolicy;
    private final GroupChecks groupChecks;
    private final Invalidations invalidations;

    public HeardChanges(
            MetadataCache metadata,
            Revalidator revalidator,
            FreshnessPolicy freshnessPolicy,
            GroupChecks groupChecks,
            Invalidations invalidations) {
        this.metadata = metadata;
        this.revalidator = revalidator;
        this.freshnessPolicy = freshnessPolicy;
        this.groupChecks = groupChecks;
        this.invalidations = invalidations;
    }

    /** The change must not be a refresh or a new pack. */
    public void recheck(Change change) throws IOException {
        groupChecks.noteHeard(change);
        SourcePath path = change.path();
        if (path.isRoot()) {
            recheck(metadata.root(), change.version());
            return;
        }
        Directory parent = reach(requireNonNull(path.parent()));
        if (parent == null) {
            return;
        }

        if (change.kind() == Change.Kind.NAME_WRITTEN) {
            recheck(parent, Change.NO_VERSION);
        }
        Directory directory = metadata.lastKnownDirectory(parent, path.name());
        if (directory == null) {
            recheckOther(parent, path.name(), change);
        } else if (change.kind() == Change.Kind.EDITED) {
            recheck(directory, change.version());
        } else if (directory.attributes().versionDigest() != change.version()) {
            // Dropping a directory's name would take the working directory from the processes inside it.
            if (directory.equals(revalidator.check(parent, path.name(), true))) {
                invalidations.dropAttributes(directory.cacheId());
            } else {
                invalidations.dropName(parent.cacheId(), path.name(), false);
            }
        }
    }

    /** Deals with a file, or with a directory that only the pack knows, which some mounts would take from the pack unchecked. */
    private void recheckOther(Directory parent, Name name, Change change) throws IOException {
        Attributes believed = metadata.known(parent, name) instanceof FileNode file && file.isSettled()
                ? file.attributes()
                : metadata.packedSubdirectory(parent, name);
        if (believed != null && believed.versionDigest() == change.version()) {
            return;
        }
        // What is not believed is asked about at its next use, so a burst of writes to one file costs one check.
        if (believed != null) {
            // A write by a member is no sign that the file's neighbours have been edited too.
            revalidator.check(parent, name, change.kind() != Change.Kind.FOUND);
        }
        invalidations.dropName(parent.cacheId(), name, false);
    }

    /** A directory that had not settled is not believed anyway, so a burst of new names costs one check. */
    private void recheck(Directory directory, long announcedVersion) throws IOException {
        if (directory.record().settled() && directory.attributes().versionDigest() != announcedVersion) {
            revalidator.checkOnSource(directory);
            invalidations.dropAttributes(directory.cacheId());
        }
    }

    /** The directory at a path, or null if nothing that this mount could serve from its cache or its pack lies there. */
    private @Nullable Directory reach(SourcePath path) throws IOException {
        Directory directory = metadata.root();
        for (Name name : path.names()) {
            Directory child = metadata.lastKnownDirectory(directory, name);
            if (child == null) {
                if (!metadata.hasHistory(directory, name)) {
                    return null;
                }
                Entry entry = freshnessPolicy.lookup(directory, name);
                if (!entry.attributes().isDirectory()) {
                    return null;
                }
                child = metadata.directory(entry.id());
            }
            directory = child;
        }
        return directory;
    }
}
