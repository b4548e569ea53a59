package io.balefs.mount;

import io.balefs.control.ControlClient;
import io.balefs.control.ControlRequest;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Optional;

/**
 * Checks the paths that users give, and says in plain words what is wrong with them. A real path is absolute and has no
 * symlinks. The parameter {@code what} names the path in error messages, as in "source" or "mount point".
 */
public final class PathArguments {
    private PathArguments() {}

    /** A path inside a balefs mount, split into that mount and the path below the mount's source. */
    public record Mounted(MountEntry mount, String relative) {}

    /**
     * Opens a dataset. A path inside a balefs mount stands for that mount's source, and the mount's
     * daemon is asked for a path to that source.
     *
     * @param mustBeReal whether to fail if the daemon cannot be asked; otherwise the dataset is read through the mount
     */
    public static PosixSource openSource(String path, boolean mustBeReal) throws IOException {
        String real = resolve("source", path);
        if (MountEntry.holding(real).filter(MountEntry::isBalefs).isPresent()) {
            Mounted place = inMount(real);
            try {
                ControlClient daemon = new ControlClient(place.mount());
                String location =
                        LocalPaths.lexical(LocalPaths.join(daemon.status().source(), place.relative()));
                return PosixSource.open(
                        location,
                        daemon.ask(ControlRequest.of(ControlRequest.SOURCE), String.class) + "/" + place.relative(),
                        new SourceMetrics());
            } catch (IOException e) {
                if (mustBeReal) {
                    throw new UserError(
                            path + " is inside a balefs mount, and its source cannot be reached from here ("
                                    + e.getMessage()
                                    + "). Run this as the mount's owner and outside balefs run, or on a node without the mount.");
                }
            }
        }
        try {
            return PosixSource.open(LocalPaths.real(path), new SourceMetrics());
        } catch (ErrnoException e) {
            throw explain("source", path, e);
        }
    }

    public static PosixSource openPack(String path) throws IOException {
        return PosixSource.open(directory("pack", path), new SourceMetrics());
    }

    /** The real path of something other than a directory. The path of a pipe is returned unchanged. */
    public static String file(String what, String path) throws IOException {
        try {
            Attributes attributes = Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0);
            if (attributes.isDirectory()) {
                throw new UserError(what + " " + path + " is a directory");
            }
            return attributes.isRegular() ? LocalPaths.real(path) : path;
        } catch (ErrnoException e) {
            throw explain(what, path, e);
        }
    }

    /** The real path of a directory that this user can list. */
    public static String directory(String what, String path) throws IOException {
        try {
            String real = LocalPaths.real(path);
            Fd.open(real + "/.", Fd.O_RDONLY | Fd.O_DIRECTORY).close();
            return real;
        } catch (ErrnoException e) {
            throw explain(what, path, e);
        }
    }

    /** The real path of a dataset, which must not be inside a balefs mount. */
    public static String realSource(String path) throws IOException {
        String real = directory("source", path);
        if (MountEntry.holding(real).filter(MountEntry::isBalefs).isPresent()) {
            throw new UserError(
                    path
                            + " is inside a balefs mount. The raw path is needed: unmount first, or give the source's own path if that is not covered.");
        }
        return real;
    }

    /** The real path of a directory that may not exist yet, and must not be inside the source. */
    public static String outside(String sourcePath, String what, String path) throws IOException {
        String real = resolve(what, path);
        if (LocalPaths.isWithin(real, sourcePath)) {
            throw new UserError(
                    what + " " + path + " is inside the source " + sourcePath + "; choose a directory outside it");
        }
        return real;
    }

    /** Refuses a path that the mount would hide. A daemon that needed a file from its own mount could not be restarted. */
    public static void requireUncovered(String what, String path, String mountPoint) throws IOException {
        if (LocalPaths.isWithin(resolve(what, path), mountPoint)) {
            throw new UserError(
                    what + " (" + path + ") would be covered by the mount; move it, or choose another mount point");
        }
    }

    /** The real path of a directory that can be mounted on without hiding anything but the source. */
    public static String mountPoint(String path, String sourcePath) throws IOException {
        String real = resolve("mount point", path);
        Optional<MountEntry> mounted = MountEntry.at(real);
        boolean inPlace = real.equals(sourcePath);
        if (mounted.isPresent() && (!inPlace || mounted.get().isBalefs())) {
            throw new UserError("mount point " + path + " is busy: "
                    + mounted.get().source() + " is mounted there. Unmount it, or choose another directory.");
        }
        if (inPlace) {
            return real;
        }
        try (Fd directory = Fd.open(outside(sourcePath, "mount point", path), Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            directory.list((name, type, inode) -> {
                throw new UserError("mount point " + path
                        + " is not empty, and mounting would hide its files; choose an empty directory");
            });
            return real;
        } catch (ErrnoException e) {
            throw explain("mount point", path, e);
        }
    }

    /** The balefs mount whose mount point is this path. */
    public static MountEntry mountAt(String path) throws IOException {
        // The path as typed is tried first, because resolving it would wait for a daemon that hangs.
        Optional<MountEntry> mount = MountEntry.at(LocalPaths.lexical(path));
        if (mount.isEmpty()) {
            mount = MountEntry.at(resolve("mount point", path));
        }
        return mount.filter(MountEntry::isBalefs)
                .orElseThrow(() -> new UserError(path + " is not a balefs mount point; balefs status lists them"));
    }

    public static Mounted inMount(String path) throws IOException {
        String real = resolve("path", path);
        MountEntry mount = MountEntry.holding(real)
                .filter(MountEntry::isBalefs)
                .orElseThrow(() -> new UserError(path + " is not inside a balefs mount; balefs status lists them."
                        + " The mount of balefs run is visible only inside its job"));
        return new Mounted(mount, belowRoot(mount, LocalPaths.relative(real, mount.mountPoint())));
    }

    /** Turns a path below the mount point into a path below the source. The two differ for a bind mount. */
    public static String belowRoot(MountEntry mount, String relative) {
        return LocalPaths.join(mount.root(), relative).substring(1);
    }

    /** The real path of something that need not exist yet. */
    public static String resolve(String what, String path) throws UserError {
        try {
            return LocalPaths.resolve(path);
        } catch (ErrnoException e) {
            throw explain(what, path, e);
        }
    }

    private static UserError explain(String what, String path, ErrnoException cause) {
        String named = what + " " + (path.isEmpty() ? "''" : path);
        if (cause.is(Errno.ENOENT)) {
            return new UserError(named + " does not exist");
        }
        return cause.is(Errno.ENOTDIR)
                ? new UserError(named + " is not a directory")
                : new UserError("cannot read " + named, cause);
    }
}
