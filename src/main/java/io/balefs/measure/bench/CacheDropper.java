package io.balefs.measure.bench;

import io.balefs.measure.probe.StorageProbe;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.List;

/** Empties this node's caches of some files, as far as the user may, and tells the report what stayed. */
final class CacheDropper {
    private CacheDropper() {}

    /** Drops the cached pages of files below a directory. This needs no privilege, but has to open each file. */
    static void dropPages(BenchContext bench, String root, List<Name> files) throws IOException {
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
        String type = StorageProbe.of(root).mount().type();
        if (type.equals("tmpfs") || type.equals("ramfs")) {
            bench.report().note("Not dropped: " + root + " is on " + type + ", so it is always in memory.");
        } else if (type.equals(MountEntry.BALEFS)) {
            bench.report().note("Not dropped: the cache directory of the balefs mount at " + root + ".");
        }
    }

    /** Drops the node's cached dentries and inodes if the user is root. */
    static void dropDentries(BenchContext bench) throws IOException {
        if (bench.ranks().localRank() > 0) {
            return;
        }
        try (Fd control = Fd.open("/proc/sys/vm/drop_caches", Fd.O_WRONLY)) {
            FdStreams.output(control).write('2');
            bench.report()
                    .note(
                            "Before each cold trial, the files' pages and the node's cached names and attributes were dropped. Not dropped: the storage servers' caches.");
        } catch (ErrnoException e) {
            bench.report()
                    .note(
                            "Before each cold trial, the files' pages were dropped. Not dropped: the node's cached names and attributes (that needs root), and the storage servers' caches.");
        }
    }
}
