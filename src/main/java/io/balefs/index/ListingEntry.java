package io.balefs.index;

import io.balefs.sys.Name;
import java.nio.ByteBuffer;

/**
 * One entry of a listing. Stored as u64 inode, u8 type bits shifted right by 12.
 *
 * @param type the type bits of a mode, or 0 if the source did not say
 */
public record ListingEntry(Name name, int type, long inode) {
    static ListingEntry decode(byte[] key, byte[] stored) {
        ByteBuffer in = IndexKeys.value(stored);
        return new ListingEntry(IndexKeys.nameOfListingEntry(key), in.get(Long.BYTES) << 12, in.getLong(0));
    }

    byte[] encode() {
        return IndexKeys.value(9).putLong(inode).put((byte) (type >> 12)).array();
    }
}
