package io.balefs.cache.disk;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.RangeLock;

/**
 * The other running mounts that use the cache directory: which sources they serve, and how large their limits are.
 *
 * <p>Each mount announces itself with shared locks on bytes of the directory's lock file, which end with its process.
 * One byte stands for its source. The other is in a range that belongs to that source, at an offset that grows with the
 * logarithm of the mount's limit.
 */
final class OtherMounts {
    /** The ranges start above every {@link CacheKey#lockPosition}. */
    private static final long FIRST_RANGE = 1L << 62;

    private static final int STEPS_PER_DOUBLING = 8;
    private static final int RANGE_BYTES = Long.SIZE * STEPS_PER_DOUBLING;

    /** Default limits follow the free space and so differ a little. Limits in adjacent steps count as equal. */
    private static final int STEPS_TO_BE_LARGER = 2;

    private final Fd lockFile;
    private final ByteLocks locks;
    private final int ownStep;

    /** Announces this mount. */
    OtherMounts(Fd lockFile, CacheKey source, long limitBytes) throws ErrnoException {
        this.lockFile = lockFile;
        locks = new ByteLocks(lockFile);
        ownStep = (int) (Math.log((double) Math.max(1, limitBytes)) / Math.log(2) * STEPS_PER_DOUBLING);
        locks.share(rangeOf(source) + ownStep);
        locks.share(source.lockPosition());
    }

    /** Whether another mount of this source is running. */
    boolean serve(CacheKey source) throws ErrnoException {
        return locks.isHeldElsewhere(source.lockPosition());
    }

    /** Whether another mount of this source is running with a larger limit, or without having announced its limit. */
    boolean serveWithLargerLimit(CacheKey source) throws ErrnoException {
        int larger = ownStep + STEPS_TO_BE_LARGER;
        return serve(source)
                && (isLocked(rangeOf(source) + larger, RANGE_BYTES - larger) || !isLocked(rangeOf(source), larger));
    }

    private boolean isLocked(long start, long length) throws ErrnoException {
        return new RangeLock(RangeLock.EXCLUSIVE, start, length, 0)
                        .obstacleOn(lockFile)
                        .type()
                != RangeLock.UNLOCKED;
    }

    private static long rangeOf(CacheKey source) {
        return FIRST_RANGE + ((source.high() >>> 3) & -RANGE_BYTES);
    }
}
