package io.balefs.source;

import io.balefs.source.Traffic.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.sys.Text;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether a source's path still leads to the directory that is open, and opens the new directory if not. That
 * happens when the shared filesystem is unmounted and mounted again, and when the dataset is swapped with {@code mv}.
 */
final class RootFinder {
    private static final Name PARENT = Name.of("..");

    private final String location;
    private final Traffic traffic;
    private final Source.Follower follower;

    /** The root's ctime when its name was last found in its parent. A rename moves the ctime. */
    private long ctimeNanosInPlace;

    RootFinder(String location, Traffic traffic, Source.Follower follower, SourceRoot root) {
        this.location = location;
        this.traffic = traffic;
        this.follower = follower;
        ctimeNanosInPlace = root.attributes.ctimeNanos();
    }

    /**
     * The directory to use from now on, or null to keep the current one. One thread calls this method at a time.
     *
     * @param failed whether a call in the current directory has just failed as it would on a dead mount
     */
    @Nullable
    SourceRoot replacementFor(SourceRoot current, boolean failed) throws IOException {
        // The path would lead into a balefs mount, most likely into the very one that is asking.
        if (MountEntry.holding(location).filter(MountEntry::isBalefs).isPresent()) {
            if (hasLeftItsPlace(current)) {
                follower.lost("it was moved, removed or unmounted, and a balefs mount covers its path");
            } else {
                follower.found();
            }
            return null;
        }
        try {
            Attributes found = traffic.measure(Call.STAT, location, () -> statByPath(failed));
            // Lustre derives its device number from the server, so a new mount of it looks the same as the dead one.
            if (!current.isSameDirectory(found) || (failed && isDead(current))) {
                return openIfSuitable(current);
            }
            follower.found();
        } catch (ErrnoException e) {
            if (e.isAbsent()) {
                follower.lost("its path leads nowhere, or through a symlink");
            }
        }
        return null;
    }

    /** Follows no symlink, because one could lead into the very mount that is asking. */
    private Attributes statByPath(boolean sync) throws ErrnoException {
        Fd directory = Fd.open("/", Source.WALK);
        try {
            for (String name : Text.split(location, '/')) {
                Fd next = directory.open(Name.of(name), Source.WALK, 0);
                directory.close();
                directory = next;
            }
            return directory.stat(Fd.SELF, sync ? Fd.FORCE_SYNC : 0, 0);
        } finally {
            directory.close();
        }
    }

    private boolean isDead(SourceRoot root) throws IOException {
        try {
            askServerAbout(root);
            return false;
        } catch (ErrnoException e) {
            return Faults.mayMeanDeadRoot(e);
        }
    }

    private Attributes askServerAbout(SourceRoot root) throws IOException {
        return traffic.measure(Call.STAT, location, () -> root.fd.stat(Fd.SELF, Fd.FORCE_SYNC, 0));
    }

    private @Nullable SourceRoot openIfSuitable(SourceRoot current) throws IOException {
        SourceRoot next = SourceRoot.open(location, traffic);
        boolean suitable = false;
        try {
            if (!Text.decode(Fd.CWD.readlink(Name.of(next.fd.procPath()))).equals(location)) {
                follower.lost("its path now leads through a symlink");
            } else if (next.attributes.device() != current.attributes.device() && isEmpty(next)) {
                follower.lost("its filesystem is not mounted");
            } else {
                suitable = follower.accepts(next.attributes);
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
        return traffic.measure(Call.LIST, location, () -> {
            AtomicBoolean empty = new AtomicBoolean(true);
            try (Fd directory = root.fd.openDirectory(Name.of("."))) {
                directory.list((name, type, inode) -> empty.set(false));
            }
            return empty.get();
        });
    }

    private boolean hasLeftItsPlace(SourceRoot root) throws IOException {
        try {
            Attributes now = askServerAbout(root);
            if (now.ctimeNanos() != ctimeNanosInPlace && !isNamedInParent(root)) {
                return true;
            }
            ctimeNanosInPlace = now.ctimeNanos();
            return false;
        } catch (ErrnoException e) {
            return e.isAbsent() || (Faults.mayMeanDeadRoot(e) && !e.is(Errno.EIO));
        }
    }

    /** Reads the parent's listing, because a lookup of the name would enter the mount that covers it. */
    private boolean isNamedInParent(SourceRoot root) throws IOException {
        Name expected = Name.of(LocalPaths.name(location));
        long inode = root.attributes.inode();
        boolean listsTrueInodes = root.filesystem(traffic).hasStableInodes();
        return traffic.measure(Call.LIST, LocalPaths.parent(location), () -> {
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
