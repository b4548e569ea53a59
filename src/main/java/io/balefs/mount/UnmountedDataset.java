package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.cluster.ClusterMember;
import io.balefs.cluster.MemberStatus;
import io.balefs.control.ControlRequest;
import io.balefs.source.PosixSource;
import io.balefs.util.Cleanup;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.vfs.WarmJob;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A dataset that {@code balefs warm} opens in its own process, without FUSE. It has the same {@link FilesystemStack} as a
 * mount, and so leaves the same index and data in the cache directory for later mounts. If the process is told to stop,
 * what has been fetched is kept.
 */
public final class UnmountedDataset implements AutoCloseable {
    private static final long BACKLOG_POLL_MILLIS = 20;
    private static final Duration MAX_WAIT_FOR_OTHER_NODES = Duration.ofMinutes(10);

    private final String location;
    private final FilesystemStack stack;
    private final Cleanup closing;

    private UnmountedDataset(PosixSource source, SharedResources shared, FilesystemStack stack) {
        this.location = source.location();
        this.stack = stack;
        closing = new Cleanup(() -> {
            try (source;
                    shared) {
                stack.close();
            }
        });
    }

    /** Opens the spec's source, whose mount point is ignored. Fails if nothing could be kept in the cache directory. */
    public static UnmountedDataset open(MountSpec spec) throws IOException {
        Daemon.loadLibrariesInBackground();
        spec.withPaths(spec.source(), spec.source()).check();
        PosixSource source = PathArguments.openSource(spec.source(), false);
        SharedResources shared = SharedResources.start();
        UnmountedDataset dataset;
        try {
            MountSpec real = spec.withPaths(spec.source(), source.location()).withRealSource(source.location());
            FilesystemStack stack = FilesystemStack.open(real, source, shared, null, root -> {}, Clock.SYSTEM);
            dataset = new UnmountedDataset(source, shared, stack);
        } catch (IOException | RuntimeException e) {
            shared.close();
            source.close();
            throw e;
        }
        if (dataset.stack.slot() == null) {
            dataset.close();
            throw new UserError("nothing can be kept in the cache directory; choose another with --cache-dir");
        }
        return dataset;
    }

    /** The source's real path. */
    public String location() {
        return location;
    }

    public String cachePath() {
        return requireNonNull(stack.cachePath());
    }

    public WarmJob.Progress warm(ControlRequest request, Consumer<WarmJob.Progress> progress) throws IOException {
        if (!request.metadataOnly() && stack.dataCache().stats().limitBytes() == 0) {
            throw new UserError("no data can be cached; give a --cache-size above 0, or use --metadata-only");
        }
        WarmJob.Progress result = Warming.run(stack, request, progress::accept);
        // The parts of the pack's index that were read are copied in the background, which closing would cut short.
        while (stack.dataCache().stats().queuedChunks() > 0) {
            Threads.sleep(BACKLOG_POLL_MILLIS);
        }
        if (stack.index().isInMemory()) {
            throw new UserError("the metadata index could not be kept in " + cachePath()
                    + "; raise --cache-size, or make room on that disk");
        }
        return result;
    }

    /** Null without a cluster. */
    public @Nullable MemberStatus clusterStatus() {
        ClusterMember cluster = stack.cluster();
        return cluster == null ? null : cluster.status();
    }

    /** Goes on serving the nodes of a cluster that are still warming, which would otherwise fetch this node's chunks again. */
    public void awaitOtherNodes() throws InterruptedIOException {
        ClusterMember cluster = stack.cluster();
        if (cluster != null) {
            cluster.awaitOthersWarming(MAX_WAIT_FOR_OTHER_NODES);
        }
    }

    @Override
    public void close() throws IOException {
        closing.close();
    }
}
