package io.balefs.cluster;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.ChunkSupplier;
import io.balefs.cache.chunk.Peers;
import io.balefs.cluster.group.ClusterDirectory;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.group.Membership;
import io.balefs.cluster.wire.ClusterTls;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerClient;
import io.balefs.cluster.wire.PeerConnection;
import io.balefs.cluster.wire.PeerReply;
import io.balefs.cluster.wire.PeerRequest;
import io.balefs.cluster.wire.PeerServer;
import io.balefs.source.PosixSource;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.Clock;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.GroupView;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * One mount's part in a cluster. It wires the classes of this package together, and owns their threads and ports.
 *
 * <p>A member is made before the mount's filesystem, which is given its {@link #peers} and {@link #checks}. Joining starts at
 * once, in the background. Until the member has joined, and whenever it cannot, the mount works as it would without a
 * cluster. Any thread may call.
 */
public final class ClusterMember implements AutoCloseable {
    private static final String JOIN_WARNING = "cluster_join";

    /** For how long mounting waits to learn whether the cluster directory is private, since its filesystem may have stalled. */
    private static final long DIRECTORY_CHECK_NANOS = TimeUnit.SECONDS.toNanos(1);

    private static final long FIRST_JOIN_NANOS = TimeUnit.SECONDS.toNanos(2);
    private static final long MIN_RETRY_MILLIS = 250;
    private static final long MAX_RETRY_MILLIS = 60_000;
    private static final long TICK_MILLIS = 200;
    private static final long LEAVE_WAIT_MILLIS = 1000;
    private static final long MOUNT_WAIT_NANOS = TimeUnit.SECONDS.toNanos(5);
    private static final long QUIET_NANOS = TimeUnit.SECONDS.toNanos(2);

    private final Settings settings;
    private final PosixSource source;
    private final Warnings warnings;
    private final Traffic traffic = new Traffic();
    private final AtomicInteger mostNodes = new AtomicInteger();
    private final JoinWait joinWait;
    private final GroupNodes nodes;
    private final Sweepers sweepers;
    private final GroupChunks chunks;
    private final SharedChecks checks;
    private final ChangeQueue heard = new ChangeQueue();
    private final Deadlines deadlines;
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private final CompletableFuture<Boolean> directoryChecked = new CompletableFuture<>();
    private final CompletableFuture<Boolean> firstJoin = new CompletableFuture<>();
    private final CompletableFuture<PeerAnswers> answers = new CompletableFuture<>();

    private volatile String host = "";
    private volatile long sourceId;
    private volatile @Nullable ClusterTls tls;
    private volatile @Nullable Membership membership;
    private volatile ClusterDirectory.@Nullable GroupId group;
    private volatile @Nullable GroupMember self;
    private volatile boolean hasFailed;
    private volatile boolean closed;
    private volatile long askedAtNanos = System.nanoTime() - QUIET_NANOS;

    /**
     * What the user has asked for, and who this node is.
     *
     * @param directory the real path of the cluster directory
     * @param node see {@link GroupMember#node}
     * @param jobNodes how many nodes are expected to join, as far as the mount knows
     */
    public record Settings(String directory, Optional<String> address, long node, int jobNodes) {}

    private ClusterMember(Settings settings, PosixSource source, Deadlines deadlines, Warnings warnings) {
        this.settings = settings;
        this.source = source;
        this.deadlines = deadlines;
        this.warnings = warnings;
        joinWait = new JoinWait(settings.jobNodes);
        nodes = new GroupNodes(settings.node, this::clientOf, Clock.SYSTEM);
        sweepers = new Sweepers(settings.jobNodes, Clock.SYSTEM);
        chunks = new GroupChunks(nodes, joinWait, () -> sourceId, traffic);
        checks = new SharedChecks(nodes, joinWait, sweepers, () -> sourceId, this::broadcast);
    }

    /** Starts joining, and does not wait. The caller keeps the source open until it has closed the member. */
    public static ClusterMember start(Settings settings, PosixSource source, Warnings warnings) {
        ClusterMember member = new ClusterMember(settings, source, Deadlines.start(), warnings);
        try {
            member.threads.add(Threads.start("balefs-join", member::stayJoined));
            member.threads.add(Threads.start("balefs-notices", member::tick));
        } catch (UncheckedIOException e) {
            member.close();
            throw e;
        }
        return member;
    }

    /** Throws if other users can write to the cluster directory. Any other problem with the directory is only a warning. */
    public void requirePrivateDirectory() throws IOException {
        try {
            if (Threads.finishesWithin(directoryChecked, DIRECTORY_CHECK_NANOS)) {
                Threads.await(directoryChecked);
            }
        } catch (ClusterDirectory.NotPrivateException e) {
            throw new UserError(String.valueOf(e.getMessage()));
        }
    }

    /** Waits a little for the join to succeed or fail, so that a failure is reported where the user sees it. */
    public void awaitFirstJoin() throws IOException {
        Threads.finishesWithin(firstJoin, FIRST_JOIN_NANOS);
    }

