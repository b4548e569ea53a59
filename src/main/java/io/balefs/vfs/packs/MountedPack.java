package io.balefs.vfs.packs;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.index.ChangeLog;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackIndex;
import io.balefs.pack.VerifiedContents;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Warnings;
import io.balefs.vfs.PackLocator;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The pack layer of one mount: its entries as nodes, and its files' bytes. A failure here is a warning and an unknown
 * answer, after which the caller asks the source.
 *
 * <p>A node id is a flag bit, 31 bits of the stamp at which this node took the pack into use, and the ordinal.
 */
public final class MountedPack {
    private static final long FLAG = 1L << 62;
    private static final int ORDINAL_BITS = 31;
    private static final long MASK = (1L << ORDINAL_BITS) - 1;

    private final CachedPackFiles store;
    private final PackIndex index;
    private final long startedAtMillis;
    private final long stamp;
    private final long idBase;
    private final boolean alone;
    private final Warnings warnings;
    private final Cache<Long, Boolean> damagedFiles =
            Caffeine.newBuilder().maximumSize(50_000).executor(Runnable::run).build();

    private final Listing none;

    /** A directory of the pack with this stamp, and the version that was listed. The number is -1 if it has none. */
    public record Listing(long stamp, int number, Attributes version) {}

    /** {@code alone} says that there is no source to ask instead. */
    MountedPack(PackLocator.OpenedPack pack, long stamp, boolean alone, Warnings warnings) {
        this.store = pack.store();
        this.index = pack.index();
        this.startedAtMillis = pack.startedAtMillis();
        this.stamp = stamp;
        this.alone = alone;
        this.warnings = warnings;
        idBase = baseFor(stamp);
        none = new Listing(stamp, -1, Attributes.NONE);
    }

    /** What all the ids of the pack with this stamp start with. */
    static long baseFor(long stamp) {
        return FLAG | ((stamp ^ (stamp >>> ORDINAL_BITS)) & MASK) << ORDINAL_BITS;
    }

    static long baseOf(long id) {
        return id & ~MASK;
    }

    long idBase() {
        return idBase;
    }

    String generation() {
        return store.manifest().generation();
    }

    public PackLocator.OpenedPack opened() {
        return new PackLocator.OpenedPack(store, index, startedAtMillis);
    }

    /** Stands for this pack in the {@link ChangeLog}. */
    public long digest() {
        return Name.of(generation()).hash();
    }

    /** Whether the pack could hold what a refresh was meant to get rid of. */
    public boolean mayBeOlderThan(ChangeLog.Refresh refresh) {
        return refresh.pack() == digest() || refresh.epochMicros() / 1000 >= startedAtMillis;
    }

    /**
     * An import makes up each member's inode number and ctime, so a corrected archive can give other bytes the same
     * attributes. A small file is then told by its checksum, and a large one by its place in a shard.
     */
    public long contentDigestOf(PackEntry entry) {
        Manifest manifest = store.manifest();
        if (!manifest.audience().isEmpty()) {
            return 0;
        }
        if (entry.kind() != PackEntry.Kind.PACKED) {
            return entry.target().hash();
        }
        return entry.attributes().size() <= PackEntry.MAX_SMALL_BYTES
                ? entry.crc()
                : Name.of(manifest.shards().get(entry.link()).name()).hash() + entry.offset();
    }

    /** Whether this node took the pack into use at or after a stamp. */
    public boolean isNewerThan(long otherStamp) {
        return stamp >= otherStamp;
    }

    /** What stands in for the source's answer when there is no source. */
    public MetadataCache.StatResult look(SourcePath path, long atStamp, long atNanos) throws IOException {
        try {
            PackEntry entry = path.isRoot() ? null : index.find(path);
            if (entry != null && entry.kind() == PackEntry.Kind.NAME_ONLY) {
                throw new ErrnoException(Errno.EIO);
            }
            return new MetadataCache.StatResult(
                    atStamp,
                    atNanos,
                    path.isRoot() ? index.rootAttributes() : entry == null ? null : entry.attributes(),
                    entry == null ? Fd.SELF : entry.target(),
                    true);
        } catch (PackFormatException e) {
            warn(e);
            throw new ErrnoException(Errno.EIO);
        }
    }

    public static boolean isPackId(long id) {
        return (id & FLAG) != 0;
    }

    /** Whether the pack's entries for a directory can be believed without asking about each. */
    public boolean isTrustedFor(Directory directory) {
        return alone ? covers(directory) : stamp >= directory.packValidFrom() && matches(directory);
    }

    /** Whether the pack lists the version that the directory was last seen in. */
    public boolean matches(Directory directory) {
        return listing(directory).version.sameVersion(directory.record.attributes());
    }

    /** Whether the pack has a listing of this directory, of whatever version. */
    public boolean covers(Directory directory) {
        return listing(directory).number >= 0;
    }

    /** The node of a name, {@code ABSENT}, or null if the pack cannot say or it is a directory. */
    public @Nullable Node node(Directory directory, Name name) {
        try {
            int number = listing(directory).number;
            if (number < 0) {
                return null;
            }
            PackIndex.Found found = index.find(number, name);
            return found == null ? Node.Absent.ABSENT : file(found);
        } catch (IOException e) {
            failed(directory, e);
            return null;
        }
    }

