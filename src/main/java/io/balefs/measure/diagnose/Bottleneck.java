package io.balefs.measure.diagnose;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;

/** What holds a job back. */
enum Bottleneck {
    STORAGE,
    NETWORK,
    /** The job waits for data, and nothing shows that storage is the cause. */
    INPUT,
    COMPUTE,
    UNKNOWN;

    @JsonValue
    String key() {
        return name().toLowerCase(Locale.ROOT);
    }
}
