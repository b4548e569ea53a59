package io.balefs.control;

import io.balefs.util.Warnings;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A mount's state and counters, as {@code balefs status --json} prints them. docs/commands.md explains the keys. */
public record Status(
        int schema,
        long pid,
        String version,
        long restarts,
        String source,
        String mountpoint,
        String transport,
        boolean writable,
        String freshness,
        double ttlSeconds,
        double uptimeSeconds,
        @Nullable String logFile,
        @Nullable PackInfo pack,
        @Nullable PacksUsed packsUsed,
        @Nullable AutoPack autoPack,
        @Nullable Cluster cluster,
        CacheInfo cache,
        Served served,
        HitRates hitRates,
        SourceLoad sourceLoad,
        @Nullable Checks checks,
        @Nullable SweepInfo sweep,
        @Nullable Leases leases,
        Map<String, Long> kernelRequests,
        List<Warnings.Warning> warnings,
        @Nullable Advice advice) {
    public Status withAdvice(@Nullable Advice newAdvice) {
        return new Status(
                schema,
                pid,
                version,
                restarts,
                source,
                mountpoint,
                transport,
                writable,
                freshness,
                ttlSeconds,
                uptimeSeconds,
                logFile,
                pack,
                packsUsed,
                autoPack,
                cluster,
                cache,
                served,
                hitRates,
                sourceLoad,
                checks,
                sweep,
                leases,
                kernelRequests,
                warnings,
                newAdvice);
    }

    /** Why the mount helps little, and what would help. {@code kind} is one of a fixed set of words. */
    public record Advice(String kind, String message) {}

    /** How many packs the mount has used, and the first few. A daemon of the first releases leaves this record out. */
    public record PacksUsed(long count, List<String> paths) {}

    /**
     * What {@code --auto-pack} is doing. The status has no such record if the option is off.
     *
     * @param detail a clause for the user, such as the cause and the remedy of a failure; often empty
     */
    public record AutoPack(String state, long filesDone, long filesFound, String detail) {}

    /**
     * The mount's part in a cluster. The status has no such record without {@code --cluster}.
     *
     * @param state joining, joined or failed. Unless it is joined, {@code group} and {@code address} are null
     * @param members the nodes in the mount's group, this one included
     * @param mostMembers the most that there have been; 0 if the mount has never joined
     * @param checksByGroup the checks of directories that the group has answered
     * @param peerFailures how often a peer was left alone because it had failed, been slow or sent wrong bytes
     */
    public record Cluster(
            String directory,
            String state,
            @Nullable String group,
            @Nullable String address,
            int members,
            int mostMembers,
            long bytesFromPeers,
            long bytesToPeers,
            long checksByGroup,
            long peerFailures) {}

    /** The pack in use, and about how much of it is on local disk. */
    public record PackInfo(
            String path, String generation, long entries, long shards, long sizeBytes, double stagedPercent) {}

    /** The cache directory. {@code stagedBytes} is what this daemon has added to it. */
    public record CacheInfo(
            @Nullable String path,
            long limitBytes,
            long usedBytes,
            long stagedBytes,
            long queuedChunks,
            boolean indexInMemory) {}

    /**
     * Where the requests that reached the daemon were answered from.
     *
     * @param lookupsFromPack those of {@code lookupsFromCache} that the pack's index answered
     * @param readsFromPack those of {@code readsFromSource} that went to a shard, and needed no open
     * @param filesServed the different files whose bytes have gone to the kernel, for a reader or ahead of one
     * @param filesFilled files that were put into the kernel's cache before a reader asked for them. Each also counts
     *     among the {@code readsFromCache}
     */
    public record Served(
            long lookupsFromCache,
            long lookupsFromPack,
            long lookupsFromSource,
            long readsFromCache,
            long readsFromPack,
            long readsFromSource,
            long readsFromPeers,
            long requestsSaved,
            long filesServed,
            long filesFetchedAhead,
            long filesFilled,
            long staleFilesFound) {
        public HitRates hitRates() {
            long lookups = lookupsFromCache + lookupsFromSource;
            long reads = readsFromCache + readsFromSource + readsFromPeers;
            return new HitRates(
                    share(lookupsFromPack, lookups),
                    share(lookupsFromCache - lookupsFromPack, lookups),
                    share(readsFromCache, reads),
                    share(readsFromPack, reads),
                    share(readsFromPeers, reads));
        }

        private static @Nullable Double share(long part, long whole) {
            return whole == 0 ? null : 100.0 * part / whole;
        }
    }

    /** The share of lookups or of reads that each layer answered; null until there has been one. The rest went to the source. */
    public record HitRates(
            @Nullable Double packIndexPercent,
            @Nullable Double metadataCachePercent,
            @Nullable Double dataCachePercent,
            @Nullable Double shardsPercent,
            @Nullable Double peersPercent) {}

    /**
     * The optional checks of files for edits in place, and among how many nodes and mounts their budget is divided. A
     * daemon of the first releases leaves this record out.
     */
    public record Checks(long awaited, double awaitedSeconds, long inBackground, int nodes, int mounts) {}

    /**
     * The background sweep, which only auto and sampled freshness have.
     *
     * @param entries the directories and files that one rotation checks
     * @param rotationSeconds how long a rotation takes while the mount is in use; null with a check rate of 0
     */
    public record SweepInfo(long entries, @Nullable Double rotationSeconds) {}

    /**
     * The names that the kernel holds on lease, and the directories that are checked in the background for their sake. A
     * daemon of the first releases leaves this record out.
     */
    public record Leases(long names, long directories, long checks) {}

    /** The calls made to the source and to the pack beside it. A daemon of the first releases leaves out the errors. */
    public record SourceLoad(
            long metadataRequests,
            double metadataSeconds,
            long bytesRead,
            long bytesWritten,
            boolean stalled,
            Map<String, Long> calls,
            Map<String, Double> callSeconds,
            @Nullable Map<String, Long> errors) {}
}
