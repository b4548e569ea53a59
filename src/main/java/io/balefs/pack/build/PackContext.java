package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.source.Globs;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.util.Clock;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * What the crawl and the reads of one run share.
 *
 * @param exposed set once something that an earlier run packed may no longer be shown to the pack's readers
 */
record PackContext(
        PosixSource source,
        PackPermissions permissions,
        Globs excluded,
        PreviousPack previous,
        PackProgress progress,
        Clock clock,
        AtomicBoolean exposed) {
    boolean excludes(SourcePath path) {
        return path.parent() != null && excluded.matches(path.parent(), path.name());
    }

    void leaveOut(PackProgress.Reason reason, SourcePath path) throws IOException {
        progress.leaveOut(reason, path);
        PreviousPack.Known known = reason == PackProgress.Reason.RESTRICTED || reason == PackProgress.Reason.UNREADABLE
                ? previous.recall(path)
                : null;
        if (known != null
                && (known.entry().kind() == PackEntry.Kind.PACKED
                        || known.entry().kind() == PackEntry.Kind.SUBDIRECTORY)) {
            exposed.set(true);
        }
    }
}
