package io.balefs.pack.build;

import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * What a packer needs from its caller in order to work in the background of a job. Any of the packer's threads may call.
 *
 * <p>Such a packer may be stopped at any time, so one pack can take many runs, which form a <em>series</em>. A run saves its
 * work at frequent {@link Checkpoints}, and takes the listings and entries that earlier runs of its series have saved
 * without asking the source again. Otherwise a series of short runs would spend all its time on checking.
 */
public interface BackgroundHost {
    /** When the series began, which also names the series. No entry of the pack is older than this. */
    long seriesStartedAtMillis();

    /** The directory in which the packer makes its temporary tables. */
    String scratchPath();

    /** Whether the packer should save its work and end with an {@link java.io.InterruptedIOException}. */
    boolean isStopping();

    /** Is called before a directory is listed, and throws to end the run. */
    void beforeListing(SourcePath directory) throws IOException;

    /** Is called after the crawl with an estimate of what is left to write, and throws to end the run. */
    void beforeCopying(long entries, long estimatedBytes) throws IOException;

    /** Is called before a member goes into a shard. It may wait, and throws to end the run. */
    void beforeWriting(long bytes) throws IOException;

    /** The bytes of exactly this version of a small file if this node has them, and otherwise null. */
    byte @Nullable [] cachedBytes(SourcePath path, Attributes version);

    /** Offers the bytes of a small file that the packer had to read from the source. */
    void offerBytes(SourcePath path, Attributes version, byte[] bytes);
}
