package io.balefs.vfs.meta;

import static java.util.Objects.requireNonNull;

import io.balefs.index.FileRecord;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.packs.MountedPack;
import org.jspecify.annotations.Nullable;

/**
 * One version of anything but a directory. It comes either from a pack, and has {@code pack} and {@code packEntry}, or
 * from the metadata index, and has {@code localRecord}.
 */
public record FileNode(
        long cacheId,
        Attributes attributes,
        Name linkTarget,
        @Nullable MountedPack pack,
        @Nullable PackEntry packEntry,
        @Nullable FileRecord localRecord)
        implements Node {

    public static FileNode of(FileRecord file) {
        return new FileNode(file.id(), file.attributes(), file.target(), null, null, file);
    }

    /** The file that a pack's entry describes; null for a directory, and for an entry that is only a name. */
    public static @Nullable FileNode of(MountedPack pack, PackIndex.Found found) {
        PackEntry entry = found.entry();
        boolean described = entry.isPacked()
                || (entry.kind() == PackEntry.Kind.UNPACKED
                        && !entry.attributes().isDirectory());
        return described
                ? new FileNode(pack.cacheIdOf(found), entry.attributes(), entry.target(), pack, entry, null)
                : null;
    }

    /** Whether any later change to the file must show in its timestamps. */
    public boolean isSettled() {
        return localRecord == null || localRecord.settled();
    }

    /** Whether an earlier version was changed in place, so that another edit is no surprise. */
    public boolean wasEdited() {
        return localRecord != null && localRecord.edited();
    }

    /** A large file is read and cached in chunks, and a small file as a whole. */
    public boolean isLarge() {
        return attributes.size() > PackEntry.MAX_SMALL_BYTES;
    }

    /** Whether the file's bytes lie in a shard, and have not been found damaged there. */
    public boolean isInShard() {
        return pack != null && packEntry != null && packEntry.isPacked() && !pack.isDamaged(cacheId);
    }

    /** Reads a range from the shard. Returns false if no shard can supply the bytes, or can supply only the whole file. */
    @MayRestart
    public boolean readFromShard(long offset, NativeBuffer into, int at, int length) {
        return isInShard() && requireNonNull(pack).read(cacheId, requireNonNull(packEntry), offset, into, at, length);
    }

    /** Copies the file's part of its shard to the data cache. Returns false if there is none, or the copy fails. */
    public boolean warmFromShard(long unusedSinceMillis) {
        return isInShard() && requireNonNull(pack).warm(cacheId, requireNonNull(packEntry), unusedSinceMillis);
    }

    public Entry toEntry(long nameTtlNanos) {
        return toEntry(nameTtlNanos, true);
    }

    /** A file's cache id names one version, so its attributes never expire; only the name does. */
    public Entry toEntry(long nameTtlNanos, boolean cacheable) {
        long size = attributes.isSymlink() ? linkTarget.bytes().length : attributes.size();
        long contentDigest = pack == null || packEntry == null ? 0 : pack.contentDigestOf(packEntry);
        return new Entry(cacheId, attributes, size, nameTtlNanos, Entry.FOREVER, cacheable, contentDigest);
    }
}
