package io.balefs.vfs.packs;

import io.balefs.pack.PackNames;
import io.balefs.pack.PackPlaces;
import io.balefs.pack.PackSearch;
import io.balefs.source.PosixSource;
import io.balefs.util.MayRestart;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Where the pack that covers a mount's root is at present: where the user has said, or else at the best of its
 * {@link PackPlaces}. A mount looks again twice in each TTL. Most of those looks leave out the places of ancestors' packs
 * that are not in use, because every node of a cluster makes them.
 *
 * <p>One thread at a time may call {@link #choose} and {@link #sourceOwner}, and any thread the other methods.
 */
public final class RootPackPlace {
    private static final int LOOKS_PER_FULL_LOOK = 8;

    /** Null if the user has named the pack. */
    private final @Nullable PackPlaces places;

    private final PackSearch search;
    private final AtomicInteger looksUntilFullLook = new AtomicInteger();
    private volatile PackSearch.Place chosen;

    private RootPackPlace(@Nullable PackPlaces places, String firstPath, PosixSource source) {
        this.places = places;
        search = new PackSearch(source);
        chosen = new PackSearch.Place(firstPath, source.location(), false);
    }

    /** The user chose the path, and so trusts whoever owns the pack. */
    public static RootPackPlace named(String path, PosixSource source) {
        return new RootPackPlace(null, path, source);
    }

    public static RootPackPlace among(PackPlaces places, PosixSource source) {
        return new RootPackPlace(places, PackNames.defaultPath(source.location()), source);
    }

    boolean isNamed() {
        return places == null;
    }

    /** The path that was chosen last. */
    String path() {
        return chosen.path();
    }

    void lookEverywhereNext() {
        looksUntilFullLook.set(0);
    }

    /** Looks at the places, and returns the path to open. If no place has a pack, that is the path from before. */
    @MayRestart
    String choose() throws IOException {
        if (places != null) {
            int looksLeft = looksUntilFullLook.get();
            List<PackSearch.Place> candidates = looksLeft == 0 ? places.withAncestors(search) : places.own(search);
            if (!candidates.contains(chosen)) {
                candidates.add(chosen);
            }
            PackSearch.Place best = candidates.size() == 1 ? chosen : search.choose(candidates);
            chosen = best != null ? best : chosen;
            looksUntilFullLook.compareAndSet(looksLeft, (looksLeft == 0 ? LOOKS_PER_FULL_LOOK : looksLeft) - 1);
        }
        return chosen.path();
    }

    /** The owner of the directory that the chosen pack should have been made from. */
    @MayRestart
    int sourceOwner() throws IOException {
        return search.ownerOf(chosen);
    }
}
