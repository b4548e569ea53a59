package io.balefs.pack;

import static java.util.Objects.requireNonNull;

import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceErrors;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Credentials;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Picks, from several places, the pack that should serve one source. A pack qualifies if its owner is trusted and it holds
 * the source's root, which may be one of its subdirectories. {@link Publication#supersedes} decides between two that do.
 *
 * <p>In the store, the right place and the right inode number do not show whose pack it is. Containers bind different
 * datasets at one path, the roots of most volumes have one number, and a deleted directory's number is used again. So a
 * pack there qualifies only if the source's root, or something in a sample, is still as it was packed.
 *
 * <p>A pack is opened only once for each manifest, so repeating a search costs one request for each place. Only one thread
 * at a time may call.
 */
public final class PackSearch {
    private final PosixSource source;
    private final Map<Place, Examined> examined = new HashMap<>();

    /**
     * Where a pack may be.
     *
     * @param directory the directory whose pack belongs there: the source or one of its ancestors
     * @param isLink whether the pack is found there by a link in the store, and not by the directory's path
     */
    public record Place(String path, String directory, boolean isLink) {}

    /**
     * A pack that holds a source.
     *
     * @param inner where the source's root lies in the pack; the pack's root unless the pack is an ancestor's
     */
    public record Covering(Place place, SourcePath inner, Publication publication) {
        /** The path of the pack's directory. */
        public String path() {
            return place.path;
        }

        /** The directory that the pack was made from, by the path that leads to it here. */
        public String source() {
            return place.directory;
        }
    }

    /**
     * @param covering null if the pack cannot serve the source
     * @param unusable whether that is because the pack is damaged or not trusted, and not because it holds other files
     */
    private record Examined(
            Attributes manifest, long rootInode, @Nullable Covering covering, boolean unusable) {}

    private record Present(Place place, Attributes manifest) {}

    public PackSearch(PosixSource source) {
        this.source = source;
    }

    /**
     * Where a source's root lies in a pack, or null if the pack does not have that directory. The root is known by its
     * inode number, and is looked for under each ending of the source's path, so the pack's own source may have had
     * another path.
     */
    @MayRestart
    public static @Nullable SourcePath locate(PackIndex index, String sourcePath, long rootInode) throws IOException {
        long packedRoot = index.self(PackEntry.ROOT_DIRECTORY).attributes().inode();
        if (packedRoot == rootInode) {
            return SourcePath.ROOT;
        }
        for (int slash = sourcePath.lastIndexOf('/'); slash >= 0; slash = sourcePath.lastIndexOf('/', slash - 1)) {
            SourcePath ending = SourcePath.of(sourcePath.substring(slash));
            PackEntry entry = index.find(ending);
            if (entry != null
                    && entry.kind() == PackEntry.Kind.SUBDIRECTORY
                    && entry.subdirectory() >= 0
                    && entry.attributes().inode() == rootInode) {
                return ending;
            }
        }
        return null;
    }

    /** The pack that should serve the source, or null. The places come with the nearest directory's first. */
    public @Nullable Covering best(List<Place> places) throws IOException {
        return bestOf(present(places));
    }

    /**
     * The place that a mount should open: that of the {@link #best} pack, or else one whose pack deserves a warning. Null
     * if there is neither.
     */
    @MayRestart
    public @Nullable Place choose(List<Place> places) throws IOException {
        List<Present> present = present(places);
        if (present.size() == 1 && isOwn(present.get(0).place)) {
            return present.get(0).place;
        }
        Covering best = bestOf(present);
        if (best != null) {
            return best.place;
        }
        for (Present pack : present) {
            if (isOwn(pack.place) || examineOnce(pack).unusable) {
                return pack.place;
            }
        }
        return null;
    }

    private boolean isOwn(Place place) {
        return !place.isLink && place.directory.equals(source.location());
    }

