package io.balefs.pack.build;

import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What a run of the packer or the importer did or, in a dry run, would do.
 *
 * @param files how many packed files the pack has afterwards
 * @param bytes the total size of those files
 * @param packBytesWritten the size of the shards, sums files and index that this run wrote
 * @param whyPrivate see {@link PackPermissions#whyPrivate}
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

    public PackResult withNote(String note) {
        return new PackResult(
                state,
                files,
                bytes,
                shards,
                packBytesWritten,
                complete,
                whyPrivate,
                Stream.concat(notes.stream(), Stream.of(note)).toList());
    }
}
