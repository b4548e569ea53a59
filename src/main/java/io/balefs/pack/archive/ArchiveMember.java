package io.balefs.pack.archive;

import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Host;
import io.balefs.sys.NativeBuffer;
import java.time.Instant;

/**
 * One member of an archive. Names are {@link ByteStrings}, exactly as the archive has them.
 *
 * @param mode the permissions and the type bits
 * @param uid {@link #NO_OWNER} where the format has no owners; likewise {@code gid}
 * @param link what a symlink or a hard link leads to
 * @param offset where the member's bytes start in the archive's file, if it {@link #isContiguous}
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
    static final int NO_OWNER = -1;
    static final long NOT_CONTIGUOUS = -1;

    /** How much of a symlink's data is read as its target, in the formats that store it as data. */
    static final int MAX_TARGET_BYTES = 4096;

    /** A member of a format that has no owners, devices or hard links. Only a regular file keeps its size. */
    static ArchiveMember unowned(String name, int mode, long size, Instant mtime, String link) {
        long bytes = (mode & Attributes.TYPE_MASK) == Attributes.REGULAR ? size : 0;
        return new ArchiveMember(name, mode, NO_OWNER, NO_OWNER, 0, bytes, mtime, link, false, NOT_CONTIGUOUS);
    }

    /** The member that stands in for a directory which an archive has files in but does not list. */
    public static ArchiveMember impliedDirectory(Instant mtime) {
        return unowned("", Attributes.DIRECTORY | 0755, 0, mtime, "");
    }

    /** Whether this is a regular file with bytes of its own, and not a hard link to one. */
    public boolean hasData() {
        return type() == Attributes.REGULAR && !hardLink;
    }

    /**
     * Whether the bytes can be read in place from the archive's file, because they are neither compressed nor sparse.
     */
    public boolean isContiguous() {
        return offset >= 0;
    }

    /**
     * The attributes that extracting the member would give it. As with tar, only root keeps other owners and setuid
     * bits.
     */
    public Attributes attributes(long inode) {
        boolean keepsOwner = keepsOwner();
        boolean symlink = type() == Attributes.SYMLINK;
        long bytes = symlink ? ByteStrings.encode(link).length : size;
        long seconds = mtime.getEpochSecond();
        int nanos = mtime.getNano();
        return Attributes.builder()
                .mode(symlink ? Attributes.SYMLINK | 0777 : keepsOwner ? mode : mode & ~07000)
                .owner(keepsOwner ? uid : Host.uid(), keepsOwner && gid != NO_OWNER ? gid : Host.gid())
                .links(1)
                .rdev(device)
                .inode(inode)
                .size(bytes)
                .blocks((bytes + 511) / 512)
                .atime(seconds, nanos)
                .mtime(seconds, nanos)
                .ctime(seconds, nanos)
                .blockSize(NativeBuffer.PAGE_BYTES)
                .build();
    }

    private boolean keepsOwner() {
        return Host.uid() == 0 && uid != NO_OWNER;
    }

    /** Whether this is a file whose setuid or setgid bit {@link #attributes} drops. */
    public boolean losesSetId() {
        return type() == Attributes.REGULAR && (mode & 06000) != 0 && !keepsOwner();
    }

    /** The same member under another name, and with another link target. */
    public ArchiveMember renamed(String newName, String newLink) {
        return new ArchiveMember(newName, mode, uid, gid, device, size, mtime, newLink, hardLink, offset);
    }

    public int type() {
        return mode & Attributes.TYPE_MASK;
    }
}
