package io.balefs.autopack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.StatFs;
import io.balefs.util.HumanFormat;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;

/**
 * Keeps a packer from filling a filesystem that its job may need. The pack may take half of the free space at its place.
 * That is checked against an estimate before anything is copied, and the packer also stops if three quarters of the space
 * go while it writes. One thread at a time uses the checks of the pack's place.
 */
final class SpaceGuard {
    static final String OTHER_PLACE = "set BALEFS_PACK_DIR to a shared directory";

    private static final long MIN_SCRATCH_BYTES = 64 << 20;
    private static final long SCRATCH_BYTES_PER_ENTRY = 512;
    private static final long MAX_UNCHECKED_BYTES = 64 << 20;

    private final String packPath;
    private final SourceMetrics metrics;
    private long floorBytes;
    private long uncheckedBytes;

    /** The pack's filesystem is too full. Unpublished work is then deleted, to give its space back. */
    static final class NoRoomException extends IOException {
        NoRoomException(String cause) {
            super(cause + "; free some space, or " + OTHER_PLACE + " with room");
        }
    }

    SpaceGuard(String packPath, SourceMetrics metrics) {
        this.packPath = packPath;
        this.metrics = metrics;
    }

    /** Throws unless the temporary directory has room for the packer's tables of this many more entries. */
    static void requireScratch(long entries) throws UserError {
        String path = TemporaryDirectory.defaultParent();
        String remedy = "; set TMPDIR to a local disk with room";
        long neededBytes = MIN_SCRATCH_BYTES + SCRATCH_BYTES_PER_ENTRY * entries;
        try (Fd directory = Fd.open(path, Fd.O_PATH | Fd.O_DIRECTORY)) {
            long freeBytes = freeBytes(directory.statFs());
            if (freeBytes < neededBytes) {
                throw new UserError("the packer needs " + HumanFormat.size(neededBytes) + " in " + path + ", which has "
                        + HumanFormat.size(freeBytes) + " free" + remedy);
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot use the temporary directory " + path + ": " + e.getMessage() + remedy);
        }
    }

    void beforeCopying(long estimatedBytes) throws IOException {
        long freeBytes = freeBytesForPack();
        if (estimatedBytes > freeBytes / 2) {
            throw new NoRoomException("the pack needs about " + HumanFormat.size(estimatedBytes)
                    + ", which is more than half of the " + HumanFormat.size(freeBytes) + " free at " + packPath);
        }
        floorBytes = freeBytes / 4;
    }

    void beforeWriting(long bytes) throws IOException {
        uncheckedBytes += bytes;
        if (uncheckedBytes >= Math.min(MAX_UNCHECKED_BYTES, floorBytes / 4)) {
            uncheckedBytes = 0;
            long freeBytes = freeBytesForPack();
            if (freeBytes - bytes < floorBytes) {
                throw new NoRoomException("only " + HumanFormat.size(freeBytes) + " are left at " + packPath);
            }
        }
    }

    private long freeBytesForPack() throws IOException {
        try (PosixSource pack = PosixSource.open(packPath, metrics)) {
            return freeBytes(pack.statFs());
        }
    }

    /** Some FUSE filesystems report no size at all. */
    private static long freeBytes(StatFs filesystem) {
        return filesystem.blocks() == 0 ? Long.MAX_VALUE : filesystem.availableBytes();
    }
}
