package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether a source's path still leads to the directory that is open, and opens the new directory if not. That
 * happens when the shared filesystem is unmounted and mounted again, and when the dataset is swapped with {@code mv}.
 */
final class RootReopener {
    private static final Name PARENT = Name.of("..");

    private final String location;
    private final SourceMetrics metrics;
    private final RootListener listener;

    /** The root's ctime when its name was last found in its parent. A rename moves the ctime. */
    private long ctimeNanosWhenInPlace;

    RootReopener(String location, SourceMetrics metrics, RootListener listener, SourceRoot root) {
        this.location = location;
        this.metrics = metrics;
        this.listener = listener;
        ctimeNanosWhenInPlace = root.attributes.ctimeNanos();
    }

    /**
     * The directory to use from now on, or null to keep the current one. One thread calls this method at a time.
     *
     * @param failed whether a call in the current directory has just failed as it would on a dead mount
     */
    @MayRestart
    @Nullable
    SourceRoot replacementFor(SourceRoot current, boolean failed) throws IOException {
        // The path would lead into a balefs mount, most likely into the mount that is asking.
        if (MountEntry.holding(location).filter(MountEntry::isBalefs).isPresent()) {
            if (hasLeftItsPlace(current)) {
                listener.lost("it was moved, removed or unmounted, and a balefs mount covers its path");
            } else {
                listener.found();
            }
            return null;
        }
        try {
            Attributes found = metrics.measure(Call.STAT, location, () -> statByPath(failed));
            // Lustre derives its device number from the server, so a new mount of it looks like the dead mount.
            if (!current.isSameDirectory(found) || (failed && isDead(current))) {
                return openIfSuitable(current);
            }
            listener.found();
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                listener.lost("its path leads nowhere, or through a symlink");
            }
        }
        return null;
    }

    /** Follows no symlink, because a symlink could lead into the very mount that is asking. */
    private Attributes statByPath(boolean sync) throws ErrnoException {
        Fd directory = Fd.open("/", SourceRoot.WALK_FLAGS);
        try {
            for (String name : ByteStrings.split(location, '/')) {
                Fd next = directory.open(Name.of(name), SourceRoot.WALK_FLAGS, 0);
                directory.close();
                directory = next;
            }
            return directory.stat(Fd.SELF, sync ? Fd.FORCE_SYNC : 0, 0);
        } finally {
            directory.close();
        }
    }

    RootListener listener() {
        return listener;
    }

    private boolean isDead(SourceRoot root) throws IOException {
        try {
            askServerAbout(root);
            return false;
        } catch (ErrnoException e) {
            return SourceErrors.mayMeanDeadRoot(e);
        }
    }

    private Attributes askServerAbout(SourceRoot root) throws IOException {
        return metrics.measure(Call.STAT, location, () -> root.fd.stat(Fd.SELF, Fd.FORCE_SYNC, 0));
    }

    private @Nullable SourceRoot openIfSuitable(SourceRoot current) throws IOException {
        SourceRoot next = SourceRoot.open(location, metrics);
        boolean suitable = false;
        try {
            if (!ByteStrings.decode(Fd.CWD.readlink(Name.of(next.fd.procPath())))
                    .equals(location)) {
                listener.lost("its path now leads through a symlink");
            } else if (next.attributes.device() != current.attributes.device() && isEmpty(next)) {
                listener.lost("its filesystem is not mounted");
            } else {
                suitable = listener.accepts(next.attributes);
            }
            return suitable ? next : null;
        } finally {
            if (!suitable) {
                next.close();
            }
        }
    }

    /** While a filesystem is unmounted, its path leads to the empty directory beneath, which is not the dataset. */
    private boolean isEmpty(SourceRoot root) throws IOException {
        return metrics.measure(Call.LIST, location, () -> {
            AtomicBoolean empty = new AtomicBoolean(true);
            try (Fd directory = root.fd.openDirectory(Name.of("."))) {
                directory.list((name, type, inode) -> empty.set(false));
            }
            return empty.get();
        });
    }

    /** Whether the root has been moved or removed. This does not walk the root's path, which a mount covers. */
    private boolean hasLeftItsPlace(SourceRoot root) throws IOException {
        try {
            Attributes now = askServerAbout(root);
            if (now.ctimeNanos() != ctimeNanosWhenInPlace && !isNamedInParent(root)) {
                return true;
            }
            ctimeNanosWhenInPlace = now.ctimeNanos();
            return false;
        } catch (ErrnoException e) {
            return e.isAbsent() || (SourceErrors.mayMeanDeadRoot(e) && !e.is(Errno.EIO));
        }
    }

    /** Reads the parent's listing, because a lookup of the name would enter the mount that covers it. */
    private boolean isNamedInParent(SourceRoot root) throws IOException {
        Name expected = Name.of(LocalPaths.name(location));
        long inode = root.attributes.inode();
        boolean listsTrueInodes = root.filesystem(metrics).hasStableInodes();
        return metrics.measure(Call.LIST, LocalPaths.parent(location), () -> {
            try (Fd parent = root.fd.open(PARENT, Fd.O_RDONLY | Fd.O_DIRECTORY, 0)) {
                if (parent.stat().device() != root.attributes.device()) {
                    return true; // the root of a filesystem cannot be renamed
                }
                AtomicBoolean named = new AtomicBoolean();
                AtomicBoolean renamed = new AtomicBoolean();
                parent.list((name, type, listed) -> {
                    named.compareAndSet(false, name.equals(expected) && (listed == inode || !listsTrueInodes));
                    renamed.compareAndSet(false, !name.equals(expected) && listed == inode);
                });
                return named.get() && !renamed.get();
            }
        });
    }
}
