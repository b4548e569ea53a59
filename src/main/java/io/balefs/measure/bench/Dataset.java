package io.balefs.measure.bench;

import io.balefs.measure.report.RunBuilder;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;

/** The regular files below a directory, by their relative paths, in an order that every rank agrees on. */
final class Dataset {
    private static final int THREADS = 16;
    private static final int SIZE_SAMPLE = 500;

    /** The type that a listing gives when the filesystem does not supply one. */
    private static final int UNKNOWN_TYPE = 0;

    /** Not a file type: marks an entry that is no part of the dataset. */
    private static final int SKIPPED = -1;

    private final List<Name> files = new ArrayList<>();
    private final List<Long> sampledSizes = new ArrayList<>();
    private boolean truncated;

    private record Listing(List<Name> files, List<String> directories) {}

    private Dataset() {}

    /** Lists breadth first, and stops at {@code maxFiles}. Hidden names are left out, as data loaders leave them out. */
    static Dataset scan(String root, int maxFiles) throws IOException {
        Dataset dataset = new Dataset();
        dataset.addFiles(root, maxFiles);
        dataset.sampleSizes(root);
        return dataset;
    }

    /** As {@link #scan}, but fails if there is no file. */
    static Dataset scanFiles(String root, int maxFiles) throws IOException {
        Dataset dataset = scan(root, maxFiles);
        if (dataset.files.isEmpty()) {
            throw new UserError(root + " holds no files to read");
        }
        return dataset;
    }

    private void addFiles(String root, int maxFiles) throws IOException {
        Deque<String> unlisted = new ArrayDeque<>(List.of(""));
        while (!unlisted.isEmpty() && files.size() <= maxFiles) {
            List<String> batch = Stream.generate(unlisted::remove)
                    .limit(Math.min(THREADS, unlisted.size()))
                    .toList();
            for (Listing listing : Threads.together("balefs-list", batch.size(), i -> () -> list(root, batch.get(i)))) {
                files.addAll(listing.files);
                unlisted.addAll(listing.directories);
            }
        }
        truncated = files.size() > maxFiles;
        files.subList(Math.min(maxFiles, files.size()), files.size()).clear();
    }

    private static Listing list(String root, String prefix) throws IOException {
        Listing listing = new Listing(new ArrayList<>(), new ArrayList<>());
        try (Fd directory = Fd.open(LocalPaths.join(root, prefix), Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            directory.list((name, listed, inode) -> {
                int type = name.bytes()[0] == '.'
                        ? SKIPPED
                        : listed == UNKNOWN_TYPE || listed == Attributes.SYMLINK ? typeOf(directory, name) : listed;
                if (type == Attributes.REGULAR) {
                    listing.files.add(Name.of(prefix + name));
                } else if (type == Attributes.DIRECTORY) {
                    listing.directories.add(prefix + name + "/");
                }
            });
        } catch (ErrnoException e) {
            if (prefix.isEmpty() || !e.isDenied()) {
                throw new UserError("cannot list " + LocalPaths.join(root, prefix), e);
            }
        }
        listing.files.sort((a, b) -> Arrays.compare(a.bytes(), b.bytes()));
        Collections.sort(listing.directories);
        return listing;
    }

    /** A symlink to a file counts as a file. A symlink to a directory is not followed, because it could form a loop. */
    private static int typeOf(Fd directory, Name name) {
        try {
            Attributes own = directory.stat(name, Fd.NOFOLLOW, 0);
            return own.isSymlink() && directory.stat(name, Fd.FOLLOW, 0).isRegular() ? Attributes.REGULAR : own.type();
        } catch (ErrnoException e) {
            return SKIPPED;
        }
    }

    private void sampleSizes(String root) throws IOException {
        ShuffleOrder order = new ShuffleOrder(files.size(), true, 1, 0, 1);
        List<Name> sample =
                Arrays.stream(order.next(SIZE_SAMPLE)).mapToObj(files::get).toList();
        Long[] sizes = new Long[sample.size()];
        forEach(
                root,
                sample,
                (directory, index) -> sizes[index] =
                        directory.stat(sample.get(index), Fd.FOLLOW, 0).size());
        sampledSizes.addAll(Arrays.asList(sizes));
    }

    interface Visitor {
        void visit(Fd root, int index) throws IOException;
    }

    /** Visits files from several threads. */
    static void forEach(String root, List<Name> names, Visitor visitor) throws IOException {
        AtomicInteger next = new AtomicInteger();
        try (Fd directory = openRoot(root)) {
            Threads.together("balefs-files", THREADS, thread -> () -> {
                for (int index; (index = next.getAndIncrement()) < names.size(); ) {
                    try {
                        visitor.visit(directory, index);
                    } catch (ErrnoException e) {
                        next.set(names.size());
                        throw new UserError(
                                "cannot read "
                                        + LocalPaths.join(root, names.get(index).toString()),
                                e);
                    }
                }
                return true;
            });
        }
    }

    static Fd openRoot(String root) throws UserError {
        try {
            return Fd.open(root, Fd.O_RDONLY | Fd.O_DIRECTORY);
        } catch (ErrnoException e) {
            throw new UserError("cannot read " + root, e);
        }
    }

    List<Name> files() {
        return files;
    }

    /** The sizes of some files chosen at random. */
    List<Long> sampledSizes() {
        return sampledSizes;
    }

    /** How many files some datasets have, and about how many bytes. */
    record Size(long files, long bytes) {}

    static Size sizeOf(List<Dataset> datasets) {
        return new Size(
                datasets.stream().mapToLong(dataset -> dataset.files.size()).sum(),
                datasets.stream().mapToLong(Dataset::estimatedBytes).sum());
    }

    private long estimatedBytes() {
        return Math.round(
                sampledSizes.stream().mapToLong(Long::longValue).average().orElse(0) * files.size());
    }

    /** Puts the size of a job's datasets into the report. */
    static void describe(List<Dataset> datasets, RunBuilder report) throws IOException {
        Size size = sizeOf(datasets);
        report.settings.put("files", HumanFormat.count(size.files));
        report.subject.put("dataset size", "about " + HumanFormat.size(size.bytes));
        datasets.stream()
                .filter(dataset -> dataset.truncated)
                .forEach(dataset -> report.note("Only the first " + HumanFormat.count(dataset.files.size())
                        + " files were read (--max-files)."));
        boolean fits = size.bytes < Host.memoryBytes();
        report.findings.put("fits_in_ram", fits);
        if (fits) {
            report.note("The data (about " + HumanFormat.size(size.bytes) + ") fits in this node's RAM ("
                    + HumanFormat.size(Host.memoryBytes())
                    + "), so a file read twice comes from memory, not from storage.");
        }
    }
}
