package io.balefs.vfs;

import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.vfs.api.Entry;

/**
 * A copy of one record of the {@code KernelIdTable}: an inode that the kernel holds.
 *
 * @param kernelId the id that the kernel knows the inode by
 * @param parent the kernel id of the directory that the inode was looked up in
 * @param cacheId the id that the {@code Vfs} knows the same file by at present
 * @param inodeNumber the number that programs see
 * @param dataDigest the {@link #dataDigestOf} the version that the kernel was given
 */
record HeldId(
        long kernelId,
        long parent,
        Name name,
        long cacheId,
        long inodeNumber,
        long dataDigest,
        long ctimeNanos,
        boolean isDirectory) {

    /**
     * A digest of a file's type, size, mtime and content. The next daemon reads these, so the formula must not change.
     */
    static long dataDigestOf(Entry entry) {
        Attributes file = entry.attributes();
        long digest = Long.rotateLeft((file.size() ^ ((long) file.type() << 47)) * 0x9E3779B97F4A7C15L, 31);
        return (digest ^ file.mtimeNanos()) * 0x9E3779B97F4A7C15L + entry.contentDigest();
    }

    boolean hasSameData(Entry file) {
        return dataDigest == dataDigestOf(file);
    }

    boolean hasSameVersion(Entry file) {
        return hasSameData(file)
                && inodeNumber == file.inode()
                && ctimeNanos == file.attributes().ctimeNanos();
    }
}
