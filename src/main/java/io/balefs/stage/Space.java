package io.balefs.stage;

import static java.util.Objects.requireNonNull;

import io.balefs.sys.ByteLocks;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * Keeps the whole cache directory within its size, together with the other mounts that use it. Space is granted and
 * taken back under one lock between processes. Only data that has gone out of use is evicted to admit other data;
 * anything is, to make room for the index.
 */
final class Space implements AutoCloseable {
    /** Asks for no more eviction than the standing rules allow. */
    static final long NO_EVIDENCE = 0;

    private static final long ACCOUNT_LOCK = 0;
    private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(2);
    private static final long OTHER_SOURCE_IDLE_MILLIS = TimeUnit.HOURS.toMillis(1);
    private static final long OWN_IDLE_MILLIS = TimeUnit.DAYS.toMillis(1);
    private static final long MOST_HEADROOM_BYTES = 256 << 20;

    private final CacheDirectory cache;
    private final Key source;
    private final Fd lockFile;
    private final ByteLocks locks;
    private final long limitBytes;
    private final long mountedAtMillis = System.currentTimeMillis();
    private final NativeBuffer counter = NativeBuffer.allocate(Integer.BYTES);

    private volatile Known known = new Known(Set.of(), 0, 0, 0);

    /** The last survey, less what was evicted since. Segments above {@code highestId} are newer than it. */
    private record Known(Set<Integer> segments, int highestId, long totalBytes, long oldestUseMillis) {}

    /** Grows a file by the bytes granted, while no other mount can count or grant. */
    interface Grant {
        void use(long bytes) throws IOException;
    }

    /** Without a limit, it takes half of what the cache could have on its disk. */
    Space(CacheDirectory cache, Key source, OptionalLong limit) throws IOException {
        this.cache = cache;
        this.source = source;
        lockFile = cache.data().open(CacheDirectory.LOCK, Fd.O_RDWR | Fd.O_CREAT, 0600);
        locks = new ByteLocks(lockFile);
        locks.share(source.lockPosition()); // tells other mounts that this source is in use
        Survey survey = Survey.take(cache);
        remember(survey.segments(), survey.totalBytes(), highestId(survey));
        limitBytes =
                limit.isPresent() ? limit.getAsLong() : (lockFile.usage().availableBytes() + survey.totalBytes()) / 2;
    }

    long limitBytes() {
        return limitBytes;
    }

    /** The size of the directory, and of this source's data in it. */
    record Measure(long totalBytes, long sourceBytes) {}

    /** As it is now; if it cannot be read, as it was last surveyed. */
    Measure measure() {
        try {
            Survey survey = Survey.take(cache);
            return new Measure(
                    survey.totalBytes(),
                    survey.segments().stream()
                            .filter(segment -> segment.source().high() == source.high())
                            .mapToLong(Survey.Segment::writtenBytes)
                            .sum());
        } catch (IOException e) {
            return new Measure(known.totalBytes, 0);
        }
    }

    ByteLocks locks() {
        return locks;
    }

    boolean isEvicted(int segment) {
        Known last = known;
        return segment <= last.highestId && !last.segments.contains(segment);
    }

    /** Whether any segment may have gone unused since then. Use only moves forward, so "no" is certain. */
    boolean mayHaveUnusedSince(long millis) {
        return known.oldestUseMillis < millis;
    }

    /**
     * Grants between {@code needed} and {@code wanted} bytes, or returns false.
     *
     * @param unusedSinceMillis a time such that data not used since then is known to be out of use
     * @param keep a segment that must stay
     */
    synchronized boolean reserve(long needed, long wanted, long unusedSinceMillis, int keep, Grant grant)
            throws IOException {
        if (!locks.lock(ACCOUNT_LOCK, LOCK_TIMEOUT)) {
            return false;
        }
        try {
            Survey survey = Survey.take(cache);
            long ceiling = limitBytes - headroom(survey);
            long total = evict(survey, ceiling - needed, keep, segment -> isOutOfUse(segment, unusedSinceMillis));
            if (ceiling - total < needed) {
                return false;
            }
            grant.use(Math.min(wanted, ceiling - total));
            return true;
        } finally {
            locks.unlock(ACCOUNT_LOCK);
        }
    }

