package io.balefs.mount;

import io.balefs.cache.DataCache;
import io.balefs.cli.common.OptionValues;
import io.balefs.cli.mount.MountOptions;
import io.balefs.control.ControlRequest;
import io.balefs.control.ControlServer;
import io.balefs.control.Status;
import io.balefs.fuse.Transport;
import io.balefs.mount.supervisor.NativeSupervisor;
import io.balefs.pack.Manifest;
import io.balefs.source.SourceMetrics;
import io.balefs.source.SourcePath;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.Installation;
import io.balefs.util.Json;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.WarmJob;
import io.balefs.writable.WritableVfs;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Answers a mount's control requests. */
final class ControlHandler implements ControlServer.Handler {
    private static final long PROGRESS_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

    /** Time for an answer to leave before the process ends. */
    private static final long ANSWER_MILLIS = 300;

    private final FilesystemStack session;
    private final MountOptions options;
    private final String mountPoint;
    private final Transport transport;
    private final @Nullable WritableVfs writable;
    private final long startedNanos = System.nanoTime();

    ControlHandler(
            FilesystemStack session,
            MountOptions options,
            String mountPoint,
            Transport transport,
            @Nullable WritableVfs writable) {
        this.writable = writable;
        this.session = session;
        this.options = options;
        this.mountPoint = mountPoint;
        this.transport = transport;
    }

    @Override
    public Object handle(ControlRequest request, ControlServer.Progress progress) throws IOException {
        return switch (request.command()) {
            case ControlRequest.STATUS -> status();
            case ControlRequest.REFRESH -> refresh(request.paths().get(0));
            case ControlRequest.WARM -> warm(request, progress);
            case ControlRequest.RESTART -> restart(request.paths().get(0));
            case ControlRequest.SOURCE ->
                "/proc/" + ProcessHandle.current().pid() + "/fd/"
                        + session.source.root().number();
            default -> throw new UserError("the daemon of " + mountPoint + " is older than this command; mount again");
        };
    }

    private boolean restart(String launcher) throws IOException {
        if (options.transport != MountOptions.TransportKind.KERNEL) {
            throw new UserError("only the kernel transport can be restarted; unmount and mount again");
        }
        long perishable = writable == null ? 0 : writable.handlesLostOnRestart();
        if (perishable > 0) {
            throw new UserError(HumanFormat.count(perishable, "file is", "files are")
                    + " open for writing or locked, and would fail with EIO; restart when the job has closed them");
        }
        NativeSupervisor.upgradeTo(launcher);
        CompletableFuture.delayedExecutor(ANSWER_MILLIS, TimeUnit.MILLISECONDS, Runnable::run)
                .execute(NativeSupervisor::restartNow);
        return true;
    }

    private boolean refresh(String relative) throws IOException {
        SourcePath path = SourcePath.of(relative);
        try {
            return path.names().stream().allMatch(Name::isValid) && session.vfs.refresh(path);
        } catch (ErrnoException e) {
            throw new UserError("cannot check " + LocalPaths.join(session.source.location(), relative), e);
        }
    }

    private WarmJob.Progress warm(ControlRequest request, ControlServer.Progress progress) throws IOException {
        if (!request.metadataOnly() && session.dataCache.stats().limitBytes() == 0) {
            throw new UserError(
                    mountPoint + " caches no data; mount it with a --cache-size above 0, or use --metadata-only");
        }
        WarmJob warming = session.vfs.newWarmJob(!request.metadataOnly(), request.startedAtMillis());
        FutureTask<Boolean> running = new FutureTask<>(() -> warming.run(request.paths()), true);
        Threads.start("balefs-warm", running);
        try {
            while (!Threads.finishesWithin(running, PROGRESS_NANOS)) {
                progress.report(warming.progress());
            }
            return warming.progress();
        } finally {
            warming.cancel();
        }
    }

    Status status() {
        Vfs.Stats vfs = session.vfs.stats();
        DataCache.Stats stage = session.dataCache.stats();
        PackLocator.OpenedPack pack = session.vfs.pack();
        Status.SourceLoad load = sourceLoad(session.source.metrics(), vfs.sourceStalled());
        // The raw path makes at least one request for each file that is looked up or opened: on Lustre an open does
        // both.
        // What the kernel answered itself is not known.
        long lookups = vfs.cachedLookups() + vfs.sourceLookups() - vfs.filesFetchedAhead();
        long saved = Math.max(0, Math.max(lookups, vfs.firstReads()) - load.metadataRequests());
        Status.Served served = new Status.Served(
                vfs.cachedLookups(),
                vfs.packLookups(),
                vfs.sourceLookups(),
                stage.localReads(),
                stage.shardReads(),
                stage.sourceReads(),
                saved,
                vfs.filesFetchedAhead(),
                vfs.staleFiles());
        return new Status(
                Json.SCHEMA,
                ProcessHandle.current().pid(),
                Installation.version(),
                NativeSupervisor.restarts(),
                session.source.location(),
                mountPoint,
                OptionValues.nameOf(options.transport),
                options.writable,
                OptionValues.nameOf(options.freshness),
                options.ttl.toNanos() / 1e9,
                (System.nanoTime() - startedNanos) / 1e9,
                session.logPath(),
                pack == null ? null : packInfo(pack, stage.sourceBytes()),
                new Status.CacheInfo(
                        session.cachePath,
                        stage.limitBytes(),
                        stage.usedBytes(),
                        stage.stagedBytes(),
                        stage.queuedChunks(),
                        session.index.isInMemory()),
                served,
                served.hitRates(),
                load,
                new Status.Checks(
                        vfs.checks().awaited(),
                        vfs.checks().awaitedNanos() / 1e9,
                        vfs.checks().inBackground(),
                        options.nodes,
                        vfs.checks().mounts()),
                transport.requests(),
                session.warnings.latest());
    }

    private static Status.PackInfo packInfo(PackLocator.OpenedPack pack, long cachedBytes) {
        Manifest manifest = pack.store().manifest();
        long bytes = manifest.sizeBytes();
        return new Status.PackInfo(
                pack.store().location(),
                manifest.generation(),
                pack.index().entries(),
                manifest.shards().size(),
                bytes,
                Math.min(100, 100.0 * cachedBytes / bytes));
    }

    static Status.SourceLoad sourceLoad(SourceMetrics metrics, boolean stalled) {
        Map<String, Long> calls = new LinkedHashMap<>();
        Map<String, Double> seconds = new LinkedHashMap<>();
        Map<String, Long> errors = new LinkedHashMap<>();
        long metadata = 0;
        long metadataNanos = 0;
        for (SourceMetrics.Call call : SourceMetrics.Call.values()) {
            calls.put(OptionValues.nameOf(call), metrics.calls(call));
            seconds.put(OptionValues.nameOf(call), metrics.nanos(call) / 1e9);
            errors.put(OptionValues.nameOf(call), metrics.faults(call));
            if (call != SourceMetrics.Call.READ
                    && call != SourceMetrics.Call.WRITE
                    && call != SourceMetrics.Call.FSTAT) {
                metadata += metrics.calls(call);
                metadataNanos += metrics.nanos(call);
            }
        }
        return new Status.SourceLoad(
                metadata,
                metadataNanos / 1e9,
                metrics.bytesRead(),
                metrics.bytesWritten(),
                stalled,
                calls,
                seconds,
                errors);
    }
}
