package io.balefs.index;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * What is known of a directory. A directory keeps its id when it changes. The record's sequence numbers say which of
 * the directory's dentries and listings are older than a change.
 *
 * <pre>
 *   0 attributes   88 u64 parent id   96 u64 changed   104 u64 invalidated   112 u64 tree invalidated
 * 120 u64 listing   128 u8 flags: 1 settled, 2 has dentries   129 name
 * </pre>
 *
 * @param settled whether the version was old enough, when it was seen, that any later change must alter its timestamps
 * @param changedSequence the sequence number at which this version of the directory was first seen
 * @param invalidatedSequence nothing that was learned about the directory's entries before this number is served, not
 *     even from the pack
 * @param treeInvalidatedSequence as {@code invalidatedSequence}, for everything below the directory
 * @param listingSequence the sequence number of the directory's complete listing, or 0 if there is none
 * @param hasDentries whether a dentry has ever been stored for the directory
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
    private static final int NAME_OFFSET = 129;

    public static DirectoryRecord first(long parent, Name name, Attributes attributes, boolean settled, long sequence) {
        return new DirectoryRecord(parent, name, attributes, settled, sequence, 0, 0, 0, false);
    }

    public DirectoryRecord withVersion(Attributes version, boolean isSettled, long sequence) {
        return new DirectoryRecord(
                parent,
                name,
                version,
                isSettled,
                sequence,
                invalidatedSequence,
                treeInvalidatedSequence,
                listingSequence,
                hasDentries);
    }

    public DirectoryRecord withInvalidation(long sequence, boolean wholeTree) {
        long tree = wholeTree ? sequence : treeInvalidatedSequence;
        return new DirectoryRecord(
                parent, name, attributes, settled, changedSequence, sequence, tree, listingSequence, hasDentries);
    }

    public DirectoryRecord withListing(long sequence) {
        return new DirectoryRecord(
                parent,
                name,
                attributes,
                settled,
                changedSequence,
                invalidatedSequence,
                treeInvalidatedSequence,
                sequence,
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
                new Name(Arrays.copyOfRange(stored, NAME_OFFSET, stored.length)),
                Attributes.read(in, 0),
                (flags & 1) != 0,
                in.getLong(96),
                in.getLong(104),
                in.getLong(112),
                in.getLong(120),
                (flags & 2) != 0);
    }

    byte[] encode() {
        ByteBuffer out = IndexKeys.value(NAME_OFFSET + name.bytes().length);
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
