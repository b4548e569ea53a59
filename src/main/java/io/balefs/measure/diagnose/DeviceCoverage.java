package io.balefs.measure.diagnose;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Locale;

/** How much a run's traces show of the work of its GPUs or other accelerators. */
enum DeviceCoverage {
    /** There is no trace, or it has no kernels. */
    NONE,
    /** The trace has the GPU's kernels, so it shows when the GPU was idle. */
    KERNELS,
    /** The trace has events of a kind that balefs does not know, so it cannot tell when the device was at work. */
    UNKNOWN_EVENTS;

    @JsonValue
    String key() {
        return name().toLowerCase(Locale.ROOT);
    }
}
