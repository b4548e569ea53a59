package io.balefs.cluster;

import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.source.SourcePath;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.GroupView;
import io.balefs.vfs.api.Sighting;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Shares a mount's checks with its group. Each directory has a <em>checker</em>, which is chosen as a chunk's owner is, and
 * which asks the source for all members. Any thread may call.
 */
final class SharedChecks implements CheckGroup {
    /** A reader gives up on a check after two seconds, and this mount's own check must still fit in. */
    private static final Duration PATIENCE = Duration.ofMillis(800);

    /**
     * A confirmation cannot be verified. So each member now and then checks for itself, which for the whole group comes to
     * once in this many TTLs. A checker that is wrong about a directory is thereby found out, and the group is told.
     */
    private static final int TTLS_PER_AUDIT = 4;

    private static final int CHANGES_PER_NOTICE = 128;
    private static final int NOTICES_PER_FLUSH = 2 * ChangeQueue.MAX_CHANGES / CHANGES_PER_NOTICE;

    private final GroupNodes nodes;
    private final JoinWait joinWait;
    private final Sweepers sweepers;
    private final LongSupplier sourceId;
    private final Consumer<Notice> broadcast;
    private final ChangeQueue outgoing = new ChangeQueue();
    private volatile @Nullable GroupView ownView;

    SharedChecks(
            GroupNodes nodes, JoinWait joinWait, Sweepers sweepers, LongSupplier sourceId, Consumer<Notice> broadcast) {
        this.nodes = nodes;
        this.joinWait = joinWait;
        this.sweepers = sweepers;
        this.sourceId = sourceId;
        this.broadcast = broadcast;
    }

    /** Gives the mount that checks the directories of which this node is the checker. */
    void attach(GroupView view) {
        ownView = view;
    }

    @Override
    @MayRestart
    public @Nullable Sighting ask(SourcePath directory, long maxAgeNanos, boolean awaitsGroup) throws IOException {
        if (awaitsGroup) {
            joinWait.await(true);
        }
        Owners owners = nodes.owners();
        GroupView view = ownView;
        if (owners == null
                || view == null
                || owners.count() == 1
                || ThreadLocalRandom.current().nextInt(TTLS_PER_AUDIT * owners.count()) == 0) {
            return null;
        }
        byte[] path = directory.bytes();
        long checker = owners.ownerOf(Ring.keyOf(path, 0));
        if (checker == nodes.self()) {
            return view.see(directory, maxAgeNanos);
        }
        PeerClient peer = owners.healthyClient(checker);
        if (peer == null) {
            return null;
        }
        ByteBuffer answer = ByteBuffer.allocate(2 * Long.BYTES);
        PeerReply reply = peer.askWithin(
                new PeerRequest(
                        PeerRequest.Kind.DIRECTORY, sourceId.getAsLong(), nodes.self(), path, maxAgeNanos, 0, 0),
                answer,
                PATIENCE);
        return reply.length() == answer.capacity() ? new Sighting(answer.getLong(0), answer.getLong(Long.BYTES)) : null;
    }

    @Override
    public void announce(Change change) {
        outgoing.add(change);
    }

    /** Sends the changes that have been announced since the last call. The member calls this a few times a second. */
    void flush() {
        for (int sent = 0; sent < NOTICES_PER_FLUSH; sent++) {
            List<Change> changes = outgoing.poll(CHANGES_PER_NOTICE);
            if (changes.isEmpty()) {
                return;
            }
            broadcast.accept(new Notice(Notice.Kind.CHANGES, 0, changes));
        }
    }

    @Override
    public void noteSweeping(long rotations) {
        if (sweepers.noteOwnSweep(rotations)) {
            broadcast.accept(new Notice(Notice.Kind.SWEEPING, rotations, List.of()));
        }
    }

    @Override
    public Share share() {
        return sweepers.share();
    }
}
