package io.balefs.vfs.packs;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.pack.PackNames;
import io.balefs.pack.StoreLinks;
import io.balefs.source.SourcePath;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.Name;
import io.balefs.util.Clock;
import io.balefs.util.SingleFlight;
import io.balefs.util.Tuning;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Says which of a source's directories have a pack in the store. The store repeats only the paths that lead to packs, so
 * its directories are few and small. They are listed from the top down and the listings are kept for a while, so the
 * store is asked nothing about a tree that has no pack in it, however large the tree. Any thread may call.
 */
public final class StoreListings {
    /** Names beyond this many in one directory of the store are not seen. */
    private static final int MAX_NAMES = 100_000;

    private static final int BYTES_PER_LISTING = 256;
    private static final long[] NO_NAMES = {};

    private final NestedPlaces places;
    private final SingleFlight<String, long[]> fetches = new SingleFlight<>();

    /** The sorted hashes of the names in a directory of the store, by that directory's path. */
    private final Cache<String, long[]> listings;

    /** Gives the hashes of the names in a directory of the store, or null if they are not at hand. */
    private interface Lister {
        long @Nullable [] namesIn(String directory) throws IOException;
    }

    public StoreListings(NestedPlaces places, long keepNanos, Clock clock) {
        this.places = places;
        listings = Caffeine.newBuilder()
                .maximumWeight(Tuning.CURRENT.storeListingBytes())
                .<String, long[]>weigher((path, names) -> BYTES_PER_LISTING + names.length * Long.BYTES)
                .expireAfterWrite(Duration.ofNanos(keepNanos))
                .ticker(clock::nanos)
                .executor(Runnable::run)
                .build();
    }

    /** Whether the store has a pack or a link for a directory below the source's root, going by the kept listings. */
    public Presence peek(SourcePath directory, long inode) throws IOException {
        if (places.store().isEmpty()) {
            return Presence.ABSENT;
        }
        Presence byPath = presence(placeOf(directory), listings::getIfPresent);
        return byPath != Presence.ABSENT ? byPath : presence(linkOf(inode), listings::getIfPresent);
    }

    /** The paths in the store that may hold the pack of a directory below the source's root. */
    public List<String> find(SourcePath directory, long inode) throws IOException {
        List<String> paths = new ArrayList<>();
        if (places.store().isEmpty()) {
            return paths;
        }
        if (presence(placeOf(directory), this::namesIn) == Presence.PRESENT) {
            paths.add(placeOf(directory));
        }
        String link = linkOf(inode);
        String linked = presence(link, this::namesIn) == Presence.PRESENT ? follow(link) : null;
        if (linked != null && !paths.contains(linked)) {
            paths.add(linked);
        }
        return paths;
    }

    private @Nullable String follow(String link) throws IOException {
        try {
            NestedPlaces.Reached reached = places.reach(link);
            return StoreLinks.resolve(link, ByteStrings.decode(reached.base().readlink(reached.path())));
        } catch (ErrnoException e) {
            return null; // the link has gone since the listing, or is not a symlink
        }
    }

    private String placeOf(SourcePath directory) {
        return inStore(PackNames.defaultPath(places.pathOf(directory)).substring(1));
    }

    private String linkOf(long inode) {
        return StoreLinks.pathFor(places.store().orElseThrow(), inode);
    }

    private String inStore(String relative) {
        return LocalPaths.join(places.store().orElseThrow(), relative);
    }

    /** Follows a path down the store's listings. Those above the source's own place are not needed. */
    private Presence presence(String path, Lister lister) throws IOException {
        String own = inStore(places.pathOf(SourcePath.ROOT).substring(1));
        String directory = LocalPaths.isWithin(path, own) ? own : LocalPaths.parent(path);
        for (String name : ByteStrings.split(LocalPaths.relative(path, directory), '/')) {
            long[] names = lister.namesIn(directory);
            if (names == null) {
                return Presence.UNKNOWN;
            }
            if (Arrays.binarySearch(names, Name.of(name).hash()) < 0) {
                return Presence.ABSENT;
            }
            directory = LocalPaths.join(directory, name);
        }
        return Presence.PRESENT;
    }

    private long[] namesIn(String directory) throws IOException {
        long[] names = listings.getIfPresent(directory);
        return names != null
                ? names
                : fetches.share(directory, () -> {
                    long[] fetched = fetch(directory);
                    listings.put(directory, fetched);
                    return fetched;
                });
    }

    private long[] fetch(String directory) throws IOException {
        try {
            NestedPlaces.Reached reached = places.reach(directory);
            if (LocalPaths.name(directory).equals(StoreLinks.DIRECTORY)) {
                reached.base().followPath(); // once for each round of listings, in case the store has been made anew
            }
            Set<Long> hashes = new HashSet<>();
            reached.base().list(reached.path(), (name, type, inode) -> {
                if (hashes.size() < MAX_NAMES) {
                    hashes.add(name.hash());
                }
            });
            return hashes.stream().mapToLong(Long::longValue).sorted().toArray();
        } catch (ErrnoException e) {
            return NO_NAMES; // a fault has been logged where it happened, and the next listing tries again
        }
    }

    public void forget() {
        listings.invalidateAll();
    }
}
