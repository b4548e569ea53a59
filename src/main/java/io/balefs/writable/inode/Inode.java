package io.balefs.writable.inode;

import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;

/**
 * An immutable copy of one entry of the {@link InodeTable}, whose essay defines the ids and states.
 *
 * @param id the inodeId
 * @param number the source's inode number, as {@link Attributes#visibleInode} gives it
 * @param type the type bits of the mode
 * @param flags the bits of each {@link Flag} that is set
 * @param cacheId the id under which the cache knows this inode, or {@link #UNBOUND}
 * @param versionDigest for a file, the {@link Attributes#versionDigest} that it was last bound with, which unbinding
 *     keeps; 0 for a directory
 * @param contentsDigest for a file, the {@link #contentsDigestOf} that same version
 * @param movesWhenBound for a directory, the value of {@link InodeTable#directoryMoves} when it was bound; 0 for a file
 */
public record Inode(
        long id,
        long number,
        int type,
        int flags,
        long cacheId,
        long versionDigest,
        int contentsDigest,
        long movesWhenBound) {
    /** The inodeId of the mount's root. FUSE fixes this value. */
    public static final long ROOT_ID = 1;

    /** A value that no inodeId has. */
    public static final long NO_ID = 0;

    /** The cacheId of an inode that only the source can answer for. */
    public static final long UNBOUND = 0;

    /** The contents digest of a directory, and of a file that was bound by a release that did not store one. */
    static final int NO_CONTENTS_DIGEST = 0;

    /** The stored flags of an inode. */
    public enum Flag {
        /** This mount has changed the directory, its entries or a file in it. */
        WRITTEN(1),
        /** The directory is an ancestor of a {@link #WRITTEN} directory. */
        WRITTEN_BELOW(2),
        /** The cache has served a file from this directory or from a directory below it. */
        CACHED_FILES_BELOW(4),
        /** The mode lets the mounting user read the inode, so opening it for reading need not ask the source. */
        READABLE(8),
        /** The inode number no longer leads to this inode, because the file was removed or replaced. */
        RETIRED(16),
        /** A small bound file that has never been opened. Its first open may put its data into the page cache. */
        PRELOADABLE(32);

        final int bit;

        Flag(int bit) {
            this.bit = bit;
        }
    }

    public boolean has(Flag flag) {
        return (flags & flag.bit) != 0;
    }

    /** Whether this mount has written in or below the directory. The source then answers for its listing and misses. */
    public boolean isModified() {
        return has(Flag.WRITTEN) || has(Flag.WRITTEN_BELOW);
    }

    public boolean isDirectory() {
        return type == Attributes.DIRECTORY;
    }

    public boolean isBound() {
        return cacheId != UNBOUND;
    }

    public boolean isBoundFile() {
        return isBound() && !isDirectory();
    }

    /**
     * Whether the attributes have this inode's number and type. The root stands for whichever directory is the source's
     * root at the moment, so it matches any number.
     */
    public boolean matches(Attributes file) {
        return (id == ROOT_ID || number == file.visibleInode()) && type == file.type();
    }

    /** Throws ESTALE if a bound file's bytes have changed since it was bound. A new hard link or mode is no change. */
    public void requireSameContents(Attributes file) throws ErrnoException {
        boolean same = contentsDigest == NO_CONTENTS_DIGEST
                ? versionDigest == file.versionDigest()
                : contentsDigest == contentsDigestOf(file);
        if (!same) {
            throw new ErrnoException(Errno.ESTALE);
        }
    }

    /** A digest of the inode number, size and mtime. It is odd, so it is never {@link #NO_CONTENTS_DIGEST}. */
    static int contentsDigestOf(Attributes file) {
        long mixer = 0x9E3779B97F4A7C15L;
        return (int) ((((file.inode() * mixer + file.size()) * mixer + file.mtimeNanos()) * mixer) >>> 32) | 1;
    }
}
