package io.balefs.pack;

import io.balefs.pack.PackSearch.Covering;
import io.balefs.pack.PackSearch.Place;
import io.balefs.source.PosixSource;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The places where the pack of a directory may be when the user has not named it: beside the directory, and in the pack
 * store. The store repeats the source's path, so the store {@code /packs} holds the pack of {@code /data/imagenet} at
 * {@code /packs/data/imagenet.balefs}. {@link StoreLinks} finds that pack when the dataset is seen under another path.
 *
 * <p>A packer calls {@link #forWriting}, then {@link #prepare}, and after publishing {@link #notePublished}.
 *
 * @param store the absolute path of the directory of {@code --pack-dir}, if there is one
 */
public record PackPlaces(Optional<String> store) {
    public static final PackPlaces BESIDE_ONLY = new PackPlaces(Optional.empty());

    private static final int WRITE_AND_ENTER = 3;

    /** The places for a source's own pack. A store within the source can hold only the packs of its subdirectories. */
    public static PackPlaces forSource(String source, Optional<String> store) {
        return new PackPlaces(store.filter(path -> !LocalPaths.isWithin(path, source)));
    }

    /** Hugging Face takes each directory in its cache for a repository, and each one in snapshots for a revision. */
    public boolean isInTheWayOfHuggingFace(String pack) {
        String parent = LocalPaths.parent(pack);
        String repository = LocalPaths.name(parent).equals("snapshots") ? LocalPaths.parent(parent) : pack;
        return LocalPaths.name(repository).matches("(models|datasets|spaces)--.+")
                && store.filter(path -> LocalPaths.isWithin(pack, path)).isEmpty();
    }

    /** Where the pack of exactly this directory may be, going by its real path. This asks no filesystem. */
    public List<String> of(String directory) {
        String beside = PackNames.defaultPath(directory);
        return store.isEmpty() ? List.of(beside) : List.of(beside, inStore(beside));
    }

    private String inStore(String path) {
        return LocalPaths.join(store.orElseThrow(), path.substring(1));
    }

    /** The pack that a mount of this source would use, which may be an ancestor's. */
    public Optional<Covering> covering(PosixSource source) throws IOException {
        PackSearch search = new PackSearch(source);
        return Optional.ofNullable(search.best(withAncestors(search)));
    }

    /** The places of the source's own pack. */
    @MayRestart
    public List<Place> own(PackSearch search) throws IOException {
        return placesOf(search.source().location(), search);
    }

    /**
     * The places of the packs that may hold the source, from its own up to that of its filesystem's mount point. No name is
     * looked up in an automounter's directory, where that would start an attempt to mount it.
     */
    @MayRestart
    public List<Place> withAncestors(PackSearch search) throws IOException {
        List<MountEntry> mounts =
                MountEntry.all().stream().filter(mount -> !mount.isBalefs()).toList();
        String directory = search.source().location();
        String top = MountEntry.holding(directory, mounts.stream())
                .map(MountEntry::mountPoint)
                .orElse("/");
        List<Place> places = own(search);
        while (!directory.equals(top) && !LocalPaths.parent(directory).equals("/")) {
            directory = LocalPaths.parent(directory);
            for (Place place : placesOf(directory, search)) {
                if (MountEntry.holding(place.path(), mounts.stream())
                        .filter(mount -> mount.type().equals("autofs"))
                        .isEmpty()) {
                    places.add(place);
                }
            }
        }
        return places;
    }

    private List<Place> placesOf(String directory, PackSearch search) throws IOException {
        List<Place> places = new ArrayList<>();
        of(directory).forEach(path -> places.add(new Place(path, directory, false)));
        Place linked = linkedPlace(directory, search);
        if (linked != null) {
            places.add(linked);
        }
        return places;
    }

    private @Nullable Place linkedPlace(String directory, PackSearch search) throws IOException {
        return store.isEmpty()
                ? null
                : search.follow(StoreLinks.pathFor(store.get(), search.inodeOf(directory)), directory);
    }

    /**
     * Where this user should write the pack of a source. That is a pack of the source that exists and that the user can
     * write, or the later of two such packs. Otherwise it is in the store if there is one, and else beside the source. This
     * changes nothing on disk.
     */
    public String forWriting(PosixSource source) throws IOException {
        PackSearch search = new PackSearch(source);
        String beside = PackNames.defaultPath(source.location());
        String fresh = store.isEmpty() ? beside : placeInStore(search);
        List<String> paths = new ArrayList<>(List.of(beside, fresh));
        Place linked = linkedPlace(source.location(), search);
        Covering covering = linked == null ? null : search.best(List.of(linked));
        if (covering != null && covering.inner().isRoot()) {
            paths.add(covering.path());
        }
        return paths.stream()
                .filter(path -> isWritablePack(path, source.rootAsOpened().uid()) && hasContents(path))
                .max(Comparator.comparingLong(PackPlaces::publishedAtNanos))
                .orElse(fresh);
    }

    /**
     * Containers bind one dataset after another at the same path, such as {@code /data}. So if the source is a mount point
     * and another directory's pack has its place, it gets a place that only its link leads to.
     */
    private String placeInStore(PackSearch search) throws IOException {
        String directory = search.source().location();
        String place = inStore(PackNames.defaultPath(directory));
        String numbered = directory + "-" + StoreLinks.nameFor(search.inodeOf(directory));
        for (int tried = 1; isTaken(place, search); tried++) {
            place = inStore(PackNames.defaultPath(tried == 1 ? numbered : numbered + "-" + tried));
        }
        return place;
    }

    private static boolean isTaken(String place, PackSearch search) throws IOException {
        String directory = search.source().location();
        return publishedAtNanos(place) != 0
                && MountEntry.beneathBalefs(directory)
                        .filter(mount -> mount.mountPoint().equals(directory))
                        .isPresent()
                && search.best(List.of(new Place(place, directory, false))) == null;
    }

    private static boolean isWritablePack(String path, int sourceOwner) {
        try {
            Fd.CWD.access(Name.of(path), WRITE_AND_ENTER);
            Attributes pack = Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0);
            return pack.isDirectory() && PackOwners.isTrusted(pack.uid(), sourceOwner);
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** An automatic packer that gave up, perhaps for lack of room, leaves only a note. That is no reason to stay there. */
    private static boolean hasContents(String pack) {
        try (Fd directory = Fd.open(pack, Fd.O_PATH | Fd.O_DIRECTORY)) {
            return publishedAtNanos(pack) != 0 || !directory.names().equals(List.of(PackNames.AUTO_PACK));
        } catch (IOException e) {
            return false;
        }
    }

    /** The mtime of a pack's manifest, or 0 if there is none. */
    private static long publishedAtNanos(String pack) {
        try {
            return Fd.CWD
                    .stat(Name.of(pack + "/" + Manifest.FILE), Fd.FOLLOW, 0)
                    .mtimeNanos();
        } catch (ErrnoException e) {
            return 0;
        }
    }

    /** Makes the store's directories above a pack that is about to be written. For any other path this does nothing. */
    public void prepare(String packPath) throws IOException {
        String within = withinStore(packPath);
        if (within == null) {
            return;
        }
        try {
            LocalPaths.createDirectories(store.orElseThrow(), 0777);
            makeInStore(within.substring(0, within.lastIndexOf('/') + 1));
            // In a store that many users write to, a symlink could steer the packer into another of this user's packs.
            String expected = LocalPaths.join(LocalPaths.real(store.get()), within);
            if (!LocalPaths.resolve(packPath).equals(expected)) {
                throw new UserError(packPath + " leads through a symlink in the pack store. Remove the symlink, or name"
                        + " the pack with --packs.");
            }
        } catch (ErrnoException e) {
            throw new UserError("cannot write to the pack store " + store.get() + ": " + e.getMessage()
                    + ". Choose another with --pack-dir.");
        }
    }

    /** New directories get the mode of the store, so that whoever may add a pack to the store may add one to them. */
    private void makeInStore(String directories) throws ErrnoException {
        String path = store.orElseThrow();
        int mode = Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0).mode() & 07777;
        for (String name : ByteStrings.split(directories, '/')) {
            path = LocalPaths.join(path, name);
            if (Fd.CWD.mkdir(Name.of(path), mode)) {
                try (Fd made = Fd.CWD.openDirectory(Name.of(path))) {
                    made.chmod(mode); // mkdir has applied the umask
                }
            }
        }
    }

    /**
     * Lets a pack in the store be found when its source is seen under another path. For any other pack this does nothing.
     * Returns false if the link could not be written, in which case the pack is still found by its source's path.
     */
    public boolean notePublished(PosixSource source, String packPath) {
        try {
            String within = withinStore(packPath);
            if (within != null) {
                makeInStore(StoreLinks.DIRECTORY);
                StoreLinks.write(store.orElseThrow(), source.rootAsOpened().inode(), within);
            }
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** The part of a path below the store, or null. The path may start with the store's real path or with its given one. */
    private @Nullable String withinStore(String path) throws ErrnoException {
        if (store.isPresent()) {
            for (String top : List.of(store.get(), LocalPaths.resolve(store.get()))) {
                if (LocalPaths.isWithin(path, top) && !path.equals(top)) {
                    return LocalPaths.relative(path, top);
                }
            }
        }
        return null;
    }
}
