package io.balefs.index;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * One version of anything but a directory. A record never changes; the next version of the file gets a new id.
 *
 * <pre>
 * 0 attributes   88 u64 parent id   96 u8 flags: 1 settled, 2 edited   97 u16 name length   99 name, link target
 * </pre>
 *
 * @param target a symlink's target, and otherwise {@link Name#EMPTY}
 * @param settled whether the version was old enough, when it was seen, that any later change must alter its timestamps
 * @param edited whether an earlier version was changed in place, so that another edit is likely
 */
public record FileRecord(
        long id, long parent, Name name, Attributes attributes, Name target, boolean settled, boolean edited) {
    private static final int NAME_OFFSET = 99;

    static FileRecord decode(long id, byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        int flags = in.get(96);
        int nameEnd = NAME_OFFSET + in.getShort(97);
        return new FileRecord(
                id,
                in.getLong(Attributes.BYTES),
                new Name(Arrays.copyOfRange(stored, NAME_OFFSET, nameEnd)),
                Attributes.read(in, 0),
                nameEnd == stored.length ? Name.EMPTY : new Name(Arrays.copyOfRange(stored, nameEnd, stored.length)),
                (flags & 1) != 0,
                (flags & 2) != 0);
    }

    byte[] encode() {
        ByteBuffer out = IndexKeys.value(NAME_OFFSET + name.bytes().length + target.bytes().length);
        attributes.write(out);
        return out.putLong(parent)
                .put((byte) ((settled ? 1 : 0) | (edited ? 2 : 0)))
                .putShort((short) name.bytes().length)
                .put(name.bytes())
                .put(target.bytes())
                .array();
    }
}
