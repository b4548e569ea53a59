package io.balefs.index;

import io.balefs.sys.Name;
import java.nio.ByteBuffer;

/**
 * One entry of a listing. Stored as u64 inode, u8 type bits shifted right by 12.
 *
 * @param type the type bits of a mode, or 0 if the source did not say
 */
public record Listed(Name name, int type, long inode) {
    static Listed decode(byte[] key, byte[] stored) {
        ByteBuffer in = Keys.value(stored);
        return new Listed(Keys.nameOfListed(key), in.get(Long.BYTES) << 12, in.getLong(0));
    }

    byte[] encode() {
        return Keys.value(9).putLong(inode).put((byte) (type >> 12)).array();
    }
}
