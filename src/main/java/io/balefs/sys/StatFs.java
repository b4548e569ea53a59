package io.balefs.sys;

import java.nio.ByteBuffer;
import java.util.Set;

/** What {@code statfs} says about a filesystem. The block counts are in units of {@code fragmentBytes}. */
public record StatFs(
        long type,
        long blockBytes,
        long blocks,
        long freeBlocks,
        long availableBlocks,
        long files,
        long freeFiles,
        long nameBytes,
        long fragmentBytes) {

    static final int STATFS_BYTES = 120;

    private static final long NFS = 0x6969L;
    private static final long FUSE = 0x65735546L;
    private static final Set<Long> SMB = Set.of(0xFF534D42L, 0xFE534D42L);

    /** Lustre, NFS, CephFS, Weka, GPFS, BeeGFS, PanFS, AFS and 9P. */
    private static final Set<Long> CLUSTER = Set.of(
            0x0BD00BD0L,
            NFS,
            0x00C36400L,
            0x18031977L,
            0x47504653L,
            0x19830326L,
            0xAAD7AAEAL,
            0x5346414FL,
            0x01021997L);

    static StatFs fromStatfs(ByteBuffer in, int at) {
        return new StatFs(
                in.getLong(at) & 0xFFFFFFFFL,
                in.getLong(at + 8),
                in.getLong(at + 16),
                in.getLong(at + 24),
                in.getLong(at + 32),
                in.getLong(at + 40),
                in.getLong(at + 48),
                in.getLong(at + 64),
                in.getLong(at + 72));
    }

    public long availableBytes() {
        return availableBlocks * fragmentBytes;
    }

    /** Whether the data may be on another machine. Any FUSE filesystem counts. */
    public boolean isRemote() {
        return CLUSTER.contains(type) || !hasStableInodes();
    }

    public boolean isNfs() {
        return type == NFS;
    }

    public boolean isFuse() {
        return type == FUSE;
    }

    /** FUSE and SMB clients may give a file a new inode number whenever the kernel forgets it. */
    public boolean hasStableInodes() {
        return type != FUSE && !SMB.contains(type);
    }
}
