package io.balefs.measure.probe;

import io.balefs.measure.report.Metric;
import java.util.EnumMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What this node has asked of a filesystem so far. A counter that the filesystem's client lacks is null.
 *
 * @param metadataRequests the requests to the metadata server, unless {@link #countsCalls}
 * @param metadataSeconds the time that the metadata requests took
 */
public record StorageLoad(
        @Nullable Double metadataRequests,
        @Nullable Double metadataSeconds,
        @Nullable Double opens,
        @Nullable Double bytesRead,
        @Nullable Double bytesWritten) {
    /** What a report must say beside a figure that {@link #countsCalls}. */
    public static final String CALLS_NOTE =
            "Lustre's metadata figure comes from md_stats, which counts calls to the client"
                    + " and not requests to the server. Cached locks answer some calls, so the server may see fewer.";

    /**
     * Whether {@link #metadataRequests} counts calls to the filesystem's client. That is so for Lustre's md_stats, the
     * only source that gives a count without a time.
     */
    public boolean countsCalls() {
        return metadataRequests != null && metadataSeconds == null;
    }

    Probe.Reading reading() {
        Map<Metric, Double> totals = totals();
        totals.keySet().retainAll(Set.of(Metric.SOURCE_METADATA_REQUESTS_PER_SECOND, Metric.SOURCE_BYTES_PER_SECOND));
        return Probe.Reading.ofTotals(totals);
    }

    /** Returns the known counters, each under the metric that is its rate. */
    public Map<Metric, Double> totals() {
        Map<Metric, Double> totals = new EnumMap<>(Metric.class);
        totals.compute(Metric.SOURCE_METADATA_REQUESTS_PER_SECOND, (metric, none) -> metadataRequests);
        totals.compute(Metric.SOURCE_METADATA_REQUESTS_IN_FLIGHT, (metric, none) -> metadataSeconds);
        totals.compute(Metric.SOURCE_OPENS_PER_SECOND, (metric, none) -> opens);
        totals.compute(Metric.SOURCE_BYTES_PER_SECOND, (metric, none) -> bytesRead);
        return totals;
    }

    public StorageLoad since(StorageLoad before) {
        return new StorageLoad(
                growth(before.metadataRequests, metadataRequests),
                growth(before.metadataSeconds, metadataSeconds),
                growth(before.opens, opens),
                growth(before.bytesRead, bytesRead),
                growth(before.bytesWritten, bytesWritten));
    }

    /** A counter that went back has been reset. */
    private static @Nullable Double growth(@Nullable Double before, @Nullable Double after) {
        return before == null || after == null || after < before ? null : after - before;
    }
}
