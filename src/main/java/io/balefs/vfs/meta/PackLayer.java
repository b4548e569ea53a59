package io.balefs.vfs.meta;

import static java.util.Objects.requireNonNull;

import io.balefs.index.NestedPackRecord;
import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.PackListing;
import io.balefs.vfs.packs.Presence;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a pack says about a {@link Directory}. Each directory remembers its listing in the pack, so that a lookup does
 * not walk the pack's index from the root. If the pack cannot be read, the answer is "unknown" and the pack gives a
 * warning.
 *
 * <p>A directory's pack can change at any time. So a caller fetches the pack once and passes the same one to each method.
 */
public final class PackLayer {
    private PackLayer() {}

    /**
     * The pack that serves a directory, or null. Of the root's pack and the nested packs on the way to the directory, that
     * is the one that came into use last, since its coming invalidated the others there.
     */
    @MayRestart
    public static @Nullable MountedPack packFor(PackGenerations packs, Directory directory) {
        Directory top = topOfNestedPack(packs, directory);
        NestedPackRecord nested = top == null ? null : top.nestedPack;
        return nested == null ? packs.current() : requireNonNull(packs.nested()).find(nested.idPrefix());
    }

    /** The directory whose nested pack serves this directory, or null if none does. This opens no pack. */
    public static @Nullable Directory topOfNestedPack(PackGenerations packs, Directory directory) {
        if (!packs.hasNested()) {
            return null;
        }
        MountedPack ofRoot = packs.current();
        long latest = ofRoot == null ? 0 : ofRoot.sequence();
        Directory top = null;
        for (Directory above = directory; above != null; above = above.parent()) {
            NestedPackRecord nested = above.nestedPack;
            if (nested != null && nested.sequence() > latest) {
                latest = nested.sequence();
                top = above;
            }
        }
        return top;
    }

    /** Whether the pack's entries for a directory can be believed without asking the source about each. */
    @MayRestart
    public static boolean isTrusted(MountedPack pack, Directory directory) {
        return pack.isAuthoritative()
                ? covers(pack, directory)
                : pack.sequence() >= directory.packValidFrom() && matches(pack, directory);
    }

    /** Whether the pack lists the version that the directory was last seen in. */
    @MayRestart
    public static boolean matches(MountedPack pack, Directory directory) {
        return listing(pack, directory).version().sameVersion(directory.attributes());
    }

    /** Whether the pack has a listing of this directory, of whatever version. */
    @MayRestart
    static boolean covers(MountedPack pack, Directory directory) {
        return listing(pack, directory).exists();
    }

    /**
     * The file that a name leads to in the pack, or {@code ABSENT}. Null for a directory, or if the pack cannot say.
     */
    @MayRestart
    public static @Nullable Node find(MountedPack pack, Directory directory, Name name) {
        try {
            PackListing listing = listing(pack, directory);
            if (!listing.exists()) {
                return null;
            }
            PackIndex.Found found = pack.opened().index().find(listing.number(), name);
            return found == null ? Node.Absent.ABSENT : FileNode.of(pack, found);
        } catch (IOException e) {
            reportFailure(pack, directory, e);
            return null;
        }
    }

    /** Whether the pack's listing of a directory has a name, of whatever kind. */
    @MayRestart
    static Presence presence(MountedPack pack, Directory directory, Name name) {
        try {
            PackListing listing = listing(pack, directory);
            if (listing.exists()) {
                return pack.opened().index().find(listing.number(), name) == null ? Presence.ABSENT : Presence.PRESENT;
            }
        } catch (IOException e) {
            reportFailure(pack, directory, e);
        }
        return Presence.UNKNOWN;
    }

    /** Whether the pack holds the bytes of a file by this name, in whatever version. */
    @MayRestart
    public static boolean hasBytesOf(MountedPack pack, Directory directory, Name name) {
        return find(pack, directory, name) instanceof FileNode file
                && requireNonNull(file.packEntry()).isPacked();
    }

    /** The attributes that a subdirectory had when it was packed, or null. */
    @MayRestart
    static @Nullable Attributes subdirectory(MountedPack pack, Directory directory, Name name) {
        try {
            PackEntry entry = pack.subdirectory(listing(pack, directory), name);
            return entry == null ? null : entry.attributes();
        } catch (IOException e) {
            reportFailure(pack, directory, e);
            return null;
        }
    }

    /** Up to {@code maxEntries} of the entries after a cookie, or null if the pack cannot list the directory. */
    @MayRestart
    public static @Nullable List<PackIndex.Found> entriesAfter(
            MountedPack pack, Directory directory, long cookie, int maxEntries) {
        try {
            PackListing listing = listing(pack, directory);
            return listing.exists() ? pack.opened().index().after(listing.number(), cookie, maxEntries) : null;
        } catch (IOException e) {
            reportFailure(pack, directory, e);
            return null;
        }
    }

    /**
     * How many of a directory's names are not those of directories, as far as its link count tells; 0 if the pack cannot
     * say.
     */
    public static long countFiles(MountedPack pack, Directory directory) {
        try {
            PackListing listing = listing(pack, directory);
            long subdirectories = Math.max(0, listing.version().links() - 2);
            return listing.exists()
                    ? Math.max(0, pack.opened().index().countNames(listing.number()) - subdirectories)
                    : 0;
        } catch (IOException e) {
            reportFailure(pack, directory, e);
            return 0;
        }
    }

    private static PackListing listing(MountedPack pack, Directory directory) {
        PackListing listing = rememberedListing(pack, directory);
        if (listing != null) {
            return listing;
        }
        // Go up to the nearest directory whose listing is remembered, and from there down through the pack's index.
        Deque<Directory> unknown = new ArrayDeque<>();
        for (Directory next = directory;
                next != null && next.depth() >= pack.depth() && (listing = rememberedListing(pack, next)) == null;
                next = next.parent()) {
            unknown.push(next);
        }
        for (Directory next : unknown) {
            try {
                listing = listing == null
                        ? pack.topListing()
                        : pack.childListing(listing, next.path().name());
                next.packListing = listing;
            } catch (IOException e) {
                reportFailure(pack, next, e);
                return pack.missingListing(); // the failure may pass, so nothing is kept for the directories below
            }
        }
        return requireNonNull(listing);
    }

    private static @Nullable PackListing rememberedListing(MountedPack pack, Directory directory) {
        PackListing listing = directory.packListing;
        return listing != null && listing.packSequence() == pack.sequence() ? listing : null;
    }

    private static void reportFailure(MountedPack pack, Directory directory, IOException failure) {
        if (pack.reportFailure(failure)) {
            directory.packListing = pack.missingListing();
        }
    }
}
