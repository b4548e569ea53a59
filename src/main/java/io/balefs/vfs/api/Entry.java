package io.balefs.vfs.api;

import io.balefs.sys.Attributes;

/**
 * The answer to a lookup, with how long the kernel may keep it.
 *
 * @param id a cache id, an id of the kernel's or an inode id, depending on who answers; {@link CacheIds#NONE} if the
 *     name does not exist
 * @param size the size to show; for a symlink, the exact length of the target
 * @param cacheable whether this is a version of a file that may be cached, as opposed to a file that is still changing
 * @param contentDigest tells apart the versions of a file imported from an archive, whose attributes cannot; otherwise
 *     0
 */
public record Entry(
        long id,
        Attributes attributes,
        long size,
        long nameTtlNanos,
        long attributesTtlNanos,
        boolean cacheable,
        long contentDigest) {
    /** A TTL in nanoseconds that is longer than any mount lasts. */
    public static final long FOREVER = Long.MAX_VALUE / 4;

    /** The TTL of a name on lease, which the kernel keeps until it is told otherwise. */
    private static final long ON_LEASE = FOREVER + 1;

    public Entry(
            long id, Attributes attributes, long size, long nameTtlNanos, long attributesTtlNanos, boolean cacheable) {
        this(id, attributes, size, nameTtlNanos, attributesTtlNanos, cacheable, 0);
    }

    public static Entry absent(long ttlNanos) {
        return new Entry(CacheIds.NONE, Attributes.NONE, 0, ttlNanos, 0, false);
    }

    public Entry withId(long newId) {
        return newId == id
                ? this
                : new Entry(newId, attributes, size, nameTtlNanos, attributesTtlNanos, cacheable, contentDigest);
    }

    public Entry withNameTtlAtMost(long nanos) {
        return nameTtlNanos <= nanos
                ? this
                : new Entry(id, attributes, size, nanos, attributesTtlNanos, cacheable, contentDigest);
    }

    public Entry withTtlsAtMost(long nanos) {
        return new Entry(
                id,
                attributes,
                size,
                Math.min(nameTtlNanos, nanos),
                Math.min(attributesTtlNanos, nanos),
                cacheable,
                contentDigest);
    }

    /** This entry with its name and its attributes on lease. */
    public Entry withLease() {
        return new Entry(id, attributes, size, ON_LEASE, FOREVER, cacheable, contentDigest);
    }

    public boolean isLeased() {
        return nameTtlNanos == ON_LEASE;
    }

    public boolean exists() {
        return id != CacheIds.NONE;
    }

    /** The inode number that programs see. */
    public long inode() {
        return attributes.visibleInode();
    }
}
