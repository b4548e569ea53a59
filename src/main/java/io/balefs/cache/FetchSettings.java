package io.balefs.cache;

import io.balefs.cache.chunk.Peers;
import io.balefs.cache.chunk.SourceBandwidth;
import java.util.OptionalLong;

/**
 * What a {@link DataCache} needs to know of the other nodes that read the same source.
 *
 * @param jobNodes on how many nodes the job runs, whether or not they are {@code peers}
 * @param bytesPerSecond the limit on background fetching for all of those nodes together
 */
public record FetchSettings(Peers peers, int jobNodes, OptionalLong bytesPerSecond) {
    /** For a mount on one node, without a limit. */
    public static final FetchSettings ALONE = new FetchSettings(Peers.NONE, 1, OptionalLong.empty());

    SourceBandwidth newBandwidth() {
        return bytesPerSecond.isEmpty()
                ? SourceBandwidth.UNLIMITED
                : new SourceBandwidth(bytesPerSecond, () -> Math.max(jobNodes, peers.nodes()));
    }
}
