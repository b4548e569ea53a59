package io.balefs.mount;

import io.balefs.autopack.AutoPackState;
import io.balefs.cache.DataCache;
import io.balefs.cluster.ClusterMember;
import io.balefs.cluster.MemberStatus;
import io.balefs.control.Status;
import io.balefs.pack.Manifest;
import io.balefs.source.SourceMetrics;
import io.balefs.util.Installation;
import io.balefs.util.Json;
import io.balefs.util.Quantities;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.freshness.Sweep;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PacksUsed;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Gathers the counters of a mount's parts into the {@link Status} that clients see. */
final class MountStatus {
    private MountStatus() {}

    static Status of(
            MountSpec spec,
            FilesystemStack stack,
            SourceMetrics metrics,
            Map<String, Long> kernelRequests,
            int leasedNames,
            int restarts,
            Duration uptime,
            AutoPackState autoPack,
            Map<String, Long> unservedLinks) {
        Vfs.Stats vfs = stack.vfs().stats();
        DataCache.Stats cache = stack.dataCache().stats();
        PackLocator.OpenedPack pack = stack.vfs().pack();
        Status.SourceLoad load = sourceLoad(metrics, vfs.sourceStalled());
        PacksUsed packs = stack.vfs().packsUsed();
        Sweep.Stats sweep = vfs.checks().sweep();
        Status.Served served = new Status.Served(
                vfs.cachedLookups(),
                vfs.packLookups(),
                vfs.sourceLookups(),
                cache.localReads() + vfs.filesFilled(),
                cache.shardReads(),
                cache.sourceReads(),
                cache.peerReads(),
                requestsSaved(vfs, kernelRequests, load),
                vfs.filesServed(),
                vfs.filesFetchedAhead(),
                vfs.filesFilled(),
                vfs.staleFiles());
        Status status = new Status(
                Json.SCHEMA,
                ProcessHandle.current().pid(),
                Installation.version(),
                restarts,
                spec.source(),
                spec.mountPoint(),
                Quantities.nameOf(spec.get(MountOption.TRANSPORT)),
                spec.get(MountOption.WRITABLE),
                Quantities.nameOf(stack.freshness()),
                spec.get(MountOption.TTL).toNanos() / 1e9,
                uptime.toNanos() / 1e9,
                stack.logPath(),
                pack == null ? null : packInfo(pack, cache.sourceBytes()),
                new Status.PacksUsed(packs.count(), packs.firstPaths()),
                autoPack.phase() == AutoPackState.Phase.OFF
                        ? null
                        : new Status.AutoPack(
                                Quantities.nameOf(autoPack.phase()),
                                autoPack.filesDone(),
                                autoPack.filesFound(),
                                autoPack.detail()),
                clusterInfo(stack.cluster(), vfs),
                new Status.CacheInfo(
                        stack.cachePath(),
                        cache.limitBytes(),
                        cache.usedBytes(),
                        cache.storedBytes(),
                        cache.queuedChunks(),
                        stack.index().isInMemory()),
                served,
                served.hitRates(),
                load,
                new Status.Checks(
                        vfs.checks().awaited(),
                        vfs.checks().awaitedNanos() / 1e9,
                        sweep == null ? 0 : sweep.checks(),
                        spec.nodes(),
                        vfs.checks().mounts()),
                sweep == null
                        ? null
                        : new Status.SweepInfo(
                                sweep.entries(),
                                Double.isInfinite(sweep.rotationSeconds()) ? null : sweep.rotationSeconds()),
                new Status.Leases(
                        leasedNames,
                        vfs.checks().watchedDirectories(),
                        vfs.checks().forLeases()),
                kernelRequests,
                stack.warnings().latest(),
                null);
        Adviser.Evidence evidence = new Adviser.Evidence(
                unservedLinks,
                vfs.directoriesSeen(),
                cache.hasRefusedData() ? load.bytesRead() - cache.storedBytes() : 0,
                !spec.get(MountOption.NO_PACKS));
        return status.withAdvice(Adviser.forMount(status, evidence));
    }

    /**
     * A lower bound. The raw path makes at least one request for each file that is looked up or opened, since on Lustre an
     * open does both. The daemon never hears of the lookups and opens that the kernel answered by itself, except that
     * Python sends an ioctl for each open.
     */
    private static long requestsSaved(Vfs.Stats vfs, Map<String, Long> kernelRequests, Status.SourceLoad load) {
        long lookups = vfs.cachedLookups() + vfs.sourceLookups() - vfs.filesFetchedAhead();
        long opens = Math.max(vfs.firstReads(), kernelRequests.getOrDefault("ioctl", 0L));
        return Math.max(0, Math.max(lookups, opens) - load.metadataRequests());
    }

    private static Status.@Nullable Cluster clusterInfo(@Nullable ClusterMember cluster, Vfs.Stats vfs) {
        if (cluster == null) {
            return null;
        }
        MemberStatus member = cluster.status();
        return new Status.Cluster(
                cluster.directory(),
                Quantities.nameOf(member.state()),
                member.group(),
                member.address(),
                member.members(),
                cluster.mostNodes(),
                member.bytesFromPeers(),
                member.bytesToPeers(),
                vfs.checks().byGroup(),
                member.peerFailures());
    }

    private static Status.PackInfo packInfo(PackLocator.OpenedPack pack, long cachedBytes) {
        Manifest manifest = pack.files().manifest();
        long bytes = manifest.sizeBytes();
        return new Status.PackInfo(
                pack.files().location(),
                manifest.generation(),
                pack.index().entries(),
                manifest.shards().size(),
                bytes,
                Math.min(100, 100.0 * cachedBytes / bytes));
    }

    /** What a mount has asked of its source. */
    private static Status.SourceLoad sourceLoad(SourceMetrics metrics, boolean stalled) {
        Map<String, Long> calls = new LinkedHashMap<>();
        Map<String, Double> seconds = new LinkedHashMap<>();
        Map<String, Long> errors = new LinkedHashMap<>();
        long metadataCalls = 0;
        long metadataNanos = 0;
        for (SourceMetrics.Call call : SourceMetrics.Call.values()) {
            calls.put(Quantities.nameOf(call), metrics.calls(call));
            seconds.put(Quantities.nameOf(call), metrics.nanos(call) / 1e9);
            errors.put(Quantities.nameOf(call), metrics.faults(call));
            if (call != SourceMetrics.Call.READ
                    && call != SourceMetrics.Call.WRITE
                    && call != SourceMetrics.Call.FSTAT) {
                metadataCalls += metrics.calls(call);
                metadataNanos += metrics.nanos(call);
            }
        }
        return new Status.SourceLoad(
                metadataCalls,
                metadataNanos / 1e9,
                metrics.bytesRead(),
                metrics.bytesWritten(),
                stalled,
                calls,
                seconds,
                errors);
    }
}
