package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.IoSupplier;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.util.Locale;

/** Logs each fault of the source with its call and its path. ESTALE is too common to log, and is only counted. */
public final class FaultLogger implements SourceMetrics.Interceptor {
    private final Warnings warnings;

    public FaultLogger(Warnings warnings) {
        this.warnings = warnings;
    }

    @Override
    public <T> T around(Call call, Object path, IoSupplier<T> work) throws IOException {
        try {
            return work.run();
        } catch (ErrnoException e) {
            if (SourceErrors.isFaultOtherThanStale(e)) {
                warnings.warn(
                        "source_error",
                        "the source failed a call: " + call.name().toLowerCase(Locale.ROOT) + " "
                                + SourceErrors.describe(path) + ": " + e.getMessage());
            }
            throw e;
        }
    }
}
