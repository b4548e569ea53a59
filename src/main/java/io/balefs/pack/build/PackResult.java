package io.balefs.pack.build;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a run of the packer did or, in a dry run, would do.
 *
 * @param files those in the pack afterwards, of {@code bytes} in all
 * @param packBytesWritten of shards, sums and the index
 * @param notes sentences for the user
 */
public record PackResult(
        State state,
        long files,
        long bytes,
        long shards,
        long packBytesWritten,
        boolean complete,
        @Nullable String whyPrivate,
        List<String> notes) {
    /** How a run ended. */
    public enum State {
        PUBLISHED,
        UNCHANGED,
        PLANNED,
        /** This task's share is done, and another task publishes. */
        SHARE_DONE
    }
}
