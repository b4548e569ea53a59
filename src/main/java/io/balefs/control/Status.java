package io.balefs.control;

import io.balefs.sys.Warnings;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A mount's state and counters, as {@code balefs status --json} prints them. docs/commands.md explains the keys. */
public record Status(
        int schema,
        long pid,
        String source,
        String mountpoint,
        String transport,
        String freshness,
        double ttlSeconds,
        double uptimeSeconds,
        @Nullable String logFile,
        @Nullable PackInfo pack,
        CacheInfo cache,
        Served served,
        SourceLoad sourceLoad,
        Map<String, Long> kernelRequests,
        List<Warnings.Warning> warnings) {

    /** The pack in use. */
    public record PackInfo(String path, String generation, long entries, long shards) {}

    /** The cache directory. {@code stagedBytes} is what this mount has added to it. */
    public record CacheInfo(
            @Nullable String path,
            long limitBytes,
            long usedBytes,
            long stagedBytes,
            long queuedChunks,
            boolean indexInMemory) {}

    /** Where the requests that reached the daemon were answered from. */
    public record Served(
            long lookupsFromCache,
            long lookupsFromSource,
            long readsFromCache,
            long readsFromSource,
            long filesFetchedAhead,
            long staleFilesFound) {}

    /** The calls made to the source and to the pack beside it. */
    public record SourceLoad(
            long metadataRequests,
            long bytesRead,
            boolean stalled,
            Map<String, Long> calls,
            Map<String, Double> callSeconds) {}
}
