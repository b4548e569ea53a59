package io.balefs.vfs.api;

import io.balefs.cache.chunk.Blob;
import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** What a mount's filesystem does for the other members of its group. Any thread may call that is not needed to answer requests. */
public interface GroupView {
    /** The blob with this name, or null if the mount does not have that version. */
    @Nullable
    Blob findBlob(SharedName name) throws IOException;

    /** Checks a directory unless a check of at most this age is remembered. Returns null if there is no version to confirm. */
    @MayRestart
    @Nullable
    Sighting see(SourcePath directory, long maxAgeNanos) throws IOException;

    /** Finds out on the source about a change that another member has announced. */
    void hear(Change change) throws IOException;
}
