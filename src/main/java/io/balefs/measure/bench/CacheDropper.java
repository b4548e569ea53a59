package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.sys.Fd;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Empties this node's caches of some files, as far as the user allows, and tells the report what stayed. */
final class CacheDropper implements ColdStart {
    private static final String IN_MEMORY = "which keeps every file in memory";
    private static final String OWN_CACHE = "which has a cache of its own that may still hold the files";

    /** The filesystems, by type, whose files can stay in memory although their pages have been dropped. */
    private static final Map<String, String> STAYING_WARM = Map.of(
            "tmpfs",
            IN_MEMORY,
            "ramfs",
            IN_MEMORY,
            "gpfs",
            "whose pagepool may still hold the files",
            "beegfs",
            OWN_CACHE,
            "zfs",
            OWN_CACHE,
            MountEntry.BALEFS,
            "whose cache directory may still hold the files");

    private final BenchContext bench;
    private final boolean mayDisturbNode;

    /** {@code mayDisturbNode} allows what also slows the node's other jobs, as {@code --drop-caches} does. */
    CacheDropper(BenchContext bench, boolean mayDisturbNode) {
        this.bench = bench;
        this.mayDisturbNode = mayDisturbNode;
    }

    /** This needs no privilege, but has to open each file. */
    @Override
    public void dropPages(String root, List<Name> files) throws IOException {
        if (bench.ranks().localRank() > 0) {
            return;
        }
        try (Fd directory = Dataset.openRoot(root)) {
            directory.syncFilesystem(); // pages that have not been written cannot be dropped
        }
        Dataset.forEach(root, files, (directory, index) -> {
            try (Fd file = directory.open(files.get(index), Fd.O_RDONLY, 0)) {
                file.dropPages();
            }
        });
        bench.report().note(describePages(StorageProbe.of(root).mount()));
    }

    /** What dropping the pages of files on this mount achieves. */
    static String describePages(MountEntry mount) {
        String reason = STAYING_WARM.get(mount.type());
        return reason == null
                ? "Before each cold trial, the files' pages were dropped from this node's memory. Not dropped: the storage servers' caches."
                : "Cold trials may be warm. Not dropped: the files on " + mount.mountPoint() + ", of type "
                        + mount.type() + ", " + reason + ".";
    }

    @Override
    public void dropNames(List<String> paths) throws IOException {
        if (bench.ranks().localRank() > 0) {
            return;
        }
        if (!mayDisturbNode) {
            bench.report()
                    .note(
                            "Not dropped: this node's cached names and attributes, which can make the source look faster than it is to a new job. As root, --drop-caches drops them.");
            return;
        }
        Set<MountEntry> mounts = new LinkedHashSet<>();
        for (String path : paths) {
            mounts.add(StorageProbe.of(path).mount());
        }
        for (MountEntry mount : mounts) {
            bench.report().note(NameCaches.OF_THIS_NODE.drop(mount));
        }
    }
}
