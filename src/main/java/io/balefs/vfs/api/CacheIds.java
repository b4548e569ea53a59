package io.balefs.vfs.api;

import io.balefs.index.Dentry;

/**
 * How cache ids are made. A <em>cache id</em> is the number by which {@code Vfs} knows a directory, or one version of
 * any other file. It is either a key of the metadata index, which is a sequence number, or a <em>pack id</em>:
 *
 * <pre>
 * bit 62   set
 * 61..31   the sequence number at which this node took the pack into use, folded to 31 bits
 * 30..0    the ordinal of the entry in the pack's index
 * </pre>
 *
 * Directories always have keys of the metadata index. The ids are stored in the index and in the kernel id table.
 */
public final class CacheIds {
    /** The id of nothing. An entry or a dentry with this id says that its name does not exist. */
    public static final long NONE = Dentry.NO_ID;

    public static final long ROOT = 1;

    private static final long PACK_FLAG = 1L << 62;
    private static final int ORDINAL_BITS = 31;
    private static final long ORDINAL_MASK = (1L << ORDINAL_BITS) - 1;

    private CacheIds() {}

    public static boolean isPackId(long cacheId) {
        return (cacheId & PACK_FLAG) != 0;
    }

    /** The bits that all ids share of the pack that came into use at this sequence number. */
    public static long packPrefixFor(long packSequence) {
        return PACK_FLAG | ((packSequence ^ (packSequence >>> ORDINAL_BITS)) & ORDINAL_MASK) << ORDINAL_BITS;
    }

    public static long packPrefixOf(long packId) {
        return packId & ~ORDINAL_MASK;
    }

    public static int ordinalOf(long packId) {
        return (int) (packId & ORDINAL_MASK);
    }
}
