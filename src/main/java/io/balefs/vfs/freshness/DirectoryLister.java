package io.balefs.vfs.freshness;

import io.balefs.index.ListingEntry;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackIndex;
import io.balefs.source.Source;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.NeverRestarts;
import io.balefs.util.SingleFlight;
import io.balefs.util.UserError;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.meta.PackLayer;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Reads directories: from the pack where that is trusted, and otherwise from a listing that is fetched from the source
 * once and kept in the metadata index. Both are in the order of the names' hashes, and an entry's cookie is its hash. So a
 * reader carries on correctly even if the listing is replaced between two of its requests. Any thread may call.
 */
public final class DirectoryLister {
    /** The cookie that starts a listing. */
    public static final long START_COOKIE = 0;

    private static final Name DOT = Name.of(".");
    private static final Name DOT_DOT = Name.of("..");
    private static final long DOT_COOKIE = 1;
    private static final long DOT_DOT_COOKIE = 2;
    private static final int ITEMS_PER_BATCH = 64;
    private static final int LOOKUPS_BEFORE_LISTING = 32;

    /** A listing that the index loses this often while it is being read does not fit in the index. */
    private static final int MAX_LOST_LISTINGS = 3;

    /** For how long a reader that is part-way through an invalidated listing may go on with it. */
    private static final long CONTINUATION_NANOS = TimeUnit.SECONDS.toNanos(60);

    private final Source source;
    private final PackGenerations packs;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final NestedPackFinder nestedPacks;
    private final Clock clock;
    private final SingleFlight<ListingKey, Long> fetches = new SingleFlight<>();

    /** A fetch that began before the directory's {@code validFrom} rose is not shared with those who ask afterwards. */
    private record ListingKey(long directoryId, long validFrom) {}

    /**
     * An entry of a listing.
     *
     * @param type the type bits of a mode, or 0 if the source's listing did not give them
     * @param node null if only the source can say what the name leads to
     */
    public record Item(
            Name name, int type, long inode, @Nullable Node node) {}

    public DirectoryLister(
            Source source,
            PackGenerations packs,
            MetadataIndex index,
            MetadataCache metadata,
            FreshnessPolicy freshnessPolicy,
            NestedPackFinder nestedPacks,
            Clock clock) {
        this.nestedPacks = nestedPacks;
        this.source = source;
        this.packs = packs;
        this.index = index;
        this.metadata = metadata;
        this.freshnessPolicy = freshnessPolicy;
        this.clock = clock;
    }

    /** Answers one readdir request: adds the entries after a cookie until the sink is full. */
    @MayRestart
    public void read(Directory directory, long cookie, DirectorySink sink) throws IOException {
        // A directory that is never fresh is checked when a reader starts, and not again for each of its requests.
        boolean continuing = cookie > DOT_DOT_COOKIE;
        long freshNanos = continuing && (directory.hasLiveListing() || freshnessPolicy.isChanging(directory))
                ? 0
                : freshnessPolicy.ensureFresh(directory);
        if (cookie < 0 || cookie == Long.MAX_VALUE) {
            return;
        }
        List<Item> items = itemsAfter(directory, cookie);
        if (!addDots(directory, cookie, sink)) {
            return;
        }
        while (!items.isEmpty()) {
            for (Item item : items) {
                if (!sink.fits(item.name)) {
                    return;
                }
                Entry entry = freshnessPolicy.entryForListing(directory, item.name, item.node, freshNanos);
                if (entry == null) {
                    sink.add(item.name, item.name.hash(), item.type, item.inode, null);
                } else {
                    sink.add(item.name, item.name.hash(), entry.attributes().type(), entry.inode(), entry);
                }
            }
            items = items.size() < ITEMS_PER_BATCH
                    ? List.of()
                    : itemsAfter(directory, items.get(ITEMS_PER_BATCH - 1).name.hash());
        }
    }

    /** Adds "." and ".." if they come after the cookie. Returns false if the sink is full. */
    private static boolean addDots(Directory directory, long cookie, DirectorySink sink) throws IOException {
        Directory parent = directory.parent();
        for (long next = cookie + 1; next <= DOT_DOT_COOKIE; next++) {
            Name name = next == DOT_COOKIE ? DOT : DOT_DOT;
            Directory named = next == DOT_COOKIE || parent == null ? directory : parent;
            if (!sink.fits(name)) {
                return false;
            }
            sink.add(name, next, Attributes.DIRECTORY, named.attributes().visibleInode(), null);
        }
        return true;
    }

