package io.balefs.pack.inspect;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.PackReader;
import io.balefs.pack.VerifiedContents;
import io.balefs.pack.work.OrderedExecutor;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.EntryCalls;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.WriteCalls;
import io.balefs.util.SparseOutput;
import io.balefs.util.UserError;
import java.io.IOException;

/**
 * Restores a pack's tree into an empty directory. Every name is created anew, in a directory reached without following
 * any symlink, so nothing can be written outside.
 */
public final class Unpacker extends Inspection {
    private static final Name DOT = Name.of(".");

    private final PosixSource target;
    private boolean syncsEachFile;

    public Unpacker(PackReader files, PosixSource target) {
        super(files);
        this.target = target;
    }

    /**
     * Creates a directory to unpack into, or opens an empty one.
     *
     * @param shownPath the path as the user gave it, for error messages
     */
    public static PosixSource openEmptyTarget(String path, String shownPath) throws IOException {
        try {
            LocalPaths.createDirectories(path, 0777);
            PosixSource target = PosixSource.open(path, new SourceMetrics());
            try {
                target.list(SourcePath.ROOT, (name, type, inode) -> {
                    if (!name.toString().equals("lost+found")) {
                        throw new UserError(
                                shownPath + " is not empty, and unpack overwrites nothing; choose a new directory");
                    }
                });
            } catch (IOException e) {
                target.close();
                throw e;
            }
            return target;
        } catch (ErrnoException e) {
            throw new UserError("cannot unpack into " + shownPath, e);
        }
    }

    /** When this returns, everything that is not among the findings is on disk. */
    @Override
    public void run() throws IOException {
        PackIndex index = PackIndex.open(files);
        // One syncfs at the end is much cheaper, but it does not reach the server of a FUSE filesystem, and before
        // Linux 5.8 it does not report writes that a server has refused.
        syncsEachFile = target.statFs().isRemote();
        try (HardLinks links = new HardLinks();
                OrderedExecutor executor = OrderedExecutor.start()) {
            scan(index, (path, entry) -> {
                if (entry.needsSource()) {
                    process(path, () -> findings.add(Problem.NOT_PACKED, path.toString()));
                } else if (entry.kind() == PackEntry.Kind.SELF) {
                    process(path, () -> {}); // the directory was made for its entry in its parent
                } else if (entry.kind() == PackEntry.Kind.SUBDIRECTORY) {
                    process(path, () -> target.inParent(path, (directory, name) -> directory.mkdir(name, 0700)));
                } else if (entry.attributes().links() > 1) {
                    process(path, () -> restoreLinked(links, path, entry));
                } else {
                    executor.submit(() -> process(path, () -> restore(path, entry)));
                }
            });
            executor.finish();
        }
        finishDirectories(index);
        noteUnnamedGaps();
        try {
            target.root().syncFilesystem();
        } catch (ErrnoException e) {
            throw new UserError("cannot write the restored tree in " + target.location() + " to disk", e);
        }
    }

    private void restoreLinked(HardLinks links, SourcePath path, PackEntry entry) throws IOException {
        SourcePath first = links.firstName(entry.attributes());
        if (first == null) {
            restore(path, entry);
            links.add(entry.attributes(), path);
            return;
        }
        target.inParent(
                first,
                (from, existing) -> target.inParent(path, (directory, name) -> {
                    EntryCalls.link(from, existing, directory, name);
                    return true;
                }));
    }

    private void restore(SourcePath path, PackEntry entry) throws IOException {
        Attributes attributes = entry.attributes();
        target.inParent(path, (directory, name) -> {
            if (attributes.isRegular()) {
                writeFile(directory, name, entry);
            } else if (attributes.isSymlink()) {
                EntryCalls.symlink(directory, name, entry.target().bytes());
            } else {
                EntryCalls.mknod(directory, name, attributes.type() | 0600, attributes.rdev());
            }
            return setAttributes(directory, name, attributes);
        });
    }

    /** A file that is damaged, or that the filesystem does not take whole, is not left half written. */
    private void writeFile(Fd directory, Name name, PackEntry entry) throws IOException {
        Fd file = directory.open(name, Fd.O_WRONLY | Fd.O_CREAT | Fd.O_EXCL, 0600);
        try (file) {
            VerifiedContents.stream(files, entry, (offset, bytes, length) -> {
                if (!SparseOutput.isHole(bytes, length)) {
                    file.writeAt(offset, bytes, 0, length);
                } else if (offset + length == entry.attributes().size()) {
                    file.truncate(offset + length);
                }
            });
            if (syncsEachFile) {
                file.sync();
            }
            WriteCalls.flush(file);
        } catch (IOException e) {
            directory.unlink(name, false);
            throw e;
        }
    }

    private static boolean setAttributes(Fd directory, Name name, Attributes attributes) throws IOException {
        try {
            EntryCalls.chown(directory, name, Host.uid() == 0 ? attributes.uid() : -1, attributes.gid());
        } catch (ErrnoException e) {
            // As with tar, only root restores owners, and others only their own groups.
        }
        if (!attributes.isSymlink()) {
            EntryCalls.chmod(directory, name, attributes.mode() & 07777);
        }
        EntryCalls.setTimes(directory, name, attributes);
        return true;
    }

    /**
     * Gives the directories their modes and times. Children come after their parents in the index, so going backwards,
     * a parent's restrictive mode cannot keep the unpacker from its children.
     */
    private void finishDirectories(PackIndex index) throws IOException {
        for (int ordinal = index.entries() - 1; ordinal >= 0; ordinal--) {
            try {
                PackEntry entry = index.entry(ordinal);
                if (entry.attributes().isDirectory() && (entry.kind() == PackEntry.Kind.SUBDIRECTORY || ordinal == 0)) {
                    SourcePath path = ordinal == 0 ? SourcePath.ROOT : index.pathOf(entry);
                    attempt(
                            path,
                            () -> target.inParent(path, (parent, name) -> {
                                Name own = path.isRoot() ? DOT : name;
                                return parent.stat(own, Fd.NOFOLLOW, 0).isDirectory()
                                        && setAttributes(parent, own, entry.attributes());
                            }));
                }
            } catch (PackFormatException e) {
                // The scan in run has already reported this damage.
            }
        }
    }
}
