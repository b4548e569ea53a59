package io.balefs.cluster;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.ChunkSupplier;
import io.balefs.cache.chunk.Peers;
import io.balefs.cluster.group.ClusterDirectory;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.group.Membership;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerConnection;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.source.PosixSource;
import io.balefs.util.Clock;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.GroupView;
import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * One mount's part in a cluster. It wires the classes of this package together, and owns their threads.
 *
 * <p>A member is made before the mount's filesystem, which is given its {@link #peers} and {@link #checks}. Joining starts at
 * once, in the background. Until the member has joined, and whenever it cannot, the mount works as it would without a
 * cluster. Any thread may call.
 */
public final class ClusterMember implements AutoCloseable {
    /** For how long mounting waits to learn whether the cluster directory is private, since its filesystem may have stalled. */
    private static final long DIRECTORY_CHECK_NANOS = TimeUnit.SECONDS.toNanos(1);

    private static final long FIRST_JOIN_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long TICK_MILLIS = 200;
    private static final int TICKS_BETWEEN_WARMING_NOTICES = 3;
    private static final long WARMING_SILENCE_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long SETTLE_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long MAX_SETTLE_NANOS = TimeUnit.SECONDS.toNanos(15);
    private static final long LEAVE_WAIT_MILLIS = 1000;

    private final ClusterSettings settings;
    private final PosixSource source;
    private final Warnings warnings;
    private final Deadlines deadlines;
    private final Joiner joiner;
    private final JoinWait joinWait;
    private final GroupNodes nodes;
    private final Sweepers sweepers;
    private final GroupChunks chunks;
    private final SharedChecks checks;
    private final Traffic traffic = new Traffic();
    private final ChangeQueue heard = new ChangeQueue();
    private final CompletableFuture<PeerAnswers> answers = new CompletableFuture<>();
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private final AtomicInteger mostNodes = new AtomicInteger();
    private final AtomicInteger warmJobs = new AtomicInteger();

    private volatile ClusterDirectory.@Nullable GroupId group;
    private volatile @Nullable GroupMember self;
    private volatile long heardOfWarmingAtNanos = System.nanoTime() - WARMING_SILENCE_NANOS;
    private volatile long grewAtNanos = System.nanoTime();
    private volatile boolean closed;

    private ClusterMember(ClusterSettings settings, PosixSource source, Deadlines deadlines, Warnings warnings) {
        this.settings = settings;
        this.source = source;
        this.deadlines = deadlines;
        this.warnings = warnings;
        joiner = new Joiner(settings, source, deadlines, warnings);
        joinWait = new JoinWait(settings.jobNodes());
        nodes = new GroupNodes(settings.node(), this::clientOf, Clock.SYSTEM);
        sweepers = new Sweepers(settings.jobNodes(), Clock.SYSTEM);
        chunks = new GroupChunks(nodes, joinWait, () -> identity().sourceId(), traffic);
        checks = new SharedChecks(nodes, joinWait, sweepers, () -> identity().sourceId(), joiner::broadcast);
    }

    /** Starts joining, and does not wait. The caller keeps the source open until it has closed the member. */
    public static ClusterMember start(ClusterSettings settings, PosixSource source, Warnings warnings) {
        ClusterMember member = new ClusterMember(settings, source, Deadlines.start(), warnings);
        var unused = member.joiner.firstJoin.thenAccept(joined -> {
            if (!joined) {
                member.joinWait.end();
            }
        });
        try {
            member.threads.add(Threads.start(
                    "balefs-join",
                    () -> member.joiner.run(member.answers, member::answer, member.new GroupListener())));
            member.threads.add(Threads.start("balefs-notices", member::tick));
        } catch (UncheckedIOException e) {
            member.close();
            throw e;
        }
        return member;
    }

    /** Gives the warning of a failed join, for a mount that does not even try. */
    public static void warnOfNotJoining(Warnings warnings, String cause) {
        Joiner.warn(warnings, cause);
    }