    /** The places that have a manifest. A fault at one place does not hide a pack at an earlier one. */
    private List<Present> present(List<Place> places) throws IOException {
        List<Present> present = new ArrayList<>();
        for (Place place : places) {
            String manifest = LocalPaths.join(place.path, Manifest.FILE.toString());
            try {
                if (present.stream().noneMatch(earlier -> earlier.place.path.equals(place.path))) {
                    present.add(new Present(place, stat(manifest, Fd.NOFOLLOW | Fd.FORCE_SYNC)));
                }
            } catch (ErrnoException e) {
                if (SourceErrors.isFault(e) && (present.isEmpty() || examined.containsKey(place))) {
                    throw e;
                }
            }
        }
        return present;
    }

    private Attributes stat(String path, int flags) throws IOException {
        return source.call(Call.STAT, path, Credentials.OWN, () -> Fd.CWD.stat(Name.of(path), flags, 0));
    }

    private @Nullable Covering bestOf(List<Present> present) throws IOException {
        Covering best = null;
        for (Present pack : present) {
            Covering next = examineOnce(pack).covering;
            if (next != null
                    && (best == null
                            || next.publication.supersedes(
                                    best.publication, !next.source().equals(best.source())))) {
                best = next;
            }
        }
        return best;
    }

    private Examined examineOnce(Present pack) throws IOException {
        Examined known = examined.get(pack.place);
        long rootInode = source.rootAsOpened().inode();
        if (known == null || !known.manifest.sameVersion(pack.manifest) || known.rootInode != rootInode) {
            try {
                known = new Examined(pack.manifest, rootInode, examine(pack), false);
            } catch (PackFormatException | ErrnoException e) {
                if (e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                    throw e;
                }
                known = new Examined(pack.manifest, rootInode, null, true);
            }
            examined.put(pack.place, known);
        }
        return known;
    }

    private @Nullable Covering examine(Present pack) throws IOException {
        try (PosixSource directory = PosixSource.open(pack.place.path, source.metrics());
                OpenFileCache open = new OpenFileCache()) {
            PackOwners.requireTrusted(directory, ownerOf(pack.place));
            Manifest manifest = Manifest.read(directory);
            PackIndex index = PackIndex.open(new PackReader(directory, manifest, open, PackReader.Use.ONCE));
            SourcePath inner =
                    locate(index, source.location(), source.rootAsOpened().inode());
            Attributes packedRoot = index.self(PackEntry.ROOT_DIRECTORY).attributes();
            // A pack whose root changed while it was being listed has 0 for the root's inode number.
            if (inner == null && packedRoot.inode() == 0 && isOwn(pack.place)) {
                inner = SourcePath.ROOT;
            }
            if (inner == null || (pack.place.isLink && StoreLinks.isOfATwin(manifest, source, packedRoot.inode(), 0))) {
                return null;
            }
            boolean isInStore = !pack.place.path.equals(PackNames.defaultPath(pack.place.directory));
            Attributes packedTop = inner.isRoot()
                    ? packedRoot
                    : requireNonNull(index.find(inner)).attributes();
            if (isInStore
                    && !packedTop.sameVersion(source.rootAsOpened())
                    && !PackDrift.sample(source, directory, manifest, inner).hasAnyMatch()) {
                return null;
            }
            return new Covering(pack.place, inner, new Publication(pack.manifest.mtimeNanos(), manifest.recipe()));
        }
    }

    /** The owner of the directory whose pack belongs at a place. */
    @MayRestart
    public int ownerOf(Place place) throws IOException {
        return place.directory.equals(source.location())
                ? source.stat(SourcePath.ROOT, false).uid()
                : stat(place.directory, Fd.FOLLOW).uid();
    }

    /** The place that a link in the store leads to, or null if there is no such link. */
    @MayRestart
    @Nullable
    Place follow(String link, String directory) throws IOException {
        try {
            byte[] target = source.call(Call.READLINK, link, Credentials.OWN, () -> Fd.CWD.readlink(Name.of(link)));
            String path = StoreLinks.resolve(link, ByteStrings.decode(target));
            return path == null ? null : new Place(path, directory, true);
        } catch (ErrnoException e) {
            return null; // a fault has been logged where it happened, and the next search tries again
        }
    }

    /** The inode number of the source or of one of its ancestors. */
    @MayRestart
    long inodeOf(String directory) throws IOException {
        return directory.equals(source.location())
                ? source.rootAsOpened().inode()
                : stat(directory, Fd.FOLLOW).inode();
    }

    PosixSource source() {
        return source;
    }
}
