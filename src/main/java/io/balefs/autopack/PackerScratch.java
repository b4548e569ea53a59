package io.balefs.autopack;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.Name;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;

/**
 * The directory under TMPDIR that holds a background packer's tables. Such packers are often killed with their jobs, so each
 * locks its own directory and removes those that nobody has locked.
 */
final class PackerScratch implements AutoCloseable {
    private static final String PREFIX = "balefs-auto-pack-";

    /** Is made once the directory has been locked. A directory without it may be about to be locked. */
    private static final Name LOCKED = Name.of("locked");

    private final TemporaryDirectory directory;
    private final Fd lock;

    private PackerScratch(TemporaryDirectory directory, Fd lock) {
        this.directory = directory;
        this.lock = lock;
    }

    static PackerScratch open() throws IOException {
        removeAbandoned();
        TemporaryDirectory directory = new TemporaryDirectory(PREFIX);
        Fd lock = Fd.CWD.openDirectory(Name.of(directory.path()));
        try {
            if (lock.tryLock()) {
                lock.mkdir(LOCKED, 0700);
            }
        } catch (ErrnoException e) {
            // The filesystem has no locks, so other packers leave this directory alone.
        }
        return new PackerScratch(directory, lock);
    }

    private static void removeAbandoned() throws IOException {
        try (Fd parent = Fd.open(TemporaryDirectory.defaultParent(), Fd.O_RDONLY | Fd.O_DIRECTORY)) {
            // On a shared filesystem a lock may be invisible to other nodes.
            if (!parent.statFs().isRemote()) {
                parent.list((name, type, inode) -> {
                    if (name.toString().startsWith(PREFIX)) {
                        removeIfAbandoned(parent, name);
                    }
                });
            }
        } catch (ErrnoException e) {
            // This user may be allowed to make a directory there, but not to list the others.
        }
    }

    private static void removeIfAbandoned(Fd parent, Name name) throws IOException {
        try (Fd other = parent.openDirectory(name)) {
            if (other.stat().uid() == Host.uid() && other.names().contains(LOCKED) && other.tryLock()) {
                parent.remove(name);
            }
        } catch (ErrnoException e) {
            // The directory is another user's, or another packer has just removed it.
        }
    }

    String path() {
        return directory.path();
    }

    @Override
    public void close() throws IOException {
        try (lock) {
            directory.close();
        }
    }
}
