package io.balefs.cli.pack;

import io.balefs.cli.common.Console;
import io.balefs.mount.PathArguments;
import io.balefs.pack.ExistingPack;
import io.balefs.pack.LinkSummary;
import io.balefs.pack.LinkedPackPlace;
import io.balefs.pack.Manifest;
import io.balefs.pack.OutsideLinks;
import io.balefs.pack.PackDrift;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.build.PackOptions;
import io.balefs.pack.build.PackResult;
import io.balefs.pack.build.Packer;
import io.balefs.source.PosixSource;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.HumanFormat;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The part of {@code balefs pack} that decides where a directory's pack goes, or that it needs none, and that goes on to
 * the directories which a source's links lead to.
 */
final class SourcePacking {
    private static final int WRITE_AND_ENTER = 03;

    private final PackPlaces configured;
    private final Consumer<PackReport> onEachPack;

    /**
     * What became of the directories that links lead to.
     *
     * @param allPacked false if one of them could not be packed, which has been reported as an error
     */
    record Followed(List<PackReport> packs, boolean allPacked) {}

    /** {@code onEachPack} hears of each directory as soon as it is done. */
    SourcePacking(PackPlaces configured, Consumer<PackReport> onEachPack) {
        this.configured = configured;
        this.onEachPack = onEachPack;
    }

    /**
     * Packs a directory, unless it has no pack of its own and an ancestor's pack holds it.
     *
     * @param named the directory of {@code --packs}, which is written in any case
     * @param insists whether the options ask for something that an ancestor's pack would not give
     */
    PackReport pack(PosixSource source, @Nullable String named, PackOptions options, boolean insists)
            throws IOException {
        return pack(source, named, options, insists, true);
    }

    private PackReport pack(
            PosixSource source, @Nullable String named, PackOptions options, boolean insists, boolean mayBeBeside)
            throws IOException {
        PackPlaces places = PackPlaces.forSource(source.location(), configured.store());
        String chosen = named != null ? named : places.forWriting(source);
        Optional<ExistingPack> ancestors = named != null || LocalPaths.exists(chosen)
                ? Optional.empty()
                : ExistingPack.find(source, places).filter(ExistingPack::isAnAncestors);
        PackReport report;
        if (ancestors.isEmpty()) {
            if (!mayBeBeside && places.store().isEmpty()) {
                throw new UserError("it may be a part of another dataset, whose loaders would take "
                        + LocalPaths.name(chosen) + " for one more class. Use a pack store (--pack-dir DIR or"
                        + " BALEFS_PACK_DIR) here and in your jobs, or run balefs pack on that whole dataset first.");
            }
            report = write(source, chosen, named != null, options);
        } else if (insists) {
            throw new UserError(source.location() + " is already in the pack "
                    + ancestors.get().path() + ", so these options were not applied. "
                    + waysOn(ancestors.get(), chosen));
        } else {
            report = pointTo(ancestors.get(), source, chosen);
        }
        onEachPack.accept(report);
        return report;
    }

    private PackReport write(PosixSource source, String chosen, boolean isNamed, PackOptions options)
            throws IOException {
        PackPlaces places = PackPlaces.forSource(source.location(), configured.store());
        String path = PathArguments.outside(source.location(), "pack directory", chosen);
        PathArguments.outside(source.location(), "temporary directory (TMPDIR)", TemporaryDirectory.defaultParent());
        if (!options.dryRun()) {
            if (!isNamed && places.store().isEmpty()) {
                requireWritable(path, source);
            }
            places.prepare(chosen);
        }
        Packer packer = new Packer(source, options, Clock.SYSTEM);
        return PackReport.run(source.location(), path, packer::progress, () -> {
            PackResult result = packer.pack(path);
            boolean isCurrent =
                    result.state() == PackResult.State.PUBLISHED || result.state() == PackResult.State.UNCHANGED;
            if (isCurrent && !places.notePublished(source, chosen)) {
                result = result.withNote("The store's link to this pack could not be written, so only mounts that see"
                        + " the dataset at " + source.location() + " will find the pack.");
            }
            return places.isInTheWayOfHuggingFace(path)
                    ? result.withNote("Hugging Face's tools take " + LocalPaths.name(path) + " for a part of their"
                            + " cache. To keep packs out of the cache, delete this one and use a pack store"
                            + " (--pack-dir), or pack the cache's top directory.")
                    : result;
        });
    }

    private static void requireWritable(String pack, PosixSource source) throws UserError {
        String obstacle = null;
        try {
            Name place = Name.of(LocalPaths.exists(pack) ? pack : LocalPaths.parent(pack));
            Fd.CWD.access(place, WRITE_AND_ENTER);
            int owner =
                    LocalPaths.exists(pack) ? Fd.CWD.stat(place, Fd.FOLLOW, 0).uid() : Host.uid();
            if (owner != Host.uid() && owner != source.rootAsOpened().uid()) {
                obstacle = "it belongs to another user";
            }
        } catch (ErrnoException e) {
            obstacle = e.isDenied() || e.is(Errno.EROFS) ? e.getMessage() : null; // the packer explains the rest
        }
        if (obstacle != null) {
            throw new UserError("cannot write the pack in " + pack + ": " + obstacle + ". Keep your packs in a store"
                    + " instead: export BALEFS_PACK_DIR=DIR, with a directory of yours outside the dataset, for"
                    + " this command and for your jobs. --pack-dir DIR does the same for one command.");
        }
    }

    private static PackReport pointTo(ExistingPack pack, PosixSource source, String ownPlace) throws IOException {
        try (PosixSource directory = PathArguments.openPack(pack.path())) {
            Manifest manifest = Manifest.read(directory);
            PackDrift drift = PackDrift.sample(source, directory, manifest, pack.inner());
            List<String> notes = new ArrayList<>();
            if (drift.isStale()) {
                notes.add("That pack no longer matches this directory: " + drift.describe() + ".");
            }
            notes.add(waysOn(pack, ownPlace));
            return PackReport.covered(source.location(), pack, manifest, OutsideLinks.of(source, manifest), notes);
        }
    }

    private static String waysOn(ExistingPack pack, String ownPlace) {
        return "To update that pack, type: balefs pack " + HumanFormat.shellWord(pack.packedDirectory())
                + ". To give this directory a pack of its own, add --packs " + HumanFormat.shellWord(ownPlace);
    }

    /** Packs the directories that a packed source's links lead to. One that fails does not stop the others. */
    Followed follow(String source, LinkSummary links, PackOptions options) throws IOException {
        List<PackReport> packs = new ArrayList<>();
        List<String> failed = new ArrayList<>();
        OutsideLinks.follow(List.of(source), directory -> {
            if (directory.equals(source)) {
                return links;
            }
            try (PosixSource linked = PathArguments.openSource(directory, true)) {
                if (PackNames.isPack(linked)) {
                    return LinkSummary.NONE;
                }
                PackReport report =
                        pack(linked, null, options, false, LinkedPackPlace.mayBeBeside(directory, List.of(source)));
                packs.add(report);
                return report.outsideLinks();
            } catch (UserError e) {
                Console.error(directory + ", which links lead to, was not packed: " + e.getMessage());
                failed.add(directory);
                return LinkSummary.NONE;
            }
        });
        return new Followed(packs, failed.isEmpty());
    }
}
