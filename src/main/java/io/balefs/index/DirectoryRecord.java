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
 * @param changed the stamp at which this version was first seen
 * @param distrusted the stamp before which nothing about its entries is believed, the pack included
 * @param treeDistrusted the same for everything below it
 * @param listing the stamp of its complete listing, or 0
 */
public record DirectoryRecord(
        long parent,
        Name name,
        Attributes attributes,
        boolean settled,
        long changed,
        long distrusted,
        long treeDistrusted,
        long listing,
        boolean hasRows) {
    private static final int NAME = 129;

    public static DirectoryRecord first(long parent, Name name, Attributes attributes, boolean settled, long stamp) {
        return new DirectoryRecord(parent, name, attributes, settled, stamp, 0, 0, 0, false);
    }

    public DirectoryRecord withVersion(Attributes version, boolean isSettled, long stamp) {
        return new DirectoryRecord(
                parent, name, version, isSettled, stamp, distrusted, treeDistrusted, listing, hasRows);
    }

    public DirectoryRecord withDistrust(long stamp, boolean wholeTree) {
        long tree = wholeTree ? stamp : treeDistrusted;
        return new DirectoryRecord(parent, name, attributes, settled, changed, stamp, tree, listing, hasRows);
    }

    public DirectoryRecord withListing(long stamp) {
        return new DirectoryRecord(
                parent, name, attributes, settled, changed, distrusted, treeDistrusted, stamp, hasRows);
    }

    public DirectoryRecord withRows() {
        return new DirectoryRecord(
                parent, name, attributes, settled, changed, distrusted, treeDistrusted, listing, true);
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
                .putLong(changed)
                .putLong(distrusted)
                .putLong(treeDistrusted)
                .putLong(listing)
                .put((byte) ((settled ? 1 : 0) | (hasRows ? 2 : 0)))
                .put(name.bytes())
                .array();
    }
}
