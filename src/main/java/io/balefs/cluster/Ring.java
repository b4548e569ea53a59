package io.balefs.cluster;

import static java.nio.charset.StandardCharsets.US_ASCII;

import cn.hutool.core.lang.ConsistentHash;
import java.util.Collection;
import java.util.HexFormat;
import org.apache.commons.codec.digest.MurmurHash3;

/**
 * Consistent hashing of keys onto nodes. The result depends only on the set of nodes, so all members agree on it, and so does
 * a later job on the same nodes. A node that comes or goes moves only its own keys. Instances are immutable.
 */
final class Ring {
    /** With this many points for each node, the fullest of 64 nodes has about an eighth more than the mean. */
    private static final int POINTS_PER_NODE = 384;

    private final ConsistentHash<String> points;

    /** There must be at least one node. */
    Ring(Collection<Long> nodes) {
        // The order decides which node keeps a point that two of them hash to.
        points = new ConsistentHash<>(
                Ring::hash,
                POINTS_PER_NODE,
                nodes.stream().sorted().map(HexFormat.of()::toHexDigits).toList());
    }

    /** The library hashes both the names of the points, and the keys, which are hashes already. */
    private static int hash(Object keyOrPoint) {
        return keyOrPoint instanceof Integer key
                ? key
                : MurmurHash3.hash32x86(keyOrPoint.toString().getBytes(US_ASCII));
    }

    /** The key of a chunk of a blob, or with the number 0 of a directory. */
    static int keyOf(byte[] name, long number) {
        return MurmurHash3.hash32(MurmurHash3.hash32x86(name), number);
    }

    long nodeOf(int key) {
        return HexFormat.fromHexDigitsToLong(points.get(key));
    }
}
