package io.balefs.vfs;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.PackDamage;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.Warnings;
import java.io.IOException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The pack layer of one mount: its entries as nodes, and its files' bytes. A failure here is a warning and an unknown
 * answer, after which the caller asks the source.
 *
 * <p>A node id is a flag bit, 31 bits of the stamp at which this node took the pack into use, and the ordinal.
 */
final class MountedPack {
    private static final long FLAG = 1L << 62;
    private static final int ORDINAL_BITS = 31;
    private static final long MASK = (1L << ORDINAL_BITS) - 1;

    private final PackStore store;
    private final PackIndex index;
    private final long stamp;
    private final long idBase;
    private final Warnings warnings;
    private final Cache<Long, Boolean> damagedFiles =
            Caffeine.newBuilder().maximumSize(50_000).executor(Runnable::run).build();

    /** A directory of the pack, and the version that was listed. */
    record Listing(int number, Attributes version) {
        static final Listing NONE = new Listing(-1, Attributes.NONE);
    }

    MountedPack(PackStore store, PackIndex index, long stamp, Warnings warnings) {
        this.store = store;
        this.index = index;
        this.stamp = stamp;
        this.warnings = warnings;
        idBase = FLAG | ((stamp ^ (stamp >>> ORDINAL_BITS)) & MASK) << ORDINAL_BITS;
    }

    static boolean isPackId(long id) {
        return (id & FLAG) != 0;
    }

    PackStore store() {
        return store;
    }

    /** Whether the pack's entries for a directory can be believed without asking about each. */
    boolean isTrustedFor(Directory directory) {
        return stamp >= directory.packFloor() && listing(directory).version.sameVersion(directory.record.attributes());
    }

    /** Whether the pack has a listing of this directory, of whatever version. */
    boolean covers(Directory directory) {
        return listing(directory).number >= 0;
    }

    /** The node of a name, {@code ABSENT}, or null if the pack cannot say or it is a directory. */
    @Nullable
    Node node(Directory directory, Name name) {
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
    @Nullable
    Attributes subdirectory(Directory directory, Name name) {
        try {
            PackEntry entry = subdirectoryEntry(directory, name);
            return entry == null ? null : entry.attributes();
        } catch (IOException e) {
            failed(directory, e);
            return null;
        }
    }

    /** Entries after a cookie, or null if they cannot be read. */
    @Nullable
    List<PackIndex.Found> after(Directory directory, long cookie, int most) {
        try {
            int number = listing(directory).number;
            return number < 0 ? null : index.after(number, cookie, most);
        } catch (IOException e) {
            failed(directory, e);
            return null;
        }
    }

    @Nullable
    FileNode file(PackIndex.Found found) {
        PackEntry entry = found.entry();
        boolean described = entry.kind() == PackEntry.Kind.PACKED
                || (entry.kind() == PackEntry.Kind.UNPACKED
                        && !entry.attributes().isDirectory());
        return described
                ? new FileNode(idBase | found.ordinal(), entry.attributes(), entry.target(), entry, null)
                : null;
    }

    /** The file with this id; null if it is not of this pack, or the pack can no longer say. */
    @Nullable
    FileNode file(long id) throws IOException {
        if ((id & ~MASK) != idBase) {
            return null;
        }
        try {
            int ordinal = (int) (id & MASK);
            return file(new PackIndex.Found(ordinal, index.entry(ordinal)));
        } catch (PackDamage e) {
            warn(e);
            return null;
        }
    }

    SourcePath pathOf(PackEntry entry) throws IOException {
        try {
            return index.pathOf(entry);
        } catch (PackDamage e) {
            warn(e);
            throw new ErrnoException(Errno.ESTALE);
        }
    }

    /** Reads and verifies a whole packed file; returns false if the pack cannot supply it. */
    boolean read(FileNode file, NativeBuffer into, int at) {
        PackEntry entry = requireNonNull(file.packed());
        int size = (int) entry.attributes().size();
        try {
            store.read(entry.link(), entry.offset(), into, at, size, () -> into.crc32c(at, size) == entry.crc());
            return true;
        } catch (IOException e) {
            failed(file, e);
            return false;
        }
    }

    /** Copies the chunks that hold a packed file to local disk; returns false if it cannot. */
    boolean warm(FileNode file, long unusedSinceMillis) {
        PackEntry entry = requireNonNull(file.packed());
        try {
            return store.warm(entry.link(), entry.offset(), entry.attributes().size(), unusedSinceMillis);
        } catch (IOException e) {
            failed(file, e);
            return false;
        }
    }

    private void failed(FileNode file, IOException cause) {
        if (cause instanceof PackDamage) {
            damagedFiles.put(file.id(), true);
        }
        warn(cause);
    }

    /** Whether a file's bytes should be looked for in a shard. */
    boolean supplies(FileNode file) {
        return file.isInShard() && (damagedFiles.estimatedSize() == 0 || damagedFiles.getIfPresent(file.id()) == null);
    }

    private Listing listing(Directory directory) {
        Listing listing = directory.packed;
        if (listing != null) {
            return listing;
        }
        try {
            int number = 0;
            if (directory.parent != null) {
                PackEntry entry = subdirectoryEntry(directory.parent, directory.path.name());
                number = entry == null ? -1 : entry.link();
            }
            listing = number < 0
                    ? Listing.NONE
                    : new Listing(number, index.self(number).attributes());
            // An unknown answer for the parent may be a passing failure, which must not stick to its children.
            if (directory.parent == null || directory.parent.packed != null) {
                directory.packed = listing;
            }
            return listing;
        } catch (IOException e) {
            failed(directory, e);
            return Listing.NONE;
        }
    }

    private @Nullable PackEntry subdirectoryEntry(Directory directory, Name name) throws IOException {
        int number = listing(directory).number;
        PackIndex.Found found = number < 0 ? null : index.find(number, name);
        return found != null && found.entry().kind() == PackEntry.Kind.SUBDIRECTORY ? found.entry() : null;
    }

    private void failed(Directory directory, IOException cause) {
        if (cause instanceof PackDamage) {
            directory.packed = Listing.NONE;
        }
        warn(cause);
    }

    private void warn(IOException cause) {
        warnings.warn(
                "pack_damaged",
                "cannot use part of the pack " + store.location() + ", reading the source instead: "
                        + cause.getMessage());
    }
}