    /** Throws if other users can write to the cluster directory. Any other problem with the directory is only a warning. */
    public void requirePrivateDirectory() throws IOException {
        try {
            if (Threads.finishesWithin(joiner.directoryChecked, DIRECTORY_CHECK_NANOS)) {
                Threads.await(joiner.directoryChecked);
            }
        } catch (ClusterDirectory.NotPrivateException e) {
            throw new UserError(String.valueOf(e.getMessage()));
        }
    }

    /** Waits a little for the join to succeed or fail, so that a failure is reported where the user sees it. */
    public void awaitFirstJoin() throws IOException {
        Threads.finishesWithin(joiner.firstJoin, FIRST_JOIN_NANOS);
    }

    public String directory() {
        return settings.directory();
    }

    public Peers peers() {
        return chunks;
    }

    public CheckGroup checks() {
        return checks;
    }

    /** Starts to answer the other members from the mount's filesystem, which the caller must close after this member. */
    public void serve(GroupView view, ChunkSupplier supplier) {
        checks.attach(view);
        answers.complete(new PeerAnswers(view, supplier, traffic, Clock.SYSTEM));
        joinWait.noteMounted();
        threads.add(Threads.start("balefs-changes", () -> actOnChanges(view)));
    }

    /** This is known before any other member is. */
    private Joiner.Identity identity() {
        return requireNonNull(joiner.identity());
    }

    private PeerClient clientOf(GroupMember member) {
        return new PeerClient(member.requestAddress(), identity().tls(), deadlines, cause -> {
            traffic.peerFailures.increment();
            warnings.warn(
                    "peer_failed",
                    "reading from the source in place of the node at " + member.describe() + " for a while: "
                            + cause.getMessage());
        });
    }

    private void answer(PeerRequest request, PeerConnection connection) throws IOException {
        if (request.sourceId() != identity().sourceId() || !answers.isDone()) {
            connection.reply(PeerReply.DECLINED);
        } else if (request.kind() == PeerRequest.Kind.MEMBERS) {
            connection.reply(GroupMember.encodeAll(joiner.view()));
        } else if (request.kind() == PeerRequest.Kind.STATUS) {
            connection.reply(Json.MAPPER.writeValueAsBytes(status()));
        } else {
            answers.join().answer(request, connection);
        }
    }

    private void tick() {
        try {
            for (long ticks = 0; ; ticks++) {
                Threads.sleep(TICK_MILLIS);
                checks.flush();
                nodes.forgetLost();
                if (warmJobs.get() > 0 && ticks % TICKS_BETWEEN_WARMING_NOTICES == 0) {
                    joiner.broadcast(Notice.WARMING);
                }
            }
        } catch (InterruptedIOException e) {
            // The mount is closing.
        }
    }

    private void actOnChanges(GroupView view) {
        try {
            while (!closed) {
                Change change = heard.take();
                try {
                    view.hear(change);
                } catch (IOException e) {
                    // The path has gone again, or the source is failing. The mount's own checks find the change.
                }
            }
        } catch (InterruptedException e) {
            // The mount is closing.
        }
    }

    private final class GroupListener implements Membership.Listener {
        @Override
        public void onJoining(ClusterDirectory.GroupId id, GroupMember member) {
            group = id;
            self = member;
        }

        @Override
        public void onView(List<GroupMember> members) {
            nodes.setMembers(members);
            sweepers.setMembers(self, members);
            if (members.isEmpty()) {
                return;
            }
            if (mostNodes.getAndAccumulate(nodes.count(), Math::max) < nodes.count()) {
                grewAtNanos = System.nanoTime();
            }
            joinWait.noteNodes(nodes.count());
            joiner.noteJoined();
            InetAddress own = requireNonNull(self).address();
            members.stream()
                    .filter(member -> member.node() == settings.node()
                            && !member.address().equals(own))
                    .findAny()
                    .ifPresent(
                            twin -> warnings.warn(
                                    "cluster_twin",
                                    "the member at " + twin.describe()
                                            + " has the same cache directory as this one, or a copy of it, so the two count as one node and share nothing"));
        }

