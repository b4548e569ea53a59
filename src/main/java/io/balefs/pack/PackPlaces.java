package io.balefs.pack;

import java.util.List;
import java.util.Optional;

/**
 * The places where the pack of a directory may be when the user has not named it: beside the directory, and in the pack
 * store. The store repeats the source's path, so the store {@code /packs} holds the pack of {@code /data/imagenet} at
 * {@code /packs/data/imagenet.balefs}. All paths are real paths, and nothing here asks a filesystem.
 *
 * @param store the directory of {@code --pack-dir}, if there is one
 */
public record PackPlaces(Optional<String> store) {
    public static final PackPlaces BESIDE_ONLY = new PackPlaces(Optional.empty());

    /** Where to look for the pack of exactly this directory, in order. */
    public List<String> of(String directory) {
        String beside = PackNames.defaultPath(directory);
        return store.isEmpty() ? List.of(beside) : List.of(beside, store.get() + beside);
    }
}
