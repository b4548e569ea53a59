package io.balefs.writable;

import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Inode;

/**
 * Builds the entries that go to the kernel, which carry an inodeId and say how long the kernel may keep them.
 *
 * @param briefTtlNanos how long the kernel may keep the few answers that bypass the cache and are asked for all the
 *     time
 * @param inUserNamespace whether the kernel knows no user or group but the mounting user's
 */
record KernelEntries(long briefTtlNanos, boolean inUserNamespace) {
    /** The cache's answer, with the cache's TTLs. */
    Entry cached(long inodeId, Entry answer) {
        return new Entry(
                inodeId,
                visible(answer.attributes()),
                answer.size(),
                answer.nameTtlNanos(),
                answer.attributesTtlNanos(),
                answer.cacheable());
    }

    Entry direct(long inodeId, Attributes file, long nameTtlNanos, long attributesTtlNanos) {
        return new Entry(inodeId, visible(file), file.size(), nameTtlNanos, attributesTtlNanos, false);
    }

    /** An answer that the kernel must ask for again at its next use. */
    Entry expired(long inodeId, Attributes file) {
        return direct(inodeId, file, 0, 0);
    }

    /**
     * How long the kernel may keep what the source said about an inode. Only the directories above cached files are
     * kept at all, because every read of a dataset walks through them.
     */
    long directTtlNanos(Inode inode) {
        return inode.has(Inode.Flag.CACHED_FILES_BELOW) ? briefTtlNanos : 0;
    }

    /** The kernel refuses to change a file whose owner or group has no id in the mount's user namespace. */
    private Attributes visible(Attributes file) {
        return inUserNamespace ? file.withOwner(Credentials.OWN.uid(), Credentials.OWN.gid()) : file;
    }
}
