package io.balefs.vfs;

import io.balefs.index.FileRecord;
import io.balefs.pack.PackEntry;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import org.jspecify.annotations.Nullable;

/**
 * One version of anything but a directory, from either layer of the index.
 *
 * @param packed its entry in that pack, if that is where it comes from
 * @param local its record in the local index otherwise
 */
record FileNode(
        long id,
        Attributes attributes,
        Name target,
        @Nullable MountedPack pack,
        @Nullable PackEntry packed,
        @Nullable FileRecord local)
        implements Node {

    static FileNode of(FileRecord file) {
        return new FileNode(file.id(), file.attributes(), file.target(), null, null, file);
    }

    boolean isSettled() {
        return local == null || local.settled();
    }

    boolean wasEdited() {
        return local != null && local.edited();
    }

    boolean isInShard() {
        return packed != null && packed.kind() == PackEntry.Kind.PACKED;
    }

    /** The pack that its bytes should be looked for in, if any. */
    @Nullable
    MountedPack supplier() {
        return pack != null && pack.supplies(this) ? pack : null;
    }

    /** See {@link Entry#contentDigest}. */
    long contentDigest() {
        return pack == null || packed == null ? 0 : pack.contentDigestOf(packed);
    }

    boolean isLarge() {
        return attributes.size() > PackEntry.MAX_SMALL_BYTES;
    }
}
