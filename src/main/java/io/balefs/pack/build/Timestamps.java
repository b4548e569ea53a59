package io.balefs.pack.build;

import io.balefs.sys.Attributes;
import io.balefs.util.Clock;
import io.balefs.util.Threads;
import java.io.IOException;

/**
 * Timestamps are coarse, so a file that has only just changed could change again without getting new ones. The packer
 * waits until the timestamps have <em>settled</em>, after which any further change must show in them.
 */
final class Timestamps {
    private static final long MAX_WAIT_MILLIS = 4000;

    private Timestamps() {}

    /** Waits until the timestamps have settled. Returns false at once if they are too far in the future for that. */
    static boolean awaitSettled(Attributes attributes, Clock clock) throws IOException {
        long waitMillis = attributes.settlesAtEpochMillis() - clock.epochMillis();
        if (waitMillis > 0 && waitMillis <= MAX_WAIT_MILLIS) {
            Threads.sleep(waitMillis + 1);
        }
        return waitMillis <= MAX_WAIT_MILLIS;
    }
}
