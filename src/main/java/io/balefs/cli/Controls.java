package io.balefs.cli;

import io.balefs.control.ControlServer;
import io.balefs.control.Json;
import io.balefs.control.Request;
import io.balefs.control.Status;
import io.balefs.fuse.Transport;
import io.balefs.source.SourcePath;
import io.balefs.source.Traffic;
import io.balefs.stage.Stage;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Failure;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.sys.Threads;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.Warming;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;

/** Answers a mount's control requests. */
final class Controls implements ControlServer.Handler {
    private static final long PROGRESS_NANOS = TimeUnit.MILLISECONDS.toNanos(200);

    private final Session session;
    private final MountOptions options;
    private final String mountPoint;
    private final Transport transport;
    private final long startedNanos = System.nanoTime();

    Controls(Session session, MountOptions options, String mountPoint, Transport transport) {
        this.session = session;
        this.options = options;
        this.mountPoint = mountPoint;
        this.transport = transport;
    }

    @Override
    public Object handle(Request request, ControlServer.Progress progress) throws IOException {
        return switch (request.command()) {
            case Request.STATUS -> status();
            case Request.REFRESH -> refresh(request.paths().get(0));
            case Request.WARM -> warm(request, progress);
            default -> throw new Failure("the daemon of " + mountPoint + " is older than this command; mount again");
        };
    }

    private boolean refresh(String relative) throws IOException {
        SourcePath path = SourcePath.of(relative);
        try {
            return path.names().stream().allMatch(Name::isValid) && session.vfs.refresh(path);
        } catch (ErrnoException e) {
            throw new Failure("cannot check " + LocalPaths.join(session.source.location(), relative), e);
        }
    }

    private Warming.Progress warm(Request request, ControlServer.Progress progress) throws IOException {
        if (!request.metadataOnly() && session.stage.figures().limitBytes() == 0) {
            throw new Failure(
                    mountPoint + " caches no data; mount it with a --cache-size above 0, or use --metadata-only");
        }
        Warming warming = session.vfs.warming(!request.metadataOnly(), request.startedAtMillis());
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

    private Status status() {
        Vfs.Figures served = session.vfs.figures();
        Stage.Figures stage = session.stage.figures();
        Vfs.Pack pack = session.pack;
        return new Status(
                Json.SCHEMA,
                ProcessHandle.current().pid(),
                session.source.location(),
                mountPoint,
                Units.nameOf(options.transport),
                Units.nameOf(options.freshness),
                options.ttl.toNanos() / 1e9,
                (System.nanoTime() - startedNanos) / 1e9,
                session.logPath,
                pack == null
                        ? null
                        : new Status.PackInfo(
                                pack.store().location(),
                                pack.store().manifest().generation(),
                                pack.index().entries(),
                                pack.store().manifest().shards().size()),
                new Status.CacheInfo(
                        session.cachePath,
                        stage.limitBytes(),
                        stage.usedBytes(),
                        stage.stagedBytes(),
                        stage.queuedChunks(),
                        session.index.isInMemory()),
                new Status.Served(
                        served.cachedLookups(),
                        served.sourceLookups(),
                        stage.localReads(),
                        stage.sourceReads(),
                        served.filesFetchedAhead(),
                        served.staleFiles()),
                sourceLoad(session.source.traffic(), served.sourceStalled()),
                transport.requests(),
                session.warnings.latest());
    }

    private static Status.SourceLoad sourceLoad(Traffic traffic, boolean stalled) {
        Map<String, Long> calls = new LinkedHashMap<>();
        Map<String, Double> seconds = new LinkedHashMap<>();
        long metadata = 0;
        for (Traffic.Call call : Traffic.Call.values()) {
            calls.put(Units.nameOf(call), traffic.calls(call));
            seconds.put(Units.nameOf(call), traffic.nanos(call) / 1e9);
            metadata += call == Traffic.Call.READ ? 0 : traffic.calls(call);
        }
        return new Status.SourceLoad(metadata, traffic.bytesRead(), stalled, calls, seconds);
    }
}
