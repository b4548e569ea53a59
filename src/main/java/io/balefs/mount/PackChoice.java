package io.balefs.mount;

import static java.util.Objects.requireNonNull;

import io.balefs.pack.Manifest;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.PackNames;
import io.balefs.pack.PackOwners;
import io.balefs.pack.PackPlaces;
import io.balefs.source.PosixSource;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Host;
import io.balefs.sys.LocalPaths;
import io.balefs.util.Quantities;
import io.balefs.util.UserError;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.Freshness;
import io.balefs.vfs.packs.NestedPlaces;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PackRole;
import io.balefs.vfs.packs.RootPackPlace;
import java.io.IOException;
import java.util.Arrays;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Works out from a mount's options which pack it uses, and refuses the combinations that make no sense or are unsafe.
 */
final class PackChoice {
    private PackChoice() {}

    /**
     * The role of the pack beside a source, or null for {@code --no-packs}.
     *
     * @param resumed true for a successor, whose paths were resolved and checked by the first daemon
     */
    static @Nullable PackRole besideSource(MountSpec spec, PosixSource source, boolean resumed) throws IOException {
        if (spec.get(MountOption.NO_PACKS)) {
            return null;
        }
        Optional<String> named = spec.get(MountOption.PACKS);
        String path = named.isPresent() ? named.get() : PackNames.defaultPath(source.location());
        if (!resumed) {
            path = named.isPresent() ? PathArguments.resolve("pack", path) : path;
            PathArguments.requireUncovered("the pack", path, spec.mountPoint());
        }
        PackPlaces places = ownPlaces(spec, source);
        return new PackRole.BesideSource(
                named.isPresent() ? RootPackPlace.named(path, source) : RootPackPlace.among(places, source), source);
    }

    /** Where the mount looks for the pack of its source, unless the options name one. */
    static PackPlaces ownPlaces(MountSpec spec, PosixSource source) {
        return PackPlaces.forSource(source.location(), store(spec));
    }

    /** Where the packs of directories below the source are, or null if the options name the only pack or allow none. */
    static @Nullable NestedPlaces nestedPlaces(MountSpec spec, PosixSource source) {
        return spec.get(MountOption.NO_PACKS) || spec.get(MountOption.PACKS).isPresent()
                ? null
                : new NestedPlaces(source, store(spec), spec.mountPoint());
    }

    /** A mount point is empty unless it is the source, so a store below any other mount point does not exist. */
    private static Optional<String> store(MountSpec spec) {
        return spec.get(MountOption.PACK_DIR)
                .filter(store ->
                        LocalPaths.isWithin(store, spec.source()) || !LocalPaths.isWithin(store, spec.mountPoint()));
    }

    /**
     * The spec with the freshness that a pack records, unless the spec names one. A later release may record a freshness
     * that this release lacks, which is passed over.
     */
    static MountSpec withPackDefaults(MountSpec spec, PackLocator.@Nullable OpenedPack pack) {
        String recorded = pack == null ? "" : pack.files().manifest().recipe().freshness();
        boolean isKnown =
                Arrays.stream(Freshness.values()).map(Quantities::nameOf).anyMatch(recorded::equals);
        return isKnown && !spec.options().containsKey(MountOption.FRESHNESS.name())
                ? spec.with(MountOption.FRESHNESS, recorded)
                : spec;
    }

    /** The role of a pack that was itself named as the thing to mount. */
    static PackRole standalone(MountSpec spec, PosixSource pack) throws UserError {
        if (spec.get(MountOption.WRITABLE)) {
            throw new UserError(pack.location()
                    + " is itself a pack, which cannot be written to; mount it without --writable, or unpack it");
        }
        if (spec.get(MountOption.NO_PACKS)
                || spec.get(MountOption.PACKS).isPresent()
                || !spec.get(MountOption.LIVE).isEmpty()) {
            throw new UserError(pack.location() + " is itself a pack, so --packs, --no-packs and --live do not apply");
        }
        return new PackRole.Standalone(pack);
    }

    /** Opens a standalone pack for a new mount, which fails if the pack is not usable. */
    static PackLocator.OpenedPack openStandalone(
            MountSpec spec, PosixSource directory, PackLocator locator, Warnings warnings) throws IOException {
        boolean shared = spec.get(MountOption.ALLOW_OTHER);
        try {
            // A manifest can name any file as a shard, which the daemon would then read for others.
            if (shared && Manifest.read(directory).shards().stream().anyMatch(shard -> shard.isExternal())) {
                PackOwners.requireTrusted(directory, Host.uid());
            }
            PackLocator.OpenedPack pack = requireNonNull(locator.open());
            // What goes into a private pack is not checked for ACLs.
            if (shared && (directory.root().stat().mode() & 077) == 0) {
                throw new UserError("the pack is private, so --allow-other would show more than it was made to");
            }
            if (!pack.files().manifest().complete()) {
                warnings.warn(
                        "pack_incomplete",
                        "some files were left out of this pack, and give EIO; balefs verify lists them");
            }
            return pack;
        } catch (PackFormatException | ErrnoException e) {
            throw PackNames.unusable(directory, e);
        }
    }
}
