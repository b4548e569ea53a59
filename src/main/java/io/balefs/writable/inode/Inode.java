package io.balefs.writable.inode;

import io.balefs.sys.Attributes;
import io.balefs.vfs.Vfs;

/**
 * One inode of the source that the kernel knows, as the {@link InodeTable} had it at one moment.
 *
 * @param number the source's inode number
 * @param bound the cache's id for it, or 0 if the source has to be asked about it
 * @param stamp for a bound file, the digest of its version; for a directory, the count of moves when it was bound
 * @param contents for a bound file, the {@link #contentsDigest} of its version, or 0 if an older daemon bound it
 */
public record Inode(long id, long number, int type, int flags, long bound, long stamp, int contents) {
    /** A directory in which this mount has changed something. */
    public static final int WRITTEN = 1;
    /** A directory that has such a one below it. */
    public static final int ABOVE_WRITTEN = 2;
    /** A directory from below which the cache has served a file. */
    public static final int DATASET = 4;
    /** Opening it for reading needs no word from the source. */
    public static final int READABLE = 8;
    /** Its inode number now stands for another node. */
    static final int RETIRED = 16;
    /** A small bound file that has never been opened. */
    public static final int UNREAD = 32;

    public boolean has(int anyOf) {
        return (flags & anyOf) != 0;
    }

    /** Whether its misses and its listing must come from the source. */
    public boolean isMarked() {
        return has(WRITTEN | ABOVE_WRITTEN);
    }

    public boolean isDirectory() {
        return type == Attributes.DIRECTORY;
    }

    public boolean isBoundFile() {
        return bound != 0 && !isDirectory();
    }

    /** The root stands for whichever directory is the source's root now, so it has no inode number of its own. */
    public boolean is(Attributes file) {
        return (id == Vfs.ROOT || number == file.visibleInode()) && type == file.type();
    }

    /** For a bound file, whether its bytes are still those that it was bound with. A new link or mode does not count. */
    public boolean hasContentsOf(Attributes file) {
        return contents == 0 ? stamp == file.versionDigest() : contents == contentsDigest(file);
    }

    /** A digest of what a write changes, which is never 0. */
    public static int contentsDigest(Attributes file) {
        long mixer = 0x9E3779B97F4A7C15L;
        return (int) ((((file.inode() * mixer + file.size()) * mixer + file.mtimeNanos()) * mixer) >>> 32) | 1;
    }
}