    /** Evicts until the index has room to grow; returns false if nothing more can go and it still has none. */
    synchronized boolean makeRoomForIndex() throws IOException {
        if (!locks.lock(ACCOUNT_LOCK, LOCK_TIMEOUT)) {
            return true;
        }
        try {
            Survey survey = Survey.take(cache);
            long ceiling = limitBytes - headroom(survey) / 2;
            long total = evict(survey, ceiling, 0, segment -> true);
            for (Name name : total > ceiling ? cache.indexes().names() : List.<Name>of()) {
                if (total > ceiling) {
                    total -= emptyIfIdle(name);
                }
            }
            return total <= ceiling;
        } finally {
            locks.unlock(ACCOUNT_LOCK);
        }
    }

    /** An id that no segment has had. Call it from a {@link Grant}. */
    int newSegmentId() throws IOException {
        int id = Math.max(storedId(), known.highestId) + 1;
        counter.bytes().putInt(0, id);
        lockFile.writeAt(0, counter, 0, Integer.BYTES);
        return id;
    }

    /** Room for the index to grow and compact between two surveys. */
    private long headroom(Survey survey) {
        return Math.min(limitBytes / 16, MOST_HEADROOM_BYTES) + survey.indexBytes() / 2;
    }

    private interface Rule {
        boolean allows(Survey.Segment segment) throws IOException;
    }

    private long evict(Survey survey, long targetBytes, int keep, Rule rule) throws IOException {
        long total = survey.totalBytes();
        List<Survey.Segment> left = new ArrayList<>();
        for (Survey.Segment segment : survey.segments()) {
            if (total > targetBytes && segment.id() != keep && rule.allows(segment)) {
                cache.data().remove(segment.name());
                total -= segment.bytes();
            } else {
                left.add(segment);
            }
        }
        remember(left, total, highestId(survey));
        return total;
    }

    private boolean isOutOfUse(Survey.Segment segment, long unusedSinceMillis) throws IOException {
        long now = System.currentTimeMillis();
        if (segment.usedAtMillis() < unusedSinceMillis) {
            return true;
        }
        if (segment.source().high() == source.high()) {
            // Time before this mount does not count: the job may be about to read it all again.
            return now - Math.max(segment.usedAtMillis(), mountedAtMillis) > OWN_IDLE_MILLIS;
        }
        return now - segment.usedAtMillis() > OTHER_SOURCE_IDLE_MILLIS
                || !locks.isHeldElsewhere(segment.source().lockPosition());
    }

    /** Deletes the index in a slot that no mount holds, and returns the bytes freed. */
    private long emptyIfIdle(Name name) throws IOException {
        try (CacheDirectory.Slot slot = cache.tryClaim(name)) {
            long freed = 0;
            for (Name inside : slot == null ? List.<Name>of() : slot.directory().names()) {
                if (!inside.equals(CacheDirectory.LOCK)) {
                    freed += Survey.treeBytes(requireNonNull(slot).directory(), inside);
                    slot.directory().remove(inside);
                }
            }
            return freed;
        }
    }

    private int highestId(Survey survey) {
        int highest = known.highestId;
        for (Survey.Segment segment : survey.segments()) {
            highest = Math.max(highest, segment.id());
        }
        return highest;
    }

    private int storedId() throws IOException {
        int stored = lockFile.readAt(0, counter, 0, Integer.BYTES) == Integer.BYTES
                ? counter.bytes().getInt(0)
                : 0;
        return stored < 0 || stored > 900_000_000 ? 0 : stored; // a damaged counter must still give a valid name
    }

    private void remember(List<Survey.Segment> segments, long totalBytes, int highestId) {
        Set<Integer> ids = new HashSet<>();
        segments.forEach(segment -> ids.add(segment.id()));
        known = new Known(
                ids,
                highestId,
                totalBytes,
                segments.isEmpty() ? 0 : segments.get(0).usedAtMillis());
    }

    @Override
    public void close() {
        lockFile.close();
    }
}