        @Override
        public void onMessage(GroupMember sender, byte[] message) {
            Notice notice = Notice.decode(message);
            if (notice != null) {
                switch (notice.kind()) {
                    case CHANGES -> notice.changes().forEach(heard::add);
                    case SWEEPING -> sweepers.noteSweepOf(sender, notice.rotations());
                    case LEAVING -> nodes.noteLeaving(sender);
                    case WARMING -> heardOfWarmingAtNanos = System.nanoTime();
                }
            }
        }

        @Override
        public List<GroupMember> viewOf(GroupMember member) {
            return new MemberProbe(identity().sourceId(), identity().tls(), deadlines).awaitViewOf(member);
        }
    }

    /** The most nodes that this member's group has had; 0 if the member has never joined. */
    public int mostNodes() {
        return mostNodes.get();
    }

    public MemberStatus status() {
        Joiner.Identity identity = joiner.identity();
        ClusterDirectory.GroupId id = group;
        GroupMember member = self;
        boolean joined = nodes.owners() != null && id != null && member != null;
        return new MemberStatus(
                joined
                        ? MemberStatus.State.JOINED
                        : joiner.hasFailed() ? MemberStatus.State.FAILED : MemberStatus.State.JOINING,
                identity == null ? "" : identity.host(),
                source.location(),
                joined ? requireNonNull(id).name() : null,
                joined ? requireNonNull(member).describe() : null,
                nodes.count(),
                traffic.bytesFromPeers.sum(),
                traffic.bytesToPeers.sum(),
                source.metrics().bytesRead(),
                traffic.peerFailures.sum());
    }

    /**
     * Tells the group that this mount is warming, until the result is closed. The mount first waits until its group has stopped
     * growing. Warming is quick to fill a disk, and would fill it with chunks that a node which is still starting will own.
     */
    public Closeable beginWarming() throws InterruptedIOException {
        warmJobs.incrementAndGet();
        try {
            for (long startNanos = System.nanoTime();
                    !hasSettled() && System.nanoTime() - startNanos < MAX_SETTLE_NANOS; ) {
                Threads.sleep(TICK_MILLIS);
            }
        } catch (InterruptedIOException e) {
            warmJobs.decrementAndGet();
            throw e;
        }
        return warmJobs::decrementAndGet;
    }

    private boolean hasSettled() {
        boolean hasAllNodes = settings.jobNodes() > 1 && nodes.count() >= settings.jobNodes();
        return joiner.hasFailed()
                || hasAllNodes
                || (nodes.owners() != null && System.nanoTime() - grewAtNanos > SETTLE_NANOS);
    }

    /** Waits until no other member is warming, or until the limit, so that the others need not fetch this node's chunks again. */
    public void awaitOthersWarming(Duration limit) throws InterruptedIOException {
        long endNanos = System.nanoTime() + limit.toNanos();
        while (nodes.count() > 1 && mayOthersBeWarming() && System.nanoTime() - endNanos < 0) {
            Threads.sleep(TICK_MILLIS);
        }
    }

    /** A node that has only just joined has had no time to say that it warms. */
    private boolean mayOthersBeWarming() {
        return Math.min(System.nanoTime() - heardOfWarmingAtNanos, System.nanoTime() - grewAtNanos)
                < WARMING_SILENCE_NANOS;
    }

    /** Leaves the group and closes the ports. A thread that is stuck on the shared filesystem is left behind. */
    @Override
    public void close() {
        if (closed) {
            return;
        }
        closed = true;
        checks.flush();
        joiner.broadcast(Notice.LEAVING);
        joiner.stop();
        joinWait.end();
        threads.forEach(thread -> Threads.interruptAndJoin(thread, LEAVE_WAIT_MILLIS));
        nodes.setMembers(List.of());
        deadlines.close();
        answers.thenAccept(PeerAnswers::close).getNow(null);
    }
}
