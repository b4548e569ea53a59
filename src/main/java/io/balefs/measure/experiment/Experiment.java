package io.balefs.measure.experiment;

import com.fasterxml.jackson.databind.JsonNode;
import io.balefs.sys.ByteStrings;
import java.util.List;
import org.apache.commons.codec.digest.MurmurHash3;
import org.jspecify.annotations.Nullable;

/**
 * The arms of a rollout, and the rule that assigns a job to one of them.
 *
 * @param name salts the hash, so that another experiment treats other jobs
 * @param workload the name under which jobs are compared; if null, it is taken from each job's command
 * @param byHost whether hosts are assigned to arms, instead of jobs
 * @param rawName the name of the arm that does not mount
 * @param treatments the arms that mount; jobs in none of them run raw
 */
public record Experiment(
        String name,
        String resultsDirectory,
        @Nullable String workload,
        boolean byHost,
        String rawName,
        List<Arm> treatments) {
    /**
     * A treatment. {@code share} is its fraction of the jobs, from 0 to 1, and {@code options} holds keys of a mount's
     * configuration.
     */
    public record Arm(String name, double share, JsonNode options) {}

    /**
     * The treatment of a job or host, given its identifier, or null for the raw arm. Every rank gets the same answer
     * without communicating.
     *
     * <p>The identifier is hashed to a point between 0 and 1. The treatments fill that range from its two ends in turn,
     * and the middle is raw. Raising a share therefore keeps treated jobs treated. With one or two treatments, it also
     * keeps each job in its arm.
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
