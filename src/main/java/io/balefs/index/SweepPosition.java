package io.balefs.index;

import io.balefs.sys.Name;
import java.util.Arrays;

/**
 * How far the background sweep has got: it has checked a directory, and that directory's files up to a name.
 *
 * <pre>
 * 0 u64 the directory's id   8 the name, which is empty before the directory's first file
 * </pre>
 */
public record SweepPosition(long directory, Name name) {
    /** The position before the first directory. */
    public static final SweepPosition START = new SweepPosition(Dentry.NO_ID, Name.EMPTY);

    static SweepPosition decode(byte[] stored) {
        return new SweepPosition(
                IndexKeys.value(stored).getLong(), new Name(Arrays.copyOfRange(stored, Long.BYTES, stored.length)));
    }

    byte[] encode() {
        return IndexKeys.value(Long.BYTES + name.bytes().length)
                .putLong(directory)
                .put(name.bytes())
                .array();
    }
}
