package io.balefs.cluster;

import io.balefs.cluster.wire.PeerClient;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Who owns what, in one view of a group. The rings are built when they are first needed, because most of the views of a
 * starting job are never used. Any thread may call.
 */
final class Owners {
    private final long self;
    private final Set<Long> nodes;
    private final Map<Long, PeerClient> clients;
    private final long oldest;
    private volatile @Nullable Ring ring;
    private volatile @Nullable Ring ringOfOthers;

    /**
     * @param nodes those that own chunks, with the oldest first. A node that has just been lost may be among them
     * @param clients for the other nodes that are in the group
     */
    Owners(long self, Set<Long> nodes, Map<Long, PeerClient> clients) {
        this.self = self;
        this.nodes = nodes;
        this.clients = clients;
        oldest = nodes.iterator().next();
    }

    /** How many nodes are in the group. */
    int count() {
        return clients.size() + 1;
    }

    long ownerOf(int key) {
        Ring built = ring;
        return (built != null ? built : buildRing()).nodeOf(key);
    }

    private synchronized Ring buildRing() {
        Ring built = ring != null ? ring : new Ring(nodes);
        ring = built;
        return built;
    }

    /** The client of another node, or null if that node is lost or is being left alone. */
    @Nullable
    PeerClient healthyClient(long node) {
        PeerClient client = clients.get(node);
        return client == null || client.isResting() ? null : client;
    }

    /**
     * The nodes that most likely have a chunk of this node's: the owner if this node were not here, and the oldest node, which
     * has read everything if the others have all just come.
     */
    Set<Long> earlierOwnersOf(int key) {
        Set<Long> earlier = new LinkedHashSet<>();
        if (nodes.size() > 1) {
            earlier.add(buildRingOfOthers().nodeOf(key));
            earlier.add(oldest);
            earlier.remove(self);
        }
        return earlier;
    }

    private synchronized Ring buildRingOfOthers() {
        Ring built = ringOfOthers != null
                ? ringOfOthers
                : new Ring(nodes.stream().filter(node -> node != self).toList());
        ringOfOthers = built;
        return built;
    }
}
