package io.balefs.autopack;

import io.balefs.autopack.PackerMessages.FileVersion;
import io.balefs.autopack.PackerMessages.Order;
import io.balefs.autopack.PackerMessages.Outcome;
import io.balefs.autopack.PackerMessages.Task;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackNames;
import io.balefs.pack.build.BackgroundHost;
import io.balefs.pack.build.PackDirectory;
import io.balefs.pack.build.PackOptions;
import io.balefs.pack.build.Packer;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.FdStreams;
import io.balefs.sys.Host;
import io.balefs.sys.Signals;
import io.balefs.util.Cleanup;
import io.balefs.util.Clock;
import io.balefs.util.TaskRank;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The process that packs for a daemon. The main thread runs the {@link Packer}, and a second thread reports to the daemon
 * and takes its orders. When the daemon says stop or has gone, the packer saves its work and ends.
 */
public final class BackgroundPacker implements BackgroundHost {
    private static final long REPORT_MILLIS = 100;

    /** A packer that cannot save its work in this time is stuck on the filesystem, and ends without saving. */
    private static final Duration TIME_TO_STOP = Duration.ofSeconds(10);

    /** As {@code balefs pack --prune}. Without pruning, updates that nobody watches would fill the disk. */
    private static final Duration GRACE = Duration.ofDays(1);

    private final DaemonLink daemon;
    private final Task task;
    private final SourceMetrics metrics = new SourceMetrics();
    private final Pacer pacer = new Pacer(Clock.SYSTEM);
    private final PacedCalls calls = new PacedCalls(pacer, this::isStopping, Clock.SYSTEM);
    private final SpaceGuard space;

    private volatile @Nullable PosixSource source;
    private volatile @Nullable Packer packer;
    private volatile boolean stopping;
    private String scratchPath = "";

    /** Why the reporting thread has stopped the packer, if the daemon did not. */
    private volatile @Nullable UserError problem;

    private BackgroundPacker(DaemonLink daemon, Task task) {
        this.daemon = daemon;
        this.task = task;
        space = new SpaceGuard(task.target().path(), metrics);
        metrics.intercept(calls);
    }

    /** Serves the daemon at the other end of standard input and output. */
    public static void serveDaemon() throws IOException {
        Signals.ignoreJvmSuspendSignal(); // a scheduler may send any signal to every process of a job
        try (Fd toDaemon = Fd.STANDARD_OUTPUT.duplicate()) {
            // The JVM reports a crash on standard output, where the daemon could take the words for a file's bytes.
            Fd.STANDARD_ERROR.duplicateTo(Fd.STANDARD_OUTPUT.number());
            DaemonLink daemon = new DaemonLink(FdStreams.input(Fd.STANDARD_INPUT), FdStreams.output(toDaemon));
            BackgroundPacker packer = new BackgroundPacker(daemon, daemon.askForTask());
            Threads.start("balefs-report", packer::reportUntilExit);
            Outcome outcome = packer.run();
            packer.report();
            daemon.end(outcome);
        }
    }

    private Outcome run() {
        try {
            pack();
            return Outcome.PUBLISHED;
        } catch (IOException e) {
            UserError stoppedBy = problem;
            if (stoppedBy != null) {
                return explain(stoppedBy);
            }
            return (stopping && e instanceof InterruptedIOException) || Cleanup.isStopping()
                    ? Outcome.STOPPED
                    : explain(e);
        }
    }

    private void pack() throws IOException {
        // A pack that the user has named may be another dataset's, which "rebind" refuses to replace.
        PackOptions options = new PackOptions(
                UnaryOperator.identity(), false, false, task.target().named(), false, GRACE, TaskRank.SINGLE_TASK);
        try (PosixSource opened = PosixSource.open(task.source(), task.rootPath(), metrics);
                PackerScratch tables = PackerScratch.open()) {
            refuseStandalonePack();
            source = opened;
            scratchPath = tables.path();
            Packer started = new Packer(opened, options, Clock.SYSTEM, this);
            packer = started;
            started.pack(task.target().path());
        }
    }

