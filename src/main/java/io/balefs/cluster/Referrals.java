package io.balefs.cluster;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.cluster.group.Membership;
import io.balefs.util.Clock;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import java.util.OptionalLong;

/**
 * Spreads the sending of a chunk that many nodes want at once, as when they all load one model. The owner sends the chunk to
 * the first few nodes that ask. It refers each later node to one that has asked earlier, so the nodes form a tree, and none
 * sends the chunk more than a few times. Any thread may call.
 */
final class Referrals {
    /** To how many nodes each node sends a chunk. */
    static final int FAN_OUT = 3;

    /** A node has a chunk in memory for at least this long, even if it has no room on disk. */
    private static final Duration WAVE = Duration.ofSeconds(2);

    private static final int MAX_WAVES = 4096;

    private final Cache<CacheKey, Wave> waves;

    /** The nodes that have asked for one chunk lately. */
    static final class Wave {
        @GuardedBy("this")
        private final List<Long> askers = new ArrayList<>();

        /** The chunk's CRC-32C, once the owner has read the chunk for an asker. */
        volatile OptionalInt checksum = OptionalInt.empty();

        /** Adds a node, and returns the node to refer it to. There is none for the first few, or for a node that asks again. */
        synchronized OptionalLong join(long node) {
            if (askers.contains(node) || askers.size() >= Membership.MAX_NODES) {
                return OptionalLong.empty();
            }
            int position = askers.size();
            askers.add(node);
            return position < FAN_OUT ? OptionalLong.empty() : OptionalLong.of(askers.get(position / FAN_OUT - 1));
        }
    }

    Referrals(Clock clock) {
        waves = Caffeine.newBuilder()
                .maximumSize(MAX_WAVES)
                .expireAfterWrite(WAVE)
                .ticker(clock::nanos)
                .executor(Runnable::run)
                .build();
    }

    Wave waveOf(CacheKey chunk) {
        return waves.get(chunk, key -> new Wave());
    }
}
