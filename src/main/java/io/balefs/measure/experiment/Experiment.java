package io.balefs.measure.experiment;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ByteStrings;
import java.util.List;
import org.apache.commons.codec.digest.MurmurHash3;
import org.jspecify.annotations.Nullable;

/**
 * The arms of a rollout, and which of them a job is in.
 *
 * @param name salts the hash, so that another experiment treats other jobs
 * @param byHost whether hosts are assigned, and not jobs
 * @param treatments the arms that mount; jobs in none of them run raw
 */
public record Experiment(
        String name,
        String resultsDirectory,
        @Nullable String workload,
        boolean byHost,
        String rawName,
        List<Arm> treatments) {
    /** Its share is of 1, and its options are keys of a mount's configuration. */
    public record Arm(String name, double share, JsonNode options) {}

    /**
     * Null for the raw arm. The hash is a point on a line, which the arms fill from its two ends in turn. So raising a
     * share keeps treated jobs treated, and with one or two treatments keeps each in its arm.
     */
    public @Nullable Arm assign(String unit) {
        double point = (MurmurHash3.hash128x64(ByteStrings.encode(name + '\0' + unit))[0] >>> 11) / (double) (1L << 53);
        double low = 0;
        double high = 1;
        for (int i = 0; i < treatments.size(); i++) {
            Arm arm = treatments.get(i);
            low += i % 2 == 0 ? arm.share : 0;
            high -= i % 2 == 0 ? 0 : arm.share;
            if (point < low || point >= high) {
                return arm;
            }
        }
        return null;
    }
}
