package io.balefs.measure.diagnose;

import org.jspecify.annotations.Nullable;

/**
 * One conclusion.
 *
 * @param percent the share of the time that it accounts for
 * @param firm whether it rests on measured waits, and not on signs of them
 */
record Finding(
        Bottleneck bound,
        @Nullable StoragePattern pattern,
        double percent,
        boolean firm,
        String sentence,
        boolean coldOnly) {
    /** A smaller share of the step is called no bottleneck. */
    static final double MIN_PERCENT = 10;

    Finding(Bottleneck bound, @Nullable StoragePattern pattern, double percent, boolean firm, String sentence) {
        this(bound, pattern, percent, firm, sentence, false);
    }

    boolean isBottleneck() {
        return bound != Bottleneck.COMPUTE && bound != Bottleneck.UNKNOWN;
    }
}
