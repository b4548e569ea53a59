package io.balefs.vfs;

import io.balefs.sys.Attributes;

/**
 * The answer to a lookup, with how long the kernel may keep it. Id 0 says that the name does not exist.
 *
 * @param size as it is to be shown; for a symlink, the exact length of the target
 */
public record Entry(long id, Attributes attributes, long size, long nameTtlNanos, long attributesTtlNanos) {
    /** Longer than any mount lasts. */
    public static final long FOREVER = Long.MAX_VALUE / 4;

    static Entry absent(long ttlNanos) {
        return new Entry(0, Attributes.NONE, 0, ttlNanos, 0);
    }

    /** A file's id names one version, so its attributes never expire; only the name does. */
    static Entry of(FileNode file, long ttlNanos) {
        long size = file.attributes().isSymlink()
                ? file.target().bytes().length
                : file.attributes().size();
        return new Entry(file.id(), file.attributes(), size, ttlNanos, FOREVER);
    }

    public boolean exists() {
        return id != 0;
    }

    public long inode() {
        return inodeOf(attributes.device(), attributes.inode());
    }

    /** The source's own number, unless the file is on another filesystem, whose numbers could clash with it. */
    static long inodeOf(int device, long inode) {
        return device == 0 ? inode : inode ^ (device * 0x9E3779B97F4A7C15L & 0x7FFF_FF00_0000_0000L);
    }
}
