package io.balefs.vfs.meta;

import static java.util.Objects.requireNonNull;

import io.balefs.index.ChangeLog;
import io.balefs.index.MetadataIndex;
import io.balefs.index.NestedPackRecord;
import io.balefs.pack.Manifest;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackFormatException;
import io.balefs.pack.Publication;
import io.balefs.source.SourceErrors;
import io.balefs.sys.ErrnoException;
import io.balefs.util.Warnings;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.NestedPackOpener;
import io.balefs.vfs.packs.NestedPacks;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackLocator;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Takes the pack of a directory below the mount's root into use, as {@link PackSwitcher} does for the root's. That
 * invalidates what was learned about the directory's tree, and nothing outside that tree.
 *
 * <p>An invalidation from further up, such as a new pack of the root, also ends the trust in a nested pack, although it says
 * nothing about that pack. The nested pack is then taken into use again under a new sequence number, unless a refresh was
 * meant to get rid of it.
 *
 * <p>Any thread that may wait for the source may call, but only one at a time for a directory.
 */
public final class NestedPackSwitcher {
    private final PackGenerations packs;
    private final NestedPacks nested;
    private final MetadataIndex index;
    private final ChangeLog changes;
    private final MetadataCache metadata;
    private final String sourcePath;
    private final Warnings warnings;

    public NestedPackSwitcher(
            PackGenerations packs,
            NestedPacks nested,
            MetadataIndex index,
            ChangeLog changes,
            MetadataCache metadata,
            String sourcePath,
            Warnings warnings) {
        this.packs = packs;
        this.nested = nested;
        this.index = index;
        this.changes = changes;
        this.metadata = metadata;
        this.sourcePath = sourcePath;
        this.warnings = warnings;
    }

    /**
     * Serves a directory from the latest usable pack at these places, or from none of its own. Returns whether a pack has
     * come into use. Throws only for a fault, and then changes nothing.
     */
    public boolean update(Directory directory, List<String> paths) throws IOException {
        List<NestedPackOpener.Published> published = nested.opener().published(paths);
        NestedPackRecord before = directory.nestedPack();
        List<Object> situation = new ArrayList<>();
        boolean settled = true;
        for (NestedPackOpener.Published pack : published) {
            situation.add(List.of(
                    pack.path(), pack.manifest().inode(), pack.manifest().ctimeNanos()));
            // Two manifests within one tick of the server's clock could look the same, so a young one is read again.
            settled &= System.currentTimeMillis() >= pack.manifest().settlesAtEpochMillis();
        }
        situation.add(requireNonNull(directory.parent()).treeValidFrom());
        if (situation.equals(directory.lookout().judged)
                && (before == null || nested.find(before.idPrefix()) != null)) {
            return false;
        }
        if (!useFirstUsable(directory, published) && before != null) {
            directory.nestedPack = null;
            nested.stopUsing(before);
        }
        directory.lookout().judged = settled ? situation : List.of();
        return directory.nestedPack() != null && !Objects.equals(directory.nestedPack(), before);
    }

    private boolean useFirstUsable(Directory directory, List<NestedPackOpener.Published> published) throws IOException {
        for (NestedPackOpener.Published pack : published) {
            try {
                if (use(directory, pack)) {
                    return true;
                }
            } catch (PackFormatException | ErrnoException e) {
                if (e instanceof ErrnoException error && SourceErrors.isFault(error)) {
                    throw e;
                }
                warnings.warn(
                        "pack_damaged",
                        "not using the pack " + pack.path() + ", reading the source instead: "
                                + (e instanceof ErrnoException ? "cannot read its manifest or index: " : "")
                                + e.getMessage());
            }
        }
        return false;
    }

    /** Returns false if the pack is not this directory's, or if the pack of an ancestor should serve in its place. */
    private boolean use(Directory directory, NestedPackOpener.Published pack) throws IOException {
        int owner = directory.attributes().uid();
        Manifest manifest = nested.opener().readManifest(pack, owner);
        long publishedAtNanos = pack.manifest().mtimeNanos();
        if (isSuperseded(directory, new Publication(publishedAtNanos, manifest.recipe()))
                || nested.opener()
                        .places()
                        .isOfATwin(pack.path(), manifest, directory.path(), directory.attributes())) {
            return false;
        }
        NestedPackRecord before = directory.nestedPack();
        long digest = MountedPack.digestOf(manifest);
        // An earlier release's manifest has no starting time. The packer's clock may be ahead of this node's.
        long startedAtMillis = Math.min(
                manifest.startedAtMillis() != 0 ? manifest.startedAtMillis() : publishedAtNanos / 1_000_000,
                System.currentTimeMillis());
        if (before != null && before.digest() == digest) {
            startedAtMillis = before.startedAtMillis();
            boolean overtaken =
                    before.sequence() < requireNonNull(directory.parent()).treeValidFrom();
            if (before.path().equals(pack.path()) && (!overtaken || isRefreshedSince(directory, before))) {
                if (nested.find(before.idPrefix()) == null) {
                    nested.use(before, nested.opener().open(before, manifest), before); // the index has lost the record
                }
                return true;
            }
        }
        NestedPackRecord next = new NestedPackRecord(
                nested.newIdPrefix(),
                index.nextSequence(),
                directory.cacheId(),
                directory.path().toString(),
                pack.path(),
                owner,
                digest,
                startedAtMillis,
                publishedAtNanos);
        PackLocator.OpenedPack opened = nested.opener().open(next, manifest);
        long packedInode =
                opened.index().self(PackEntry.ROOT_DIRECTORY).attributes().inode();
        // A pack that does not know its root's inode number has 0 there.
        if (packedInode != 0 && packedInode != directory.attributes().inode()) {
            warnings.warn(
                    "pack_foreign",
                    "the pack " + pack.path()
                            + " was made from another directory, so it serves nothing; run balefs pack "
                            + opened.placement().packedDirectory(sourcePath));
            return false;
        }
        switchTo(directory, next, opened);
        return true;
    }

    private boolean isSuperseded(Directory directory, Publication own) {
        MountedPack outer = PackLayer.packFor(packs, requireNonNull(directory.parent()));
        return outer != null
                && outer.opened().publication().supersedes(own, true)
                && PackLayer.covers(outer, directory);
    }

    /** Whether the pack could hold what a refresh of its directory, or of an ancestor, was meant to get rid of. */
    private boolean isRefreshedSince(Directory directory, NestedPackRecord pack) {
        for (Directory above = directory; above != null; above = above.parent()) {
            ChangeLog.Refresh refresh = changes.refreshOf(above.changeLogKey());
            if (refresh != null && refresh.mayOutdate(pack.digest(), pack.startedAtMillis())) {
                return true;
            }
        }
        return false;
    }

    /** The refreshes that are newer than the pack are repeated before any reader can be served from it. */
    private void switchTo(Directory directory, NestedPackRecord next, PackLocator.OpenedPack opened)
            throws IOException {
        directory.invalidateTreeBefore(next.sequence());
        if (isRefreshedSince(directory, next)) {
            directory.invalidateTree();
        }
        metadata.applyLoggedRefreshesBelow(directory, next);
        nested.use(next, opened, directory.nestedPack());
        directory.nestedPack = next;
        metadata.applyLoggedRefreshesBelow(directory, next); // for the directories that were loaded meanwhile
    }
}
