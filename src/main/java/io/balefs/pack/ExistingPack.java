package io.balefs.pack;

import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Dirents;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;

/**
 * The pack that a command should examine for a source.
 *
 * @param path the pack's directory
 * @param packedDirectory the directory that the pack was made from, which is the source or one of its ancestors
 * @param inner where the source's root lies in the pack
 */
public record ExistingPack(String path, String packedDirectory, SourcePath inner) {
    /**
     * The pack that a mount would use. Failing that, it is whatever lies in the place of the source's own pack, so that
     * the command can say what is wrong with it.
     */
    public static Optional<ExistingPack> find(PosixSource source, PackPlaces places) throws IOException {
        return places.covering(source)
                .map(pack -> at(pack.path(), source, pack.inner()))
                .or(() -> places.of(source.location()).stream()
                        .filter(LocalPaths::exists)
                        .findFirst()
                        .map(path -> at(path, source, SourcePath.ROOT)));
    }

    /** The pack that the user has named, which may be an ancestor's. */
    public static ExistingPack named(PosixSource source, PackReader pack) throws IOException {
        SourcePath inner;
        try {
            inner = PackSearch.locate(
                    PackIndex.open(pack),
                    source.location(),
                    source.rootAsOpened().inode());
        } catch (PackFormatException e) {
            inner = null; // the command meets the same damage, and reports it
        }
        return at(pack.location(), source, inner == null ? SourcePath.ROOT : inner);
    }

    private static ExistingPack at(String path, PosixSource source, SourcePath inner) {
        String directory = source.location();
        for (int level = inner.names().size(); level > 0; level--) {
            directory = LocalPaths.parent(directory);
        }
        return new ExistingPack(path, directory, inner);
    }

    /** How many of a source's own subdirectories have packs, going by the first thousand names beside them and in the store. */
    public static long countBelow(PosixSource source, PackPlaces places) {
        Set<Name> packs = new HashSet<>();
        for (String place : places.of(LocalPaths.join(source.location(), "any"))) {
            String directory = LocalPaths.parent(place);
            try {
                // The source's path may be covered by a mount.
                Name path = Name.of(
                        directory.equals(source.location()) ? source.root().procPath() + "/." : directory);
                LinkSample.Start.of(Fd.CWD, path).entries().stream()
                        .map(Dirents.Dirent::name)
                        .filter(name -> name.toString().endsWith(PackNames.SUFFIX))
                        .forEach(packs::add);
            } catch (ErrnoException e) {
                // The store has nothing below this source.
            }
        }
        return packs.size();
    }

    public boolean isAnAncestors() {
        return !inner.isRoot();
    }
}
