package io.balefs.pack.archive;

import io.balefs.sys.Attributes;
import java.time.Instant;

/**
 * One member of an archive. Names are {@link ByteStrings}, as they stand in it.
 *
 * @param mode with the type bits
 * @param uid -1 where the format has no owners; likewise {@code gid}
 * @param link what a symlink or a hard link leads to
 * @param offset where its bytes lie whole in the archive's file; -1 if they are compressed or sparse
 */
public record ArchiveMember(
        String name,
        int mode,
        int uid,
        int gid,
        int device,
        long size,
        Instant mtime,
        String link,
        boolean hardLink,
        long offset) {
    /** The same member under another name, and with another link target. */
    public ArchiveMember renamed(String newName, String newLink) {
        return new ArchiveMember(newName, mode, uid, gid, device, size, mtime, newLink, hardLink, offset);
    }

    public int type() {
        return mode & Attributes.TYPE_MASK;
    }
}
