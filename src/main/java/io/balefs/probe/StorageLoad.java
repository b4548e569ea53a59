package io.balefs.probe;

import io.balefs.report.Figure;
import java.util.EnumMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What this node has asked of a filesystem so far. What its client does not count is null.
 *
 * @param metadataSeconds the time that the metadata requests took
 */
public record StorageLoad(
        @Nullable Double metadataRequests,
        @Nullable Double metadataSeconds,
        @Nullable Double opens,
        @Nullable Double bytesRead,
        @Nullable Double bytesWritten) {
    Probe.Reading reading() {
        Map<Figure, Double> totals = new EnumMap<>(Figure.class);
        totals.compute(Figure.SOURCE_METADATA_REQUESTS_PER_SECOND, (figure, none) -> metadataRequests);
        totals.compute(Figure.SOURCE_BYTES_PER_SECOND, (figure, none) -> bytesRead);
        return Probe.Reading.ofTotals(totals);
    }
}
