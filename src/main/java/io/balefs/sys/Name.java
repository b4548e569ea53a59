package io.balefs.sys;

import java.util.Arrays;
import org.apache.commons.codec.digest.MurmurHash3;
import org.jspecify.annotations.Nullable;

/**
 * One component of a path, as bytes. Directories are ordered by {@link #hash}, which is also a name's readdir cookie,
 * so it is part of the pack and cache formats.
 */
public final class Name {
    /** FUSE's limit on kernels before 6.15. Most filesystems stop at 255. */
    public static final int MAX_BYTES = 1024;

    /** The lowest {@link #hash}. The cookies below it stand for the start of a listing, "." and "..". */
    public static final long MIN_HASH = 3;

    /** The name with no bytes, which no directory can hold. It is the root's name and the link target of a non-symlink. */
    public static final Name EMPTY = new Name(new byte[0]);

    private final byte[] bytes;
    private final long hash;

    /** Takes over the array. */
    public Name(byte[] bytes) {
        this.bytes = bytes;
        this.hash = (MurmurHash3.hash128x64(bytes)[0] >>> 2) + MIN_HASH;
    }

    public static Name of(String text) {
        return new Name(ByteStrings.encode(text));
    }

    /** The name's own array, which callers must not change. */
    public byte[] bytes() {
        return bytes;
    }

    public long hash() {
        return hash;
    }

    /** Whether a directory can hold this name, and following it stays inside that directory. */
    public boolean isValid() {
        for (byte b : bytes) {
            if (b == 0 || b == '/') {
                return false;
            }
        }
        boolean dots = bytes.length <= 2 && bytes.length > 0 && bytes[0] == '.' && bytes[bytes.length - 1] == '.';
        return !dots && bytes.length > 0 && bytes.length <= MAX_BYTES;
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof Name name && hash == name.hash && Arrays.equals(bytes, name.bytes);
    }

    @Override
    public int hashCode() {
        return Long.hashCode(hash);
    }

    @Override
    public String toString() {
        return ByteStrings.decode(bytes);
    }
}
