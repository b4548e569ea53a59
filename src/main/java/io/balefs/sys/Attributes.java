package io.balefs.sys;

import java.nio.ByteBuffer;

/**
 * What {@code stat} says about a file.
 *
 * <pre>
 * Stored form, little-endian, 88 bytes
 *  0 u32 mode     4 u32 uid      8 u32 gid     12 u32 links    16 u32 device   20 u32 rdev
 * 24 u64 inode   32 u64 size    40 u64 blocks
 * 48 i64 atime   56 i64 mtime   64 i64 ctime   72, 76, 80 u32 their nanoseconds   84 u32 block size
 * </pre>
 *
 * @param device the filesystem's number; the source reports its own as 0, since that number differs between nodes
 * @param rdev a special file's device, in the kernel's 32-bit encoding
 */
public record Attributes(
        int mode,
        int uid,
        int gid,
        int links,
        int device,
        int rdev,
        long inode,
        long size,
        long blocks,
        long atime,
        long mtime,
        long ctime,
        int atimeNsec,
        int mtimeNsec,
        int ctimeNsec,
        int blockSize) {

    public static final int BYTES = 88;
    public static final int TYPE_MASK = 0170000;
    public static final int FIFO = 0010000;
    public static final int CHARACTER_DEVICE = 0020000;
    public static final int DIRECTORY = 0040000;
    public static final int BLOCK_DEVICE = 0060000;
    public static final int REGULAR = 0100000;
    public static final int SYMLINK = 0120000;
    public static final int SOCKET = 0140000;

    /** Stands in where nothing is known. It is not the same version as any real file. */
    public static final Attributes NONE = read(ByteBuffer.allocate(BYTES), 0);

    static final int STATX_BYTES = 256;

    public static Attributes read(ByteBuffer in, int at) {
        return new Attributes(
                in.getInt(at),
                in.getInt(at + 4),
                in.getInt(at + 8),
                in.getInt(at + 12),
                in.getInt(at + 16),
                in.getInt(at + 20),
                in.getLong(at + 24),
                in.getLong(at + 32),
                in.getLong(at + 40),
                in.getLong(at + 48),
                in.getLong(at + 56),
                in.getLong(at + 64),
                in.getInt(at + 72),
                in.getInt(at + 76),
                in.getInt(at + 80),
                in.getInt(at + 84));
    }

    /** Reads a {@code struct statx}, giving the device relative to {@code homeDevice}. */
    static Attributes fromStatx(ByteBuffer in, int at, int homeDevice) {
        return new Attributes(
                Short.toUnsignedInt(in.getShort(at + 28)),
                in.getInt(at + 20),
                in.getInt(at + 24),
                in.getInt(at + 16),
                encodeDevice(in.getInt(at + 136), in.getInt(at + 140)) ^ homeDevice,
                encodeDevice(in.getInt(at + 128), in.getInt(at + 132)),
                in.getLong(at + 32),
                in.getLong(at + 40),
                in.getLong(at + 48),
                in.getLong(at + 64),
                in.getLong(at + 112),
                in.getLong(at + 96),
                in.getInt(at + 72),
                in.getInt(at + 120),
                in.getInt(at + 104),
                in.getInt(at + 4));
    }

    /** Reads the kernel's {@code struct stat}, whose first fields are in another order on Arm. */
    static Attributes fromStat(ByteBuffer in, int at, int homeDevice) {
        return new Attributes(
                in.getInt(at + (Host.ARM ? 16 : 24)),
                in.getInt(at + (Host.ARM ? 24 : 28)),
                in.getInt(at + (Host.ARM ? 28 : 32)),
                in.getInt(at + (Host.ARM ? 20 : 16)),
                in.getInt(at) ^ homeDevice,
                in.getInt(at + (Host.ARM ? 32 : 40)),
                in.getLong(at + 8),
                in.getLong(at + 48),
                in.getLong(at + 64),
                in.getLong(at + 72),
                in.getLong(at + 88),
                in.getLong(at + 104),
                in.getInt(at + 80),
                in.getInt(at + 96),
                in.getInt(at + 112),
                in.getInt(at + 56));
    }

    public static int encodeDevice(int major, int minor) {
        return (minor & 0xFF) | (major << 8) | ((minor & ~0xFF) << 12);
    }

    /** Appends the stored form to a little-endian buffer. */
    public void write(ByteBuffer out) {
        out.putInt(mode).putInt(uid).putInt(gid).putInt(links).putInt(device).putInt(rdev);
        out.putLong(inode).putLong(size).putLong(blocks);
        out.putLong(atime).putLong(mtime).putLong(ctime);
        out.putInt(atimeNsec).putInt(mtimeNsec).putInt(ctimeNsec).putInt(blockSize);
    }

    /** A builder in which every attribute is 0. */
    public static Builder builder() {
        return NONE.toBuilder();
    }

    public Builder toBuilder() {
        return new Builder(this);
    }

    public Attributes withIdentity(long newInode, int newLinks) {
        return toBuilder().inode(newInode).links(newLinks).build();
    }

    /** Does without the builder, because a writable mount in a user namespace calls this for every reply. */
    public Attributes withOwner(int newUid, int newGid) {
        return new Attributes(
                mode, newUid, newGid, links, device, rdev, inode, size, blocks, atime, mtime, ctime, atimeNsec,
                mtimeNsec, ctimeNsec, blockSize);
    }

    public Attributes withCtimeNanos(long nanos) {
        return toBuilder()
                .ctime(nanos / 1_000_000_000, (int) (nanos % 1_000_000_000))
                .build();
    }

    /** The inode number that a mount reports for this file. */
    public long visibleInode() {
        return visibleInode(device, inode);
    }

    /**
     * The source's own inode number. A file on another filesystem below the source gets its device mixed in, because
     * that filesystem's numbers could clash with the source's.
     */
    public static long visibleInode(int device, long inode) {
        return device == 0 ? inode : inode ^ (device * 0x9E3779B97F4A7C15L & 0x7FFF_FF00_0000_0000L);
    }

    public long ctimeNanos() {
        return ctime * 1_000_000_000 + ctimeNsec;
    }

    public long mtimeNanos() {
        return mtime * 1_000_000_000 + mtimeNsec;
    }

    /**
     * A hash of the fields that {@link #sameVersion} compares. Different versions almost certainly have different
     * digests.
     */
    public long versionDigest() {
        ByteBuffer fields = ByteBuffer.allocate(6 * Long.BYTES)
                .putLong(mode)
                .putLong(inode)
                .putLong(size)
                .putLong(mtimeNanos())
                .putLong(ctime)
                .putLong(ctimeNsec);
        return new Name(fields.array()).hash();
    }

    public int type() {
        return mode & TYPE_MASK;
    }

    public boolean isDirectory() {
        return type() == DIRECTORY;
    }

    public boolean isRegular() {
        return type() == REGULAR;
    }

    public boolean isSymlink() {
        return type() == SYMLINK;
    }

    /**
     * Whether both describe one version of one file. The inode number counts because timestamps can be whole seconds:
     * after two directories swap names, nothing else tells their files of equal size apart.
     */
    public boolean sameVersion(Attributes other) {
        return inode == other.inode && sameVersionIgnoringInode(other);
    }

    /** As {@link #sameVersion}, for filesystems that make up inode numbers as they go. */
    public boolean sameVersionIgnoringInode(Attributes other) {
        return sameData(other) && mode == other.mode && ctime == other.ctime && ctimeNsec == other.ctimeNsec;
    }

    public boolean sameData(Attributes other) {
        return size == other.size && mtime == other.mtime && mtimeNsec == other.mtimeNsec;
    }

    /**
     * When this version becomes <em>settled</em>: from then on, any further change must alter the timestamps. Until
     * then the file could change again within the same tick of the clock. The result allows one second for the skew of
     * the server's clock, and another if timestamps are whole seconds.
     */
    public long settlesAtEpochMillis() {
        return ctime * 1000 + (ctimeNsec == 0 ? 2000 : 1000 + ctimeNsec / 1_000_000);
    }

    /** Sets attributes by name. Building costs an extra object, so code that runs for each request avoids this class. */
    public static final class Builder {
        private int mode;
        private int uid;
        private int gid;
        private int links;
        private int device;
        private int rdev;
        private long inode;
        private long size;
        private long blocks;
        private long atime;
        private long mtime;
        private long ctime;
        private int atimeNsec;
        private int mtimeNsec;
        private int ctimeNsec;
        private int blockSize;

        private Builder(Attributes from) {
            mode = from.mode;
            uid = from.uid;
            gid = from.gid;
            links = from.links;
            device = from.device;
            rdev = from.rdev;
            inode = from.inode;
            size = from.size;
            blocks = from.blocks;
            atime = from.atime;
            mtime = from.mtime;
            ctime = from.ctime;
            atimeNsec = from.atimeNsec;
            mtimeNsec = from.mtimeNsec;
            ctimeNsec = from.ctimeNsec;
            blockSize = from.blockSize;
        }

        public Builder mode(int mode) {
            this.mode = mode;
            return this;
        }

        public Builder owner(int uid, int gid) {
            this.uid = uid;
            this.gid = gid;
            return this;
        }

        public Builder links(int links) {
            this.links = links;
            return this;
        }

        public Builder device(int device) {
            this.device = device;
            return this;
        }

        public Builder rdev(int rdev) {
            this.rdev = rdev;
            return this;
        }

        public Builder inode(long inode) {
            this.inode = inode;
            return this;
        }

        public Builder size(long size) {
            this.size = size;
            return this;
        }

        public Builder blocks(long blocks) {
            this.blocks = blocks;
            return this;
        }

        public Builder atime(long seconds, int nanos) {
            atime = seconds;
            atimeNsec = nanos;
            return this;
        }

        public Builder mtime(long seconds, int nanos) {
            mtime = seconds;
            mtimeNsec = nanos;
            return this;
        }

        public Builder ctime(long seconds, int nanos) {
            ctime = seconds;
            ctimeNsec = nanos;
            return this;
        }

        public Builder blockSize(int blockSize) {
            this.blockSize = blockSize;
            return this;
        }

        public Attributes build() {
            return new Attributes(
                    mode, uid, gid, links, device, rdev, inode, size, blocks, atime, mtime, ctime, atimeNsec, mtimeNsec,
                    ctimeNsec, blockSize);
        }
    }
}
