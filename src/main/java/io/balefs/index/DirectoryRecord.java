package io.balefs.index;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * What is known of a directory. Its id outlasts changes to it; stamps tell which knowledge those have overtaken.
 *
 * <pre>
 *   0 attributes   88 u64 parent id   96 u64 changed   104 u64 distrusted   112 u64 tree distrusted
 * 120 u64 listing   128 u8 flags: 1 settled, 2 has rows   129 name
 * </pre>
 *
 * @param changedSequence the stamp at which this version was first seen
 * @param invalidatedSequence the stamp before which nothing about its entries is believed, the pack included
 * @param treeInvalidatedSequence the same for everything below it
 * @param listingSequence the stamp of its complete listing, or 0
 */
public record DirectoryRecord(
        long parent,
        Name name,
        Attributes attributes,
        boolean settled,
        long changedSequence,
        long invalidatedSequence,
        long treeInvalidatedSequence,
        long listingSequence,
        boolean hasDentries) {
    private static final int NAME = 129;

    public static DirectoryRecord first(long parent, Name name, Attributes attributes, boolean settled, long stamp) {
        return new DirectoryRecord(parent, name, attributes, settled, stamp, 0, 0, 0, false);
    }

    public DirectoryRecord withVersion(Attributes version, boolean isSettled, long stamp) {
        return new DirectoryRecord(
                parent,
                name,
                version,
                isSettled,
                stamp,
                invalidatedSequence,
                treeInvalidatedSequence,
                listingSequence,
                hasDentries);
    }

    public DirectoryRecord withInvalidation(long stamp, boolean wholeTree) {
        long tree = wholeTree ? stamp : treeInvalidatedSequence;
        return new DirectoryRecord(
                parent, name, attributes, settled, changedSequence, stamp, tree, listingSequence, hasDentries);
    }

    public DirectoryRecord withListing(long stamp) {
        return new DirectoryRecord(
                parent,
                name,
                attributes,
                settled,
                changedSequence,
                invalidatedSequence,
                treeInvalidatedSequence,
                stamp,
                hasDentries);
    }

    public DirectoryRecord withDentries() {
        return new DirectoryRecord(
                parent,
                name,
                attributes,
                settled,
                changedSequence,
                invalidatedSequence,
                treeInvalidatedSequence,
                listingSequence,
                true);
    }

    static DirectoryRecord decode(byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        int flags = in.get(128);
        return new DirectoryRecord(
                in.getLong(Attributes.BYTES),
                new Name(Arrays.copyOfRange(stored, NAME, stored.length)),
                Attributes.read(in, 0),
                (flags & 1) != 0,
                in.getLong(96),
                in.getLong(104),
                in.getLong(112),
                in.getLong(120),
                (flags & 2) != 0);
    }

    byte[] encode() {
        ByteBuffer out = IndexKeys.value(NAME + name.bytes().length);
        attributes.write(out);
        return out.putLong(parent)
                .putLong(changedSequence)
                .putLong(invalidatedSequence)
                .putLong(treeInvalidatedSequence)
                .putLong(listingSequence)
                .put((byte) ((settled ? 1 : 0) | (hasDentries ? 2 : 0)))
                .put(name.bytes())
                .array();
    }
}
