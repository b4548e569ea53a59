package io.balefs.vfs.freshness;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.source.Source;
import io.balefs.source.SourcePath;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.Sighting;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Checks directories on behalf of a group, and remembers the answers, so that all members' questions about a directory
 * share one request to the source. The answers are kept apart from the mount's own knowledge, since the mount may never use
 * those directories. Any thread that may wait may call.
 */
public final class DirectorySightings {
    private static final long MIN_FOLLOW_INTERVAL_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

    private final Source source;
    private final Clock clock;
    private final Cache<SourcePath, Seen> seen;
    private final SingleFlight<SourcePath, Seen> checks = new SingleFlight<>();
    private final AtomicLong followedAtNanos;

    /** {@code version} is {@link Change#NO_VERSION} unless the path led to a directory that had settled. */
    private record Seen(long version, long atNanos) {}

    public DirectorySightings(Source source, MemoryBudget.Share memory, Clock clock) {
        this.source = source;
        this.clock = clock;
        seen = memory.limit(Caffeine.newBuilder()
                .maximumSize(Tuning.CURRENT.groupCheckedDirectories())
                .executor(Runnable::run)
                .build());
        followedAtNanos = new AtomicLong(clock.nanos());
    }

    /** A check that began no more than this long ago, or null if there is no version to confirm. */
    @MayRestart
    public @Nullable Sighting see(SourcePath path, long maxAgeNanos) throws IOException {
        // The asker's clock was read before this one, so an age from this moment errs on the safe side.
        long askedAtNanos = clock.nanos();
        Seen last = seen.getIfPresent(path);
        if (last == null || askedAtNanos - last.atNanos > maxAgeNanos) {
            followPath(askedAtNanos, maxAgeNanos);
            last = checks.share(path, () -> check(path));
        }
        return last.version == Change.NO_VERSION
                ? null
                : new Sighting(last.version, Math.max(0, askedAtNanos - last.atNanos));
    }

    /** An idle mount does not notice by itself that the source's path has come to lead to another tree. */
    private void followPath(long nowNanos, long maxAgeNanos) throws IOException {
        long lastNanos = followedAtNanos.get();
        if (nowNanos - lastNanos > Math.max(MIN_FOLLOW_INTERVAL_NANOS, maxAgeNanos)
                && followedAtNanos.compareAndSet(lastNanos, nowNanos)) {
            source.followPath();
        }
    }

    private Seen check(SourcePath path) throws IOException {
        long atNanos = clock.nanos();
        long epochMillis = clock.epochMillis();
        Source.Description found = source.describeCurrent(path);
        boolean usable =
                found != null && found.attributes().isDirectory() && epochMillis >= found.settlesAtEpochMillis();
        Seen result =
                new Seen(usable ? requireNonNull(found).attributes().versionDigest() : Change.NO_VERSION, atNanos);
        // A directory that has not settled will have a version to confirm in a moment.
        if (usable) {
            seen.put(path, result);
        }
        return result;
    }

    /** Forgets the directories that a change of this path may have changed. */
    void forget(SourcePath path) {
        seen.invalidate(path);
        if (!path.isRoot()) {
            seen.invalidate(requireNonNull(path.parent()));
        }
    }

    void forgetAll() {
        seen.invalidateAll();
    }
}