    public String directory() {
        return settings.directory;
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

    private void stayJoined() {
        for (long pauseMillis = MIN_RETRY_MILLIS; !closed; pauseMillis = Math.min(MAX_RETRY_MILLIS, 4 * pauseMillis)) {
            try {
                join();
            } catch (IOException | RuntimeException | LinkageError e) {
                if (closed) {
                    return;
                }
                boolean refused =
                        e instanceof ClusterDirectory.NotPrivateException && directoryChecked.completeExceptionally(e);
                directoryChecked.complete(true);
                // A first failure can be chance, such as a port that another process has taken at the same moment.
                if (!refused && (pauseMillis > MIN_RETRY_MILLIS || e instanceof UserError)) {
                    hasFailed = true;
                    joinWait.end();
                    warnings.warn(
                            JOIN_WARNING,
                            "cannot join the cluster, so this node reads the source by itself: " + e.getMessage());
                    firstJoin.complete(false);
                }
            }
            try {
                Threads.sleep(pauseMillis);
            } catch (InterruptedIOException e) {
                return;
            }
        }
    }

    /** Returns or throws only when this mount is in no group any more. */
    private void join() throws IOException {
        try (ClusterDirectory directory = ClusterDirectory.create(settings.directory)) {
            directoryChecked.complete(true);
            host = Host.name();
            Optional<MountEntry> mount = MountEntry.beneathBalefs(source.location());
            InetAddress address = settings.address.isPresent()
                    ? NodeAddress.named(settings.address.get())
                    : NodeAddress.towards(mount);
            sourceId = SourceIdentity.of(
                    source.location(),
                    mount,
                    source.hasStableInodes() ? source.rootAsOpened().inode() : 0);
            ClusterTls key = directory.ensureKey();
            tls = key;
            try (PeerServer server = PeerServer.start(address, key, deadlines, this::answer)) {
                Membership.Seeker seeker =
                        new Membership.Seeker(sourceId, settings.node, address, server.port(), settings.jobNodes);
                Membership joining = new Membership(directory, key, seeker, new GroupListener());
                membership = joining;
                joining.run();
            }
        }
    }

    private PeerClient clientOf(GroupMember member) {
        return new PeerClient(member.requestAddress(), requireNonNull(tls), deadlines, cause -> {
            traffic.peerFailures.increment();
            warnings.warn(
                    "peer_failed",
                    "reading from the source in place of the node at " + member.describe() + " for a while: "
                            + cause.getMessage());
        });
    }

    private void answer(PeerRequest request, PeerConnection connection) throws IOException {
        Membership joined = membership;
        if (request.source() != sourceId || joined == null) {
            connection.reply(PeerReply.DECLINED);
        } else if (request.kind() == PeerRequest.Kind.MEMBERS) {
            connection.reply(GroupMember.encodeAll(joined.view()));
        } else if (request.kind() == PeerRequest.Kind.STATUS) {
            connection.reply(Json.MAPPER.writeValueAsBytes(status()));
        } else if (closed || !Threads.finishesWithin(answers, MOUNT_WAIT_NANOS)) {
            connection.reply(PeerReply.DECLINED);
        } else if (request.kind() == PeerRequest.Kind.DIRECTORY) {
            answers.join().answerDirectory(request, connection);
        } else {
            askedAtNanos = System.nanoTime();
            answers.join().answerChunk(request, connection);
            askedAtNanos = System.nanoTime();
        }
    }

    private void broadcast(Notice notice) {
        Membership joined = membership;
        if (joined != null) {
            joined.broadcast(notice.encode());
        }
    }

    private void tick() {
        try {
            while (true) {
                Threads.sleep(TICK_MILLIS);
                checks.flush();
                nodes.forgetLost();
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
                    // The path has gone again, or the source is failing. The change is then found as it would be
                    // without a group.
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
            if (!members.isEmpty()) {
                hasFailed = false;
                warnings.withdraw(JOIN_WARNING);
                mostNodes.accumulateAndGet(nodes.count(), Math::max);
                joinWait.noteNodes(nodes.count());
                firstJoin.complete(true);
            }
        }

        @Override
        public void onMessage(GroupMember sender, byte[] message) {
            Notice notice = Notice.decode(message);
            if (notice != null) {
                switch (notice.kind()) {
                    case CHANGES -> notice.changes().forEach(heard::add);
                    case SWEEPING -> sweepers.noteSweepOf(sender);
                    case LEAVING -> nodes.noteLeaving(sender);
                }
            }
        }

        @Override
        public List<GroupMember> viewOf(GroupMember member) {
            return MemberProbe.viewOf(member, sourceId, requireNonNull(tls), deadlines);
        }
    }

    /** The most nodes that this member's group has had; 0 if the member has never joined. */
    public int mostNodes() {
        return mostNodes.get();
    }

    public MemberStatus status() {
        ClusterDirectory.GroupId id = group;
        GroupMember member = self;
        boolean joined = nodes.owners() != null && id != null && member != null;
        return new MemberStatus(
                joined ? MemberStatus.State.JOINED : hasFailed ? MemberStatus.State.FAILED : MemberStatus.State.JOINING,
                host,
                source.location(),
                joined ? requireNonNull(id).name() : null,
                joined ? requireNonNull(member).describe() : null,
                nodes.count(),
                traffic.bytesFromPeers.sum(),
                traffic.bytesToPeers.sum(),
                source.metrics().bytesRead(),
                traffic.peerFailures.sum());
    }

    /** Waits until other members have stopped asking for chunks, or until the limit, so that they need not fetch them again. */
    public void awaitQuiet(Duration limit) throws InterruptedIOException {
        long endNanos = System.nanoTime() + limit.toNanos();
        while (nodes.count() > 1
                && System.nanoTime() - askedAtNanos < QUIET_NANOS
                && System.nanoTime() - endNanos < 0) {
            Threads.sleep(TICK_MILLIS);
        }
    }

    /** Leaves the group and closes the ports. A thread that is stuck on the shared filesystem is left behind. */
    @Override
    public void close() {
        if (closed) {
            return;
        }
        checks.flush();
        broadcast(Notice.LEAVING);
        closed = true;
        joinWait.end();
        threads.forEach(thread -> Threads.interruptAndJoin(thread, LEAVE_WAIT_MILLIS));
        nodes.setMembers(List.of());
        deadlines.close();
        answers.thenAccept(PeerAnswers::close).getNow(null);
    }
}
