package io.balefs.vfs.freshness;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.CheckGroup;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.api.Sighting;
import io.balefs.vfs.meta.Directory;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Lets the group's check of a directory stand in for this mount's own, and tells the group what this mount finds.
 *
 * <p>Another member is believed only when it <em>confirms</em> the version that this mount already has, from the pack or
 * from the source. Any other answer makes this mount ask the source. A confirmation counts from the time of the other
 * member's check, so TTLs do not add up. Any thread may call.
 */
public final class GroupChecks {
    private static final Duration REMEMBER_HEARD = Duration.ofSeconds(30);
    private static final int REMEMBERED_CHANGES = 4096;

    private final CheckGroup group;
    private final DirectorySightings sightings;
    private final boolean usesConfirmations;
    private final long maxAgeNanos;
    private final Clock clock;
    private final LongAdder confirmations = new LongAdder();

    /** The changes that other members have announced, which this mount need not announce again when it finds them. */
    private final Cache<Change, Boolean> heard = Caffeine.newBuilder()
            .maximumSize(REMEMBERED_CHANGES)
            .expireAfterWrite(REMEMBER_HEARD)
            .executor(Runnable::run)
            .build();

    /** A check from before this time is of no use: a new mount, and a mount after a refresh, must see the source as it is now. */
    private volatile long notBeforeNanos;

    public GroupChecks(CheckGroup group, DirectorySightings sightings, Freshness freshness, Duration ttl, Clock clock) {
        this.group = group;
        this.sightings = sightings;
        this.clock = clock;
        usesConfirmations = !group.equals(CheckGroup.NONE) && freshness != Freshness.STRICT && !ttl.isZero();
        // An answer must leave enough of the TTL for the leases that rest on it.
        maxAgeNanos = ttl.toNanos() / 2;
        notBeforeNanos = clock.nanos();
    }

    boolean usesConfirmations() {
        return usesConfirmations;
    }

    /** When a member saw the directory in this version, by this mount's clock; {@link Directory#NEVER} if none confirms it. */
    @MayRestart
    long confirm(SourcePath directory, Attributes version, boolean isFirstCheck) throws IOException {
        BlockingPolicy.UNBOUNDED.require();
        long askedAtNanos = clock.nanos();
        long allowedAgeNanos = Math.min(maxAgeNanos, askedAtNanos - notBeforeNanos);
        Sighting seen = group.ask(directory, allowedAgeNanos, isFirstCheck);
        if (seen == null
                || seen.version() != version.versionDigest()
                || seen.ageNanos() < 0
                || seen.ageNanos() > allowedAgeNanos) {
            return Directory.NEVER;
        }
        confirmations.increment();
        return askedAtNanos - seen.ageNanos();
    }

    void noteRefresh() {
        notBeforeNanos = clock.nanos();
        sightings.forgetAll();
    }

    /** Says that a check has found a path changed. {@code now} is null if the path is gone. */
    void noteFound(SourcePath path, @Nullable Attributes now) {
        announce(new Change(Change.Kind.FOUND, path, now == null ? Change.NO_VERSION : now.versionDigest()));
    }

    public void announce(Change change) {
        if (!group.equals(CheckGroup.NONE) && heard.getIfPresent(change) == null) {
            sightings.forget(change.path());
            group.announce(change);
        }
    }

    void noteHeard(Change change) {
        sightings.forget(change.path());
        if (change.kind() == Change.Kind.FOUND) {
            heard.put(change, true);
        }
    }

    /** How many checks of directories the group has answered. */
    public long confirmations() {
        return confirmations.sum();
    }
}
