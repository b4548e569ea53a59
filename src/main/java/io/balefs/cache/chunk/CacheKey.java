package io.balefs.cache.chunk;

import java.nio.ByteBuffer;
import java.util.HexFormat;
import org.apache.commons.codec.digest.MurmurHash3;
import org.jspecify.annotations.Nullable;

/** Names cached bytes: a 128-bit hash of everything that decides what they are. */
public record CacheKey(long high, long low) {
    private static final long ODD_HIGH = 0x9E3779B97F4A7C15L;
    private static final long ODD_LOW = 0xC2B2AE3D27D4EB4FL;

    public static final CacheKey NONE = new CacheKey(0, 0);

    /** The key of something named within this one. */
    public CacheKey with(byte[] name, long... numbers) {
        ByteBuffer all = ByteBuffer.allocate((2 + numbers.length) * Long.BYTES + name.length);
        all.putLong(high).putLong(low);
        for (long number : numbers) {
            all.putLong(number);
        }
        long[] hash = MurmurHash3.hash128x64(all.put(name).array());
        return new CacheKey(hash[0], hash[1]);
    }

    public CacheKey chunk(long index) {
        return new CacheKey(high + index * ODD_HIGH, low + index * ODD_LOW);
    }

    /** A position for a byte lock, clear of the low ones that have a fixed meaning. */
    public long lockPosition() {
        return (high >>> 3) + 16;
    }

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
