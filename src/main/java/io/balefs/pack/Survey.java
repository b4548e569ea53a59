package io.balefs.pack;

import io.balefs.source.Globs;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.sys.Clock;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * What the crawl and the reads of one run share.
 *
 * @param exposed set once something that an earlier run packed may no longer be shown to the pack's readers
 */
record Survey(
        Source source,
        Audience audience,
        Globs excluded,
        Memory memory,
        Tally tally,
        Clock clock,
        AtomicBoolean exposed) {
    boolean excludes(SourcePath path) {
        return path.parent() != null && excluded.matches(path.parent(), path.name());
    }

    void leaveOut(Tally.Reason reason, SourcePath path) throws IOException {
        tally.leaveOut(reason, path);
        Memory.Known known =
                reason == Tally.Reason.RESTRICTED || reason == Tally.Reason.UNREADABLE ? memory.recall(path) : null;
        if (known != null
                && (known.entry().kind() == PackEntry.Kind.PACKED
                        || known.entry().kind() == PackEntry.Kind.SUBDIRECTORY)) {
            exposed.set(true);
        }
    }
}
