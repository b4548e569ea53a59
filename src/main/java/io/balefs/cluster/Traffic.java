package io.balefs.cluster;

import java.util.concurrent.atomic.LongAdder;

/** What one member has exchanged with the others. Any thread may count. */
final class Traffic {
    final LongAdder bytesFromPeers = new LongAdder();
    final LongAdder bytesToPeers = new LongAdder();

    /** How often a peer was left alone because it had failed, been slow or sent wrong bytes. */
    final LongAdder peerFailures = new LongAdder();
}
