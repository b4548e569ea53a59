package io.balefs.cluster;

import com.fasterxml.jackson.annotation.JsonProperty;
import org.jspecify.annotations.Nullable;

/**
 * One member's state and counters. Members send this to {@code balefs cluster status} as JSON.
 *
 * @param group the name of the group's directory; null unless the mount is in a group
 * @param address where the member takes requests; null unless the mount is in a group
 * @param members how many nodes the member sees in its group, itself included
 * @param peerFailures how often the member has left a peer alone because it had failed, been slow or sent wrong bytes
 */
public record MemberStatus(
        State state,
        String host,
        String source,
        @Nullable String group,
        @Nullable String address,
        int members,
        long bytesFromPeers,
        long bytesToPeers,
        long bytesFromSource,
        long peerFailures) {

    /** Whether a mount is in a group. */
    public enum State {
        @JsonProperty("joining")
        JOINING,
        @JsonProperty("joined")
        JOINED,
        /** Joining has failed, and is tried again from time to time. */
        @JsonProperty("failed")
        FAILED
    }
}
