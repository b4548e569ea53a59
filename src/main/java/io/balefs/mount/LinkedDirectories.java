package io.balefs.mount;

import io.balefs.pack.LinkSummary;
import io.balefs.pack.LinkedPackPlace;
import io.balefs.pack.Manifest;
import io.balefs.pack.OutsideLinks;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.PackSearch;
import io.balefs.source.PosixSource;
import java.io.IOException;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Finds the directories that {@code balefs run --follow-links} mounts besides its sources. */
public final class LinkedDirectories {
    private LinkedDirectories() {}

    /**
     * The real paths of the directories that the sources' symlinks lead to.
     *
     * @param sources real paths
     * @param first the spec of the first source, whose options say where packs are
     */
    public static List<String> of(List<String> sources, MountSpec first) throws IOException {
        return OutsideLinks.follow(sources, path -> {
            try (PosixSource source = PathArguments.openSource(path, false)) {
                return PackNames.isPack(source) ? LinkSummary.NONE : OutsideLinks.of(source, manifestOf(source, first));
            }
        });
    }

    /** A linked directory's spec, without {@code --auto-pack} if its pack could land among another dataset's classes. */
    public static MountSpec withSafeAutoPack(MountSpec linked, List<String> sources) {
        return linked.get(MountOption.AUTO_PACK)
                        && linked.get(MountOption.PACK_DIR).isEmpty()
                        && !LinkedPackPlace.mayBeBeside(linked.mountPoint(), sources)
                ? linked.with(MountOption.AUTO_PACK)
                : linked;
    }

    /** Null if the source has no pack that can be read. The source's mount gives the warning about such a pack. */
    private static @Nullable Manifest manifestOf(PosixSource source, MountSpec first) {
        try {
            Optional<String> pack =
                    source.location().equals(first.mountPoint()) ? first.get(MountOption.PACKS) : Optional.empty();
            if (pack.isEmpty() && !first.get(MountOption.NO_PACKS)) {
                PackPlaces places = new PackPlaces(first.withAbsoluteOptions().get(MountOption.PACK_DIR));
                pack = places.covering(source).map(PackSearch.Covering::path);
            }
            if (pack.isEmpty()) {
                return null;
            }
            try (PosixSource directory = PathArguments.openPack(pack.get())) {
                return Manifest.read(directory);
            }
        } catch (IOException e) {
            return null;
        }
    }
}
