package io.balefs.index;

import java.nio.ByteBuffer;

/**
 * A directory entry: what a name led to when the source was last asked. A <em>miss</em> records that the name did not
 * exist.
 *
 * <pre>
 * 0 i64 sequence number   8 u64 id   16 u8 1 if the id is a directory's
 * </pre>
 *
 * @param sequence the index's sequence number just before the source was asked; negative only in a {@link #unconfirmedMiss}
 * @param id the id of a {@link FileRecord}, of a {@link DirectoryRecord} or of a file in a pack; {@link #NO_ID} in a
 *     miss
 */
public record Dentry(long sequence, long id, boolean directory) {
    /** The id in a miss. No file or directory has this id. */
    public static final long NO_ID = 0;

    private static final int BYTES = 17;

    /**
     * A miss that is never served. The source has called a name missing although the directory has not changed since the
     * name was there, which a failing server can do for a while. The sequence number is the directory's {@code validFrom}
     * negated, so the dentry is never valid, and the miss stops counting as unconfirmed when {@code validFrom} moves on.
     */
    public static Dentry unconfirmedMiss(long validFrom) {
        return new Dentry(-validFrom, NO_ID, false);
    }

    /** Whether the source said that the name does not exist. */
    public boolean isMiss() {
        return id == NO_ID;
    }

    /** Whether this dentry is recent enough for a directory with this {@code validFrom}. */
    public boolean isValid(long validFrom) {
        return sequence >= validFrom;
    }

    /** Whether this is the {@link #unconfirmedMiss} of a directory that still has this {@code validFrom}. */
    public boolean isUnconfirmedMiss(long validFrom) {
        return sequence < 0 && sequence == -validFrom;
    }

    static Dentry decode(byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        return new Dentry(in.getLong(), in.getLong(), in.get() != 0);
    }

    byte[] encode() {
        return IndexKeys.value(BYTES)
                .putLong(sequence)
                .putLong(id)
                .put((byte) (directory ? 1 : 0))
                .array();
    }
}
