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
 * One byte stands for its source. The other byte is in a range that belongs to that source, at an offset that grows with the
 * logarithm of the mount's limit. That offset is called a step. Any thread may call.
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

    private OtherMounts(Fd lockFile, int ownStep) {
        this.lockFile = lockFile;
        this.ownStep = ownStep;
        locks = new ByteLocks(lockFile);
    }

    /** Makes this mount and its limit known to the other mounts, until the lock file is closed. */
    static OtherMounts announce(Fd lockFile, CacheKey source, long limitBytes) throws ErrnoException {
        int step = (int) (Math.log((double) Math.max(1, limitBytes)) / Math.log(2) * STEPS_PER_DOUBLING);
        OtherMounts mounts = new OtherMounts(lockFile, step);
        mounts.locks.share(rangeOf(source) + step);
        mounts.locks.share(source.lockPosition());
        return mounts;
    }

    /** Whether another mount of this source is running. */
    boolean anyServes(CacheKey source) throws ErrnoException {
        return locks.isHeldElsewhere(source.lockPosition());
    }

    /** Whether another mount of this source is running with a larger limit, or without having announced its limit. */
    boolean anyServesWithLargerLimit(CacheKey source) throws ErrnoException {
        int larger = ownStep + STEPS_TO_BE_LARGER;
        return anyServes(source)
                && (isLocked(rangeOf(source) + larger, RANGE_BYTES - larger) || !isLocked(rangeOf(source), larger));
    }

    private boolean isLocked(long start, long length) throws ErrnoException {
        return new RangeLock(RangeLock.EXCLUSIVE, start, length, 0)
                        .conflictOn(lockFile)
                        .type()
                != RangeLock.UNLOCKED;
    }

    private static long rangeOf(CacheKey source) {
        return FIRST_RANGE + ((source.high() >>> 3) & -RANGE_BYTES);
    }
}