    /**
     * The next few entries after a cookie, or none at the end. The caller has made sure that the directory is fresh.
     */
    @MayRestart
    public List<Item> itemsAfter(Directory directory, long cookie) throws IOException {
        List<Item> items = new ArrayList<>();
        nestedPacks.beforeServing(directory);
        MountedPack pack = PackLayer.packFor(packs, directory);
        List<PackIndex.Found> packed = pack != null && !directory.isLive() && PackLayer.isTrusted(pack, directory)
                ? PackLayer.entriesAfter(pack, directory, cookie, ITEMS_PER_BATCH)
                : null;
        if (pack != null && packed != null) {
            for (PackIndex.Found found : packed) {
                Attributes attributes = found.entry().attributes();
                items.add(new Item(
                        found.entry().name(),
                        attributes.type(),
                        attributes.visibleInode(),
                        metadata.knownOverPack(directory, pack, found)));
            }
            return items;
        }
        if (cookie == START_COOKIE
                && metadata.validListing(directory) == Directory.NO_LISTING
                && nestedPacks.beforeAskingSource(directory)) {
            return itemsAfter(directory, cookie);
        }
        int device = directory.attributes().device();
        for (ListingEntry listed : localEntriesAfter(directory, cookie)) {
            items.add(new Item(
                    listed.name(),
                    listed.type(),
                    Attributes.visibleInode(device, listed.inode()),
                    metadata.knownLocally(directory, listed.name())));
        }
        return items;
    }

    /** Reads from the local listing, which is named by its sequence number, and fetches one first if necessary. */
    private List<ListingEntry> localEntriesAfter(Directory directory, long cookie) throws IOException {
        long listing = metadata.validListing(directory);
        // A directory that keeps changing is listed once for each reader, not once for each of the reader's requests.
        if (listing == Directory.NO_LISTING && cookie > DOT_DOT_COOKIE && wasListedLately(directory)) {
            listing = directory.record().listingSequence();
        }
        for (int lost = 0; lost < MAX_LOST_LISTINGS; ) {
            if (listing == Directory.NO_LISTING || listing < index.listingsValidFrom()) {
                listing = fetchListing(directory);
                // If a change has overtaken the fetch, the kernel would keep this reply as the new version's listing.
                if (listing < directory.validFrom() && !freshnessPolicy.isChanging(directory)) {
                    listing = fetchListing(directory);
                }
            }
            List<ListingEntry> entries = index.listings().after(directory.cacheId(), listing, cookie, ITEMS_PER_BATCH);
            if (listing < index.listingsValidFrom()) {
                lost++;
            } else if (listing == directory.record().listingSequence()) {
                if (listing < directory.validFrom()) {
                    directory.noteOutdatedListingServed();
                }
                return entries;
            }
            listing = directory.record().listingSequence(); // a newer listing may have removed the one that was read
        }
        throw new UserError(
                "directory " + directory.path() + " is too large to list without a working cache directory");
    }

    private boolean wasListedLately(Directory directory) {
        long listedAtNanos = directory.listedAtNanos();
        return listedAtNanos != Directory.NEVER && clock.nanos() - listedAtNanos < CONTINUATION_NANOS;
    }

    /**
     * Lists a directory about which the source keeps being asked. A complete listing answers all further misses, and
     * says which names are regular files that a lookup may open.
     */
    @NeverRestarts("it lists only on a thread that may wait without limit")
    public void listAfterManyLookups(Directory directory) throws IOException {
        // The size of a directory grows with its entries, and so does the cost of listing it.
        long enough = LOOKUPS_BEFORE_LISTING + directory.attributes().size() / NativeBuffer.PAGE_BYTES;
        if (directory.lookupsWithoutListing().get() >= enough && BlockingPolicy.UNBOUNDED.isAllowed()) {
            directory.lookupsWithoutListing().set(0);
            try {
                if (freshnessPolicy.freshNanos(directory) > 0
                        && metadata.validListing(directory) == Directory.NO_LISTING) {
                    fetchListing(directory);
                }
            } catch (ErrnoException e) {
                // A directory can be searchable without being readable. The lookups themselves were answered.
            }
        }
    }

    /** Copies the source's listing to the index, and returns the sequence number of the newest listing there. */
    private long fetchListing(Directory directory) throws IOException {
        return fetches.share(new ListingKey(directory.cacheId(), directory.validFrom()), () -> {
            long listing = index.nextSequence();
            index.listings().write(directory.cacheId(), listing, visitor -> source.list(directory.path(), visitor));
            long newest = directory.recordListing(listing, clock);
            index.listings().removeBefore(directory.cacheId(), newest);
            // The two differ if a listing that began later has ended sooner.
            if (newest == listing) {
                metadata.removeUnlistedDentries(directory, listing);
            }
            return newest;
        });
    }
}
