package io.balefs.cluster;

import io.balefs.cluster.group.ClusterDirectory;
import io.balefs.cluster.group.GroupMember;
import io.balefs.cluster.group.Membership;
import io.balefs.cluster.wire.ClusterTls;
import io.balefs.cluster.wire.Deadlines;
import io.balefs.cluster.wire.PeerServer;
import io.balefs.source.PosixSource;
import io.balefs.sys.Host;
import io.balefs.sys.MountEntry;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.net.InetAddress;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Keeps one mount in a group: opens the cluster directory, gets the key, opens the ports and joins, and after a failure warns
 * and starts again. One thread runs {@link #run}, and any thread may call the other methods.
 */
final class Joiner {
    private static final String WARNING = "cluster_join";
    private static final long MIN_RETRY_MILLIS = 250;

    /** Each pause is four times the one before, up to about a minute. */
    private static final int MAX_RETRY_STEPS = 4;

    /** Completes once the directory has been looked at, exceptionally if it is not private. */
    final CompletableFuture<Boolean> directoryChecked = new CompletableFuture<>();

    /** Completes when joining has first succeeded or failed, with whether it succeeded. */
    final CompletableFuture<Boolean> firstJoin = new CompletableFuture<>();

    private final ClusterSettings settings;
    private final PosixSource source;
    private final Deadlines deadlines;
    private final Warnings warnings;
    private volatile @Nullable Identity identity;
    private volatile @Nullable Membership membership;
    private final AtomicInteger failuresInARow = new AtomicInteger();
    private volatile boolean hasFailed;
    private volatile boolean stopped;

    /** What a member has to find out before it can talk to another. */
    record Identity(String host, long sourceId, ClusterTls tls) {}

    Joiner(ClusterSettings settings, PosixSource source, Deadlines deadlines, Warnings warnings) {
        this.settings = settings;
        this.source = source;
        this.deadlines = deadlines;
        this.warnings = warnings;
    }

    /**
     * Returns after {@link #stop} and an interrupt.
     *
     * @param ready completes when the mount can answer. A member that joined earlier would own chunks that it cannot supply
     */
    void run(Future<?> ready, PeerServer.Handler handler, Membership.Listener listener) {
        try {

            while (!stopped) {
                try {
                    join(ready, handler, listener);
                } catch (IOException | RuntimeException | LinkageError | OutOfMemoryError e) {
                    // The two errors mean a missing native library, and a thread that the system has refused.
                    noteFailure(e, failuresInARow.get() == 0);
                }
                if (directoryChecked.isCompletedExceptionally()) {
                    // A refused mount must not warn too, so the next attempt waits to see whether the mount goes ahead.
                    Threads.finishesWithin(ready, Long.MAX_VALUE);
                }
                Threads.sleep(stopped ? 0 : MIN_RETRY_MILLIS << (2 * Math.min(MAX_RETRY_STEPS, failuresInARow.get())));
                failuresInARow.incrementAndGet();
            }
        } catch (IOException e) {
            // The wait has been interrupted, because the mount is closing.
        }
    }

    private void noteFailure(Throwable cause, boolean isFirst) {
        boolean refusesMount =
                cause instanceof ClusterDirectory.NotPrivateException && directoryChecked.completeExceptionally(cause);
        directoryChecked.complete(true);
        // A first failure can be chance, such as a port that another process has taken at the same moment.
        if (!stopped && !refusesMount && (!isFirst || cause instanceof UserError)) {
            hasFailed = true;
            warn(warnings, String.valueOf(cause.getMessage()));
            firstJoin.complete(false);
        }
    }

    static void warn(Warnings warnings, String cause) {
        warnings.warn(WARNING, "cannot join the cluster, so this node reads the source by itself: " + cause);
    }

    /** Throws when this mount is in no group any more. Returns only after {@link #stop}. */
    private void join(Future<?> ready, PeerServer.Handler handler, Membership.Listener listener) throws IOException {
        try (ClusterDirectory directory = ClusterDirectory.create(settings.directory())) {
            directoryChecked.complete(true);
            Optional<MountEntry> mount = MountEntry.beneathBalefs(source.location());
            InetAddress address = settings.address().isPresent()
                    ? NodeAddress.named(settings.address().get())
                    : NodeAddress.towards(mount);
            long sourceId = SourceIdentity.of(
                    source.location(),
                    mount,
                    source.hasStableInodes() ? source.rootAsOpened().inode() : 0);
            ClusterTls tls = directory.ensureKey();
            identity = new Identity(Host.name(), sourceId, tls);
            try (PeerServer server = PeerServer.start(address, tls, deadlines, handler)) {
                Threads.await(ready);
                Membership.Seeker seeker =
                        new Membership.Seeker(sourceId, settings.node(), address, server.port(), settings.jobNodes());
                Membership joining = new Membership(directory, tls, seeker, listener);
                membership = joining;
                joining.run();
            }
        }
    }

    /** Says that the mount is in a group. */
    void noteJoined() {
        hasFailed = false;
        failuresInARow.set(0);
        warnings.withdraw(WARNING);
        firstJoin.complete(true);
    }

    boolean hasFailed() {
        return hasFailed;
    }

    /** Null until the ports are about to be opened. */
    @Nullable
    Identity identity() {
        return identity;
    }

    /** The members of the group, with the oldest first; none while this mount is in no group. */
    List<GroupMember> view() {
        Membership joined = membership;
        return joined == null ? List.of() : joined.view();
    }

    void broadcast(Notice notice) {
        Membership joined = membership;
        if (joined != null) {
            joined.broadcast(notice.encode());
        }
    }

    void stop() {
        stopped = true;
        Membership joined = membership;
        if (joined != null) {
            joined.stop();
        }
    }
}
