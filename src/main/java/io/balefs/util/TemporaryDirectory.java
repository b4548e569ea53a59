package io.balefs.util;

import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.Objects;
import java.util.UUID;

/** A private directory that is removed when it is closed or the process is told to stop. */
public final class TemporaryDirectory implements AutoCloseable {
    private static final int REMOVAL_ATTEMPTS = 5;

    private final String path;
    private final Fd directory;
    private final Cleanup removal;

    /** Makes a directory under {@link #defaultParent}. */
    public TemporaryDirectory(String prefix) throws IOException {
        this(defaultParent(), prefix, "TMPDIR");
    }

    /** {@code setting} names the flag or variable that chooses {@code parent}, for the error message. */
    public TemporaryDirectory(String parent, String prefix, String setting) throws IOException {
        path = LocalPaths.join(LocalPaths.resolve(parent), prefix + UUID.randomUUID());
        removal = new Cleanup(this::remove);
        try {
            Fd.CWD.mkdir(Name.of(path), 0700);
            directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY);
        } catch (ErrnoException e) {
            removal.cancel();
            throw new UserError(
                    "cannot create a directory in " + parent + " (" + setting + " chooses another place)", e);
        }
    }

    /** TMPDIR, or else /var/tmp. /tmp is avoided because it is often in memory. */
    public static String defaultParent() {
        return Objects.requireNonNullElse(Host.variable("TMPDIR"), "/var/tmp");
    }

    public String path() {
        return path;
    }

    /** The directory by a path that is plain ASCII, for this process only. */
    public String procPath() {
        return directory.procPath();
    }

    /**
     * After a signal, other threads may still be writing in the directory. Renaming it first stops the threads that use
     * its path, and the removal is repeated for the others.
     */
    private void remove() throws IOException {
        Name toRemove = Name.of(path + ".gone");
        try {
            Fd.CWD.rename(Name.of(path), toRemove);
        } catch (ErrnoException e) {
            toRemove = Name.of(path);
        }
        for (int attempt = 1; ; attempt++) {
            try {
                Fd.CWD.remove(toRemove);
                return;
            } catch (ErrnoException e) {
                if (attempt == REMOVAL_ATTEMPTS) {
                    throw new UserError("cannot remove " + toRemove, e);
                }
                Threads.sleep(100L << attempt);
            }
        }
    }

    @Override
    public void close() throws IOException {
        directory.close();
        removal.close();
    }
}