    /**
     * An update would drop the files that have gone from the source, of which such a pack may hold the only copy.
     * Without its manifest, a pack does not say whether it is of that kind.
     */
    private void refuseStandalonePack() throws IOException {
        try (PackDirectory pack = PackDirectory.openIfExists(task.target().path(), metrics)) {
            Manifest manifest = pack == null ? null : pack.current();
            if (pack != null && manifest == null && pack.hasShardsAndNoPacker()) {
                throw new UserError(task.target().path() + " has lost its manifest; rebuild it with balefs pack "
                        + task.source() + ", or delete it");
            }
            if (manifest != null
                    && (manifest.isFromArchives() || manifest.recipe().maxFileBytes() == Long.MAX_VALUE)) {
                throw new UserError(
                        task.target().path() + " was made to stand alone, so it may be the only copy of some"
                                + " files; update it with balefs pack " + task.source());
            }
        }
    }

    private Outcome explain(IOException failure) {
        if (failure.getCause() instanceof ErrnoException error && (error.is(Errno.ENOSPC) || error.is(Errno.EDQUOT))) {
            return explain(new SpaceGuard.NoRoomException(
                    "cannot write " + task.target().path() + ": " + error.getMessage()));
        }
        if (failure instanceof SpaceGuard.NoRoomException) {
            discardUnpublished();
        }
        return Outcome.failed(String.valueOf(failure.getMessage()));
    }

    private void discardUnpublished() {
        try (PackDirectory pack = PackDirectory.openIfExists(task.target().path(), metrics)) {
            if (pack != null) {
                pack.discardUnpublished();
            }
        } catch (IOException e) {
            // The next packer that runs out of room tries again.
        }
    }

    private void reportUntilExit() {
        try {
            while (!stopping) {
                report();
                try {
                    SpaceGuard.requireScratch(0);
                } catch (UserError e) {
                    problem = e;
                    stopping = true;
                }
                Threads.sleep(REPORT_MILLIS);
            }
            Threads.sleep(TIME_TO_STOP.toMillis());
        } catch (InterruptedIOException e) {
            // Nothing interrupts this thread.
        }
        Host.exit(1);
    }

    private void report() {
        Packer running = packer;
        try {
            Order order = daemon.report(
                    running == null ? 0 : running.progress().done(),
                    running == null ? 0 : running.progress().found(),
                    calls.load(metrics));
            pacer.setYielding(order == Order.YIELD);
            if (order == Order.STOP) {
                stopping = true;
            }
        } catch (IOException e) {
            stopping = true;
        }
    }

    @Override
    public long seriesStartedAtMillis() {
        return task.seriesStartedAtMillis();
    }

    @Override
    public String scratchPath() {
        return scratchPath;
    }

    @Override
    public boolean isStopping() {
        return stopping;
    }

    @Override
    public void beforeListing(SourcePath directory) throws IOException {
        PosixSource opened = source;
        if (opened != null
                && directory.name().toString().endsWith(PackNames.SUFFIX)
                && (opened.exists(directory.child(Manifest.FILE))
                        || opened.exists(directory.child(PackNames.AUTO_PACK)))) {
            throw new UserError("it holds datasets with packs of their own, such as " + directory + "; "
                    + PackNeed.REMEDY_FOR_PACKS_BELOW);
        }
    }

    @Override
    public void beforeCopying(long entries, long estimatedBytes) throws IOException {
        SpaceGuard.requireScratch(entries);
        space.beforeCopying(estimatedBytes);
    }

    @Override
    public void beforeWriting(long bytes) throws IOException {
        space.beforeWriting(bytes);
        calls.beforeWriting(bytes);
    }

    @Override
    public byte @Nullable [] cachedBytes(SourcePath path, Attributes version) {
        try {
            return daemon.get(new FileVersion(path, version));
        } catch (IOException e) {
            stopping = true;
            return null;
        }
    }

    @Override
    public void offerBytes(SourcePath path, Attributes version, byte[] bytes) {
        try {
            daemon.put(new FileVersion(path, version), bytes);
        } catch (IOException e) {
            stopping = true;
        }
    }
}
