package io.balefs.vfs;

import io.balefs.sys.Attributes;
import io.balefs.vfs.meta.FileNode;

/**
 * The answer to a lookup, with how long the kernel may keep it. Id 0 says that the name does not exist.
 *
 * @param size as it is to be shown; for a symlink, the exact length of the target
 * @param lasting whether this is a version of a file that the cache may keep, as opposed to one that is in flux
 * @param contentDigest tells versions apart where the attributes cannot, which is for files from archives; otherwise 0
 */
public record Entry(
        long id,
        Attributes attributes,
        long size,
        long nameTtlNanos,
        long attributesTtlNanos,
        boolean lasting,
        long contentDigest) {
    /** Longer than any mount lasts. */
    public static final long FOREVER = Long.MAX_VALUE / 4;

    public Entry(
            long id, Attributes attributes, long size, long nameTtlNanos, long attributesTtlNanos, boolean lasting) {
        this(id, attributes, size, nameTtlNanos, attributesTtlNanos, lasting, 0);
    }

    public static Entry absent(long ttlNanos) {
        return new Entry(0, Attributes.NONE, 0, ttlNanos, 0, false);
    }

    /** A file's id names one version, so its attributes never expire; only the name does. */
    public static Entry of(FileNode file, long ttlNanos) {
        return of(file, ttlNanos, true);
    }

    public static Entry of(FileNode file, long ttlNanos, boolean lasting) {
        long size = file.attributes().isSymlink()
                ? file.target().bytes().length
                : file.attributes().size();
        return new Entry(file.id(), file.attributes(), size, ttlNanos, FOREVER, lasting, file.contentDigest());
    }

    Entry withId(long newId) {
        return newId == id
                ? this
                : new Entry(newId, attributes, size, nameTtlNanos, attributesTtlNanos, lasting, contentDigest);
    }

    public Entry withNameTtlAtMost(long nanos) {
        return nameTtlNanos <= nanos
                ? this
                : new Entry(id, attributes, size, nanos, attributesTtlNanos, lasting, contentDigest);
    }

    public boolean exists() {
        return id != 0;
    }

    public long inode() {
        return attributes.visibleInode();
    }
}
