package io.balefs.index;

import io.balefs.sys.Attributes;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * One version of anything but a directory. It never changes.
 *
 * <pre>
 * 0 attributes   88 u64 parent id   96 u8 flags: 1 settled, 2 edited   97 u16 name length   99 name, link target
 * </pre>
 *
 * @param settled whether a later change must show in the timestamps
 * @param edited whether an earlier version was changed in place, so that another edit is no surprise
 */
public record FileRecord(
        long id, long parent, Name name, Attributes attributes, Name target, boolean settled, boolean edited) {
    private static final int TEXT = 99;

    static FileRecord decode(long id, byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        int flags = in.get(96);
        int nameEnd = TEXT + in.getShort(97);
        return new FileRecord(
                id,
                in.getLong(Attributes.BYTES),
                new Name(Arrays.copyOfRange(stored, TEXT, nameEnd)),
                Attributes.read(in, 0),
                nameEnd == stored.length ? Fd.SELF : new Name(Arrays.copyOfRange(stored, nameEnd, stored.length)),
                (flags & 1) != 0,
                (flags & 2) != 0);
    }

    byte[] encode() {
        ByteBuffer out = IndexKeys.value(TEXT + name.bytes().length + target.bytes().length);
        attributes.write(out);
        return out.putLong(parent)
                .put((byte) ((settled ? 1 : 0) | (edited ? 2 : 0)))
                .putShort((short) name.bytes().length)
                .put(name.bytes())
                .put(target.bytes())
                .array();
    }
}
