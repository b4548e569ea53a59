package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.StatFs;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * The open root directory of a {@code PosixSource}. A mount replaces this object when the source's path comes to lead
 * to another directory. Calls that are under way hold the old object, and its descriptor is closed after the last of
 * them.
 */
final class SourceRoot implements AutoCloseable {
    /** The flags for opening each directory along a path. */
    static final int WALK_FLAGS = Fd.O_PATH | Fd.O_DIRECTORY | Fd.O_NOFOLLOW;

    final Fd fd;

    /** The root's attributes when it was opened, with its real device number. */
    final Attributes attributes;

    /** The source counts as one user, and so does each call that is under way. */
    private final AtomicInteger users = new AtomicInteger(1);

    private volatile @Nullable StatFs filesystem;
    private volatile boolean refusesDirectReads;

    SourceRoot(Fd fd, Attributes attributes) {
        this.fd = fd;
        this.attributes = attributes;
    }

    /** Opens a directory that this user can list and enter. */
    @MayRestart
    static SourceRoot open(String path, SourceMetrics metrics) throws IOException {
        Fd fd = metrics.measure(Call.OPEN, path, () -> Fd.open(path + "/.", Fd.O_RDONLY | Fd.O_DIRECTORY));
        try {
            return new SourceRoot(fd, metrics.measure(Call.STAT, path, fd::stat));
        } catch (IOException e) {
            fd.close();
            throw e;
        }
    }

    boolean isSameDirectory(Attributes other) {
        return attributes.device() == other.device() && attributes.inode() == other.inode();
    }

    /** The answer to the first {@code statfs} of this root. It is meant only for telling the filesystem's type. */
    @MayRestart
    StatFs filesystem(SourceMetrics metrics) throws IOException {
        StatFs known = filesystem;
        if (known == null) {
            known = metrics.measure(Call.STATFS, SourcePath.ROOT, fd::statFs);
            filesystem = known;
        }
        return known;
    }

    boolean refusesDirectReads() {
        return refusesDirectReads;
    }

    void noteRefusedDirectRead() {
        refusesDirectReads = true;
    }

    /** Adds a user, who must call {@link #close}. Returns false if the descriptor has been closed already. */
    boolean retain() {
        return users.getAndUpdate(count -> count == 0 ? 0 : count + 1) > 0;
    }

    @Override
    public void close() {
        if (users.decrementAndGet() == 0) {
            fd.close();
        }
    }
}
