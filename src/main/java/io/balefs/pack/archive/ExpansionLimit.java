package io.balefs.pack.archive;

import io.balefs.util.HumanFormat;

/**
 * Keeps small archives from filling a disk. All the archives of an import, and those inside them, share one limit. Bytes
 * are counted where they are made: by a decompressor, by a member of a zip or a 7z, and by the holes of a sparse file.
 */
final class ExpansionLimit {
    private static final double MAX_RATIO = 2000;

    private final long allowanceBytes;
    private final boolean sizeIsKnown;
    private long archiveBytes;
    private double expandedBytes;

    /** {@code sizeIsKnown} is false if an archive is a pipe, whose bytes are added as they arrive. */
    ExpansionLimit(long archiveBytes, boolean sizeIsKnown, long allowanceBytes) {
        this.archiveBytes = archiveBytes;
        this.sizeIsKnown = sizeIsKnown;
        this.allowanceBytes = allowanceBytes;
    }

    static ExpansionLimit none() {
        return new ExpansionLimit(0, false, Long.MAX_VALUE);
    }

    void addArchiveBytes(long count) {
        archiveBytes += count;
    }

    void charge(long bytes) throws ArchiveException {
        expandedBytes += (double) bytes;
        require(expandedBytes);
    }

    /** Refuses a member that can never fit, before any of it is written. */
    void requireRoomFor(long bytes) throws ArchiveException {
        if (sizeIsKnown) {
            require((double) bytes);
        }
    }

    private void require(double bytes) throws ArchiveException {
        if (bytes > (double) allowanceBytes + MAX_RATIO * (double) archiveBytes) {
            throw new ArchiveException(
                    "the archives expand beyond 2,000 times their size plus " + HumanFormat.size(allowanceBytes),
                    "If you expect that, raise --max-expansion");
        }
    }
}
