package io.balefs.measure.diagnose;

import org.jspecify.annotations.Nullable;

/**
 * One conclusion about what limits a job.
 *
 * @param pattern how storage limits the job; null if storage is not the limit, or the pattern is not known
 * @param percent the share of the job's time that the conclusion accounts for
 * @param firm whether the conclusion rests on measured waits, and not on indirect signs of them
 * @param sentence the conclusion as the user reads it
 * @param coldOnly whether the bottleneck goes away once the caches are warm
 */
record Finding(
        Bottleneck bound,
        @Nullable StoragePattern pattern,
        double percent,
        boolean firm,
        String sentence,
        boolean coldOnly) {
    /** Anything that takes a smaller share of the step is not called a bottleneck. */
    static final double MIN_PERCENT = 10;

    Finding(Bottleneck bound, @Nullable StoragePattern pattern, double percent, boolean firm, String sentence) {
        this(bound, pattern, percent, firm, sentence, false);
    }

    /** Whether something other than compute is known to hold the job back. */
    boolean isBottleneck() {
        return bound != Bottleneck.COMPUTE && bound != Bottleneck.UNKNOWN;
    }
}
