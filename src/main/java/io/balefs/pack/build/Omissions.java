package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.build.PackProgress.Reason;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.util.UserError;
import java.io.IOException;

/**
 * Decides which paths are excluded from the pack, and records every path that is left out. The threads that crawl and
 * the threads that read share it.
 */
final class Omissions {
    private final Globs excluded;
    private final PreviousPack previous;
    private final PackProgress progress;
    private volatile boolean exposesRestrictedFiles;

    Omissions(Globs excluded, PreviousPack previous, PackProgress progress) {
        this.excluded = excluded;
        this.previous = previous;
        this.progress = progress;
    }

    /**
     * Why a path that failed is left out. Any error that is not about this one path ends the run, so that a failing
     * source cannot replace a good pack.
     */
    static Reason reasonFor(ErrnoException error, PosixSource source, SourcePath path) throws UserError {
        if (error.isDenied()) {
            return Reason.UNREADABLE;
        }
        if (error.isAbsent() || error.is(Errno.ELOOP) || error.is(Errno.ESTALE)) {
            return Reason.CHANGED;
        }
        throw new UserError("cannot read " + source.location() + "/" + path, error);
    }

    boolean isExcluded(SourcePath path) {
        return path.parent() != null && excluded.matches(path.parent(), path.name());
    }

    /** Records that a path is left out, and returns the entry that the index gets for it. */
    PackEntry leaveOut(int directory, SourcePath path, Reason reason) throws IOException {
        progress.leaveOut(reason, path);
        PreviousPack.Known known =
                reason == Reason.RESTRICTED || reason == Reason.UNREADABLE ? previous.find(path) : null;
        if (known != null && (known.entry().isPacked() || known.entry().kind() == PackEntry.Kind.SUBDIRECTORY)) {
            exposesRestrictedFiles = true;
        }
        return PackEntry.nameOnly(directory, path.name());
    }

    /** Records a file that is too large to pack. The index still gets its attributes. */
    void leaveBytesOnSource(SourcePath path) {
        progress.leaveOut(Reason.LARGE, path);
    }

    /** Whether an earlier run's shards hold something that the pack's audience may no longer read on the source. */
    boolean exposesRestrictedFiles() {
        return exposesRestrictedFiles;
    }
}
