package io.balefs.vfs.meta;

import io.balefs.index.FileRecord;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.vfs.Entry;
import io.balefs.vfs.packs.MountedPack;
import org.jspecify.annotations.Nullable;

/**
 * One version of anything but a directory, from either layer of the index.
 *
 * @param packed its entry in that pack, if that is where it comes from
 * @param local its record in the local index otherwise
 */
public record FileNode(
        long id,
        Attributes attributes,
        Name target,
        @Nullable MountedPack pack,
        @Nullable PackEntry packed,
        @Nullable FileRecord local)
        implements Node {

    public static FileNode of(FileRecord file) {
        return new FileNode(file.id(), file.attributes(), file.target(), null, null, file);
    }

    public boolean isSettled() {
        return local == null || local.settled();
    }

    public boolean wasEdited() {
        return local != null && local.edited();
    }

    public boolean isInShard() {
        return packed != null && packed.kind() == PackEntry.Kind.PACKED;
    }

    /** The pack that its bytes should be looked for in, if any. */
    public @Nullable MountedPack supplier() {
        return pack != null && pack.supplies(this) ? pack : null;
    }

    /** See {@link Entry#contentDigest}. */
    public long contentDigest() {
        return pack == null || packed == null ? 0 : pack.contentDigestOf(packed);
    }

    public boolean isLarge() {
        return attributes.size() > PackEntry.MAX_SMALL_BYTES;
    }
}
