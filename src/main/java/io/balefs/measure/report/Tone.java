package io.balefs.measure.report;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;

/** What a result means for the user. The HTML report colours its recommendation, lines and bars by this. */
public enum Tone {
    /** A gain, or a target that is reached. */
    GOOD,
    /** A loss, a bottleneck, or a target that is missed. */
    BAD,
    /** The evidence does not settle the question. */
    UNSURE,
    /** A plain fact, no difference, or the baseline of a comparison. */
    NEUTRAL;

    @JsonValue
    String key() {
        return name().toLowerCase(Locale.ROOT);
    }
}
