package io.balefs.vfs.read;

import static java.util.Objects.requireNonNull;

import io.balefs.index.FileRecord;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.freshness.Revalidator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;

/** Finds the directory and the name that a version of a file was seen under. Any thread may call. */
public final class FileLocator {
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final Revalidator revalidator;
    private final Invalidations invalidations;

    public FileLocator(
            MetadataCache metadata,
            FreshnessPolicy freshnessPolicy,
            Revalidator revalidator,
            Invalidations invalidations) {
        this.metadata = metadata;
        this.freshnessPolicy = freshnessPolicy;
        this.revalidator = revalidator;
        this.invalidations = invalidations;
    }

    /** The path of a directory or a file. */
    @MayRestart
    public SourcePath pathOf(Node node) throws IOException {
        return node instanceof Directory directory
                ? directory.path()
                : locate((FileNode) node).path();
    }

    /** Throws ESTALE if one of the file's ancestors is no longer a directory. */
    @MayRestart
    public Location locate(FileNode file) throws IOException {
        FileRecord local = file.localRecord();
        if (local != null) {
            return new Location(metadata.directory(local.parent()), local.name());
        }
        SourcePath path = requireNonNull(file.pack()).pathOf(requireNonNull(file.packEntry()));
        Directory directory = metadata.root();
        for (Name name : requireNonNull(path.parent()).names()) {
            // The file's bytes do not depend on how fresh its ancestors are, so any that are known will do.
            Directory child = metadata.lastKnownDirectory(directory, name);
            Entry entry = child == null ? freshnessPolicy.lookup(directory, name) : child.toEntry(0);
            if (!entry.attributes().isDirectory()) {
                throw new ErrnoException(Errno.ESTALE);
            }
            directory = metadata.directory(entry.id());
        }
        return new Location(directory, path.name());
    }

    /** Makes sure that a file's name stops leading to this version, which is gone, here and in the kernel. */
    @MayRestart
    public void retire(FileNode file, boolean waitForKernel) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        Location location = locate(file);
        Directory directory = location.directory();
        boolean knowsLaterVersion = metadata.known(directory, location.name()) instanceof FileNode known
                && known.attributes().ctimeNanos() > file.attributes().ctimeNanos();
        if (!knowsLaterVersion) {
            revalidator.check(directory, location.name(), freshnessPolicy.isLive(directory, location.name()));
        }
        invalidations.dropName(directory.cacheId(), location.name(), waitForKernel);
    }
}