    /** The attributes of a subdirectory when it was packed, or null. */
    public @Nullable Attributes subdirectory(Directory directory, Name name) {
        try {
            PackEntry entry = subdirectoryEntry(listing(directory), name);
            return entry == null ? null : entry.attributes();
        } catch (IOException e) {
            failed(directory, e);
            return null;
        }
    }

    /** Entries after a cookie, or null if they cannot be read. */
    public @Nullable List<PackIndex.Found> after(Directory directory, long cookie, int most) {
        try {
            int number = listing(directory).number;
            return number < 0 ? null : index.after(number, cookie, most);
        } catch (IOException e) {
            failed(directory, e);
            return null;
        }
    }

    public @Nullable FileNode file(PackIndex.Found found) {
        PackEntry entry = found.entry();
        boolean described = entry.kind() == PackEntry.Kind.PACKED
                || (entry.kind() == PackEntry.Kind.UNPACKED
                        && !entry.attributes().isDirectory());
        return described
                ? new FileNode(idBase | found.ordinal(), entry.attributes(), entry.target(), this, entry, null)
                : null;
    }

    /** The file with this id; null if the pack can no longer say. */
    @Nullable
    FileNode file(long id) throws IOException {
        try {
            int ordinal = (int) (id & MASK);
            return file(new PackIndex.Found(ordinal, index.entry(ordinal)));
        } catch (IOException e) {
            warn(e);
            if (alone && !(e instanceof PackFormatException)) {
                throw e;
            }
            return null;
        }
    }

    public SourcePath pathOf(PackEntry entry) throws IOException {
        try {
            return index.pathOf(entry);
        } catch (IOException e) {
            warn(e);
            throw new ErrnoException(Errno.ESTALE);
        }
    }

    /** Reads and verifies a range of a large file, or the whole of a small one. Returns false if the pack cannot supply it. */
    public boolean read(FileNode file, long offset, NativeBuffer into, int at, int length) {
        try {
            VerifiedContents.read(store, requireNonNull(file.packed()), offset, into, at, length);
            return true;
        } catch (IOException e) {
            failed(file, e);
            return false;
        }
    }

    /** Copies the chunks that hold a packed file to local disk; returns false if it cannot. */
    public boolean warm(FileNode file, long unusedSinceMillis) {
        PackEntry entry = requireNonNull(file.packed());
        try {
            return store.warm(entry.link(), entry.offset(), entry.attributes().size(), unusedSinceMillis);
        } catch (IOException e) {
            failed(file, e);
            return false;
        }
    }

    private void failed(FileNode file, IOException cause) {
        if (cause instanceof PackFormatException && !alone) {
            damagedFiles.put(file.id(), true);
        }
        warn(cause);
    }

    /** Whether a file's bytes should be looked for in a shard. */
    public boolean supplies(FileNode file) {
        return file.isInShard() && (damagedFiles.estimatedSize() == 0 || damagedFiles.getIfPresent(file.id()) == null);
    }

    private Listing listing(Directory directory) {
        Listing listing = directory.packed;
        if (listing != null && listing.stamp == stamp) {
            return listing;
        }
        Deque<Directory> unknown = new ArrayDeque<>();
        Listing above = null;
        for (Directory next = directory; next != null && above == null; next = next.parent) {
            listing = next.packed;
            if (listing != null && listing.stamp == stamp) {
                above = listing;
            } else {
                unknown.push(next);
            }
        }
        for (Directory next : unknown) {
            try {
                above = listingBelow(above, next.path.name());
                next.packed = above;
            } catch (IOException e) {
                failed(next, e);
                return none; // the failure may pass, so nothing is kept for the directories below
            }
        }
        return requireNonNull(above);
    }

    /** The listing of a subdirectory or, without a parent, of the root. */
    private Listing listingBelow(@Nullable Listing parent, Name name) throws IOException {
        PackEntry entry = parent == null ? null : subdirectoryEntry(parent, name);
        int number = parent == null ? 0 : entry == null ? -1 : entry.link();
        return number < 0 ? none : new Listing(stamp, number, index.self(number).attributes());
    }

    private @Nullable PackEntry subdirectoryEntry(Listing parent, Name name) throws IOException {
        PackIndex.Found found = parent.number < 0 ? null : index.find(parent.number, name);
        return found != null && found.entry().kind() == PackEntry.Kind.SUBDIRECTORY ? found.entry() : null;
    }

    private void failed(Directory directory, IOException cause) {
        if (cause instanceof PackFormatException && !alone) {
            directory.packed = none;
        }
        warn(cause);
    }

    private void warn(IOException cause) {
        if (cause instanceof ErrnoException error && SourceErrors.isFault(error)) {
            return; // the pack is not damaged, and the source's error has been logged where it happened
        }
        warnings.warn(
                "pack_damaged",
                "cannot use part of the pack " + store.location() + (alone ? ": " : ", reading the source instead: ")
                        + cause.getMessage());
    }
}
