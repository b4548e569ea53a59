package io.balefs.sys;

import java.io.IOException;
import java.util.Objects;
import java.util.UUID;

/** A private directory under TMPDIR that is removed when it is closed or the process is told to stop. */
public final class TemporaryDirectory implements AutoCloseable {
    private final String path;
    private final Fd directory;
    private final Cleanup removal;

    public TemporaryDirectory(String prefix) throws IOException {
        // /tmp is often in memory.
        String parent = Objects.requireNonNullElse(Host.variable("TMPDIR"), "/var/tmp");
        try {
            path = LocalPaths.join(LocalPaths.real(parent), prefix + UUID.randomUUID());
            Fd.CWD.mkdir(Name.of(path), 0700);
            directory = Fd.open(path, Fd.O_RDONLY | Fd.O_DIRECTORY);
        } catch (ErrnoException e) {
            throw new Failure("cannot create a directory in " + parent + " (TMPDIR chooses another place)", e);
        }
        removal = new Cleanup(() -> Fd.CWD.remove(Name.of(path)));
    }

    /** Leaves removal to {@link #close} alone, for an owner that has other things to undo first. */
    public void keepAtExit() {
        removal.cancel();
    }

    public String path() {
        return path;
    }

    /** The directory by a path that is plain ASCII, for this process only. */
    public String procPath() {
        return directory.procPath();
    }

    @Override
    public void close() throws IOException {
        directory.close();
        removal.cancel();
        removal.close();
        Fd.CWD.remove(Name.of(path));
    }
}
