package io.balefs.cache.chunk;

import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.apache.commons.codec.digest.MurmurHash3;
import org.jspecify.annotations.Nullable;

/** Names cached bytes: a 128-bit hash of everything that decides what they are. */
public record CacheKey(long high, long low) {
    private static final long HIGH_MULTIPLIER = 0x9E3779B97F4A7C15L;
    private static final long LOW_MULTIPLIER = 0xC2B2AE3D27D4EB4FL;

    /** The key from which all other keys are derived with {@link #with}. */
    public static final CacheKey NONE = new CacheKey(0, 0);

    /** The key of something that is named within this key, such as a file within its directory. */
    public CacheKey with(byte[] name, long... numbers) {
        ByteBuffer all = ByteBuffer.allocate((2 + numbers.length) * Long.BYTES + name.length);
        all.putLong(high).putLong(low);
        for (long number : numbers) {
            all.putLong(number);
        }
        long[] hash = MurmurHash3.hash128x64(all.put(name).array());
        return new CacheKey(hash[0], hash[1]);
    }

    /** The key of a chunk of this blob. Odd multipliers give each index a different key without hashing again. */
    public CacheKey chunk(long index) {
        return new CacheKey(high + index * HIGH_MULTIPLIER, low + index * LOW_MULTIPLIER);
    }

    /** The byte of the cache directory's lock file that stands for this key. The first 16 bytes have fixed meanings. */
    public long lockPosition() {
        return (high >>> 3) + 16;
    }

    /** The high half, which is all of the key that file names in the cache directory hold. */
    public String hex() {
        return HexFormat.of().toHexDigits(high);
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof CacheKey key && high == key.high && low == key.low;
    }

    @Override
    public int hashCode() {
        return Long.hashCode(high);
    }
}
