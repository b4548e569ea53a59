package io.balefs.doctor;

import io.balefs.mount.MountPointChecks;
import io.balefs.mount.PathArguments;
import io.balefs.pack.ExistingPack;
import io.balefs.pack.LinkSummary;
import io.balefs.pack.Manifest;
import io.balefs.pack.OutsideLinks;
import io.balefs.pack.PackDrift;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackOwners;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.PackReader;
import io.balefs.source.OpenFileCache;
import io.balefs.source.PosixSource;
import io.balefs.source.SourcePath;
import io.balefs.sys.Fd;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.HumanFormat;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** The checks of one dataset: its filesystem, its pack and its symlinks. */
final class DatasetChecks {
    private final Checks checks;
    private final PackPlaces places;
    private final Optional<String> namedPack;

    DatasetChecks(Checks checks, PackPlaces places, Optional<String> namedPack) {
        this.checks = checks;
        this.places = places;
        this.namedPack = namedPack;
    }

    /** Returns the links that lead outside the source; null for a source that cannot be opened, or that is a pack. */
    @Nullable
    LinkSummary check(String argument) throws IOException {
        try (PosixSource source = PathArguments.openSource(argument, true)) {
            checkFilesystem(source);
            if (PackNames.isPack(source)) {
                checkPack(source, new ExistingPack(source.location(), source.location(), SourcePath.ROOT), true);
                return null;
            }
            Optional<ExistingPack> pack =
                    namedPack.isPresent() ? named(source, namedPack.get()) : ExistingPack.find(source, places);
            long below = pack.isEmpty() ? ExistingPack.countBelow(source, places) : 0;
            if (below > 0) {
                checks.ok(
                        "pack",
                        "there is none of the whole source, but a mount uses the "
                                + HumanFormat.count(below, "pack", "packs")
                                + " of its subdirectories; run balefs doctor on a subdirectory to check its pack");
            } else if (pack.isEmpty()) {
                checks.problem(
                        "pack",
                        false,
                        "there is none, so each node's first epoch opens every file",
                        "Run balefs pack " + HumanFormat.shellWord(source.location()));
            }
            return checkLinks(source, pack.isEmpty() ? null : checkPack(source, pack.get(), false));
        } catch (UserError e) {
            checks.problem("source", true, e.getMessage(), "Check the path and its permissions.");
            return null;
        }
    }

    private void checkFilesystem(PosixSource source) throws IOException {
        String path = source.location();
        String type = MountEntry.beneathBalefs(path).map(MountEntry::type).orElse("an unknown filesystem");
        if (source.statFs().isRemote()) {
            checks.ok("source", path + " is on " + type);
        } else {
            checks.problem(
                    "source",
                    false,
                    path + " is on " + type + ", a local filesystem",
                    "balefs is unlikely to be faster; balefs bench ladder shows whether it is.");
        }
        String foreign = MountPointChecks.findForeign(path, path);
        String hazard = foreign != null ? foreign : MountPointChecks.find(path);
        if (hazard != null) {
            checks.problem("in place", false, "an ordinary user cannot mount over " + path, hazard);
        }
    }

    private static Optional<ExistingPack> named(PosixSource source, String path) {
        try (PosixSource directory = PathArguments.openPack(path);
                OpenFileCache open = new OpenFileCache()) {
            return Optional.of(ExistingPack.named(
                    source, new PackReader(directory, Manifest.read(directory), open, PackReader.Use.ONCE)));
        } catch (IOException e) {
            // The check of the pack meets the same error, and reports it.
            return Optional.of(new ExistingPack(path, source.location(), SourcePath.ROOT));
        }
    }

    /** Returns the manifest of a pack that can be used, and otherwise null. */
    private @Nullable Manifest checkPack(PosixSource source, ExistingPack pack, boolean standalone) {
        String fix = "Run balefs pack " + HumanFormat.shellWord(pack.packedDirectory())
                + namedPack
                        .map(path -> " --packs " + HumanFormat.shellWord(path))
                        .orElse("");
        String subject = pack.path() + (pack.isAnAncestors() ? ", the pack of " + pack.packedDirectory() + "," : "");
        try (PosixSource directory = PathArguments.openPack(pack.path())) {
            if (!standalone && isUnfinished(directory)) {
                checks.problem("pack", false, subject + " has not been finished, so mounts cannot use it yet", fix);
                return null;
            }
            Manifest manifest = Manifest.read(directory);
            for (Manifest.Part part : manifest.parts()) {
                if (directory.stat(SourcePath.of(part.name()), false).size() != part.sizeBytes()) {
                    throw new PackFormatException(part.name() + " does not have the size that the manifest gives");
                }
            }
            if (namedPack.isEmpty()) {
                PackOwners.requireTrusted(
                        directory,
                        pack.isAnAncestors()
                                ? Fd.CWD
                                        .stat(Name.of(pack.packedDirectory()), Fd.FOLLOW, 0)
                                        .uid()
                                : source.stat(SourcePath.ROOT, false).uid());
            }
            PackDrift drift = standalone ? null : PackDrift.sample(source, directory, manifest, pack.inner());
            if (drift != null && drift.isStale()) {
                checks.problem("pack", false, subject + " no longer matches the source: " + drift.describe(), fix);
            } else {
                checks.ok(
                        "pack",
                        subject + " has " + HumanFormat.count(manifest.shards().size(), "shard", "shards"));
            }
            return manifest;
        } catch (IOException e) {
            checks.problem("pack", true, subject + " cannot be used: " + e.getMessage(), fix);
            return null;
        }
    }

    /** Whether the first packing is under way, or has been stopped and can go on. */
    private static boolean isUnfinished(PosixSource pack) throws IOException {
        return !pack.exists(SourcePath.ROOT.child(Manifest.FILE))
                && (pack.exists(SourcePath.ROOT.child(PackNames.AUTO_PACK)) || !PackNames.hasShardsAndNoPacker(pack));
    }

    private LinkSummary checkLinks(PosixSource source, @Nullable Manifest manifest) throws IOException {
        LinkSummary links = OutsideLinks.of(source, manifest);
        String finding = links.describe() + (links.complete() ? "" : " (only a sample of the tree was examined)");
        if (!links.directories().isEmpty()) {
            String path = HumanFormat.shellWord(source.location());
            checks.problem(
                    "links",
                    false,
                    finding,
                    "A mount does nothing for the files behind them. Run balefs pack --follow-links " + path
                            + ", and start jobs with balefs run --follow-links.");
        } else if (links.count() > 0) {
            checks.ok("links", finding);
        }
        return links;
    }
}
