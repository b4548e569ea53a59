package io.balefs.vfs.meta;

import io.balefs.index.NestedPackRecord;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * What a mount has done to find the pack of one directory below its root. Only directories on the way to unpacked files,
 * and those with a pack, have one. The monitor lets one thread at a time look, and is held while waiting for the source.
 * Other threads read the fields without it, and a lost update to {@link #asks} does no harm.
 */
public final class PackLookout {
    /** The moment of a look: the count of requests to look again, the time, and a sequence number of the parent. */
    public record Moment(long round, long atNanos, long parentSequence) {}

    /** How often the source has been asked about this directory's tree for want of a pack, up to a small limit. */
    public final AtomicInteger asks = new AtomicInteger();

    /** The last complete look, with the parent's {@code treeValidFrom}. */
    public volatile @Nullable Moment lastLook;

    /** When nothing was last found beside the directory, with the parent's {@code changedSequence}. */
    public volatile @Nullable Moment lastMiss;

    /** Whether the next probe has been paid for, so that the readers who share it do not each pay. */
    public volatile boolean hasPaidForProbe;

    /** The path of what has been found beside the directory, and may be a pack. */
    public volatile @Nullable String besidePath;

    /** The pack that has been counted as used. */
    public volatile @Nullable NestedPackRecord counted;

    /** Stands for the manifests that have been judged, so that they are not read again. Only a look uses this. */
    volatile List<?> judged = List.of();
}
