package io.balefs.vfs;

import io.balefs.source.Source;
import io.balefs.sys.StatFs;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.freshness.StallGuard;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** The source's answer to {@code statfs}. It is kept for a second, and for longer while the source is stalled. */
final class StatFsCache {
    private static final long TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final Source source;
    private final StallGuard stallGuard;
    private final Clock clock;
    private volatile @Nullable StatFs latest;
    private volatile long fetchedAtNanos;

    StatFsCache(Source source, StallGuard stallGuard, Clock clock) {
        this.source = source;
        this.stallGuard = stallGuard;
        this.clock = clock;
    }

    @MayRestart
    StatFs get() throws IOException {
        StatFs known = latest;
        if (known == null) {
            return fetch();
        }
        StatFs fresh =
                clock.nanos() - fetchedAtNanos > TTL_NANOS ? stallGuard.attempt(this, StatFs.class, this::fetch) : null;
        return fresh != null ? fresh : known;
    }

    /** The longest name that the source allows, or 0 if it does not say. An answer of any age will do for this. */
    @MayRestart
    long maxNameBytes() throws IOException {
        StatFs known = latest;
        return (known != null ? known : fetch()).nameBytes();
    }

    @MayRestart
    StatFs fetch() throws IOException {
        StatFs now = source.statFs();
        fetchedAtNanos = clock.nanos();
        latest = now;
        return now;
    }
}
