package io.balefs.vfs.freshness;

import io.balefs.index.Dentry;
import io.balefs.index.ListingEntry;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackIndex;
import io.balefs.source.PosixSource;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.SingleFlight;
import io.balefs.util.UserError;
import io.balefs.vfs.DirectorySink;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.Layers;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Reads directories, from the pack where it is trusted and otherwise from a local listing made once. Both are in hash
 * order and an entry's cookie is its hash, so a reader carries on correctly even if the listing is replaced under it.
 */
public final class DirectoryLister {
    private static final Name DOT = Name.of(".");
    private static final Name DOT_DOT = Name.of("..");
    private static final int BATCH = 64;
    private static final long LAST_DOT_COOKIE = 2;
    private static final int QUESTIONS_BEFORE_LISTING = 32;
    private static final long CONTINUATION_NANOS = TimeUnit.SECONDS.toNanos(60);

    private final PosixSource source;
    private final PackGenerations packs;
    private final MetadataIndex index;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final Invalidations invalidations;
    private final Clock clock;
    private final SingleFlight<Wanted, Long> listing = new SingleFlight<>();

    /** A listing that began before the directory's floor was raised is not shared with those who ask afterwards. */
    private record Wanted(long directory, long floor) {}

    /** An entry of a listing, with its node if that is known. */
    public record Item(
            Name name, int type, long inode, @Nullable Node node) {}

    public DirectoryLister(Layers layers, FreshnessPolicy freshnessPolicy, Invalidations invalidations, Clock clock) {
        this.source = layers.source();
        this.packs = layers.packs();
        this.index = layers.index();
        this.metadata = layers.metadata();
        this.freshnessPolicy = freshnessPolicy;
        this.invalidations = invalidations;
        this.clock = clock;
    }

    public void read(Directory directory, long cookie, DirectorySink sink) throws IOException {
        boolean continuing = cookie > LAST_DOT_COOKIE;
        long left = continuing && (directory.liveListing || freshnessPolicy.isChanging(directory))
                ? 0
                : freshnessPolicy.ensureFresh(directory);
        if (cookie < 0 || cookie == Long.MAX_VALUE) {
            return;
        }
        List<Item> items = after(directory, cookie);
        if (!addDots(directory, cookie, sink)) {
            return;
        }
        while (!items.isEmpty()) {
            for (Item item : items) {
                if (!sink.fits(item.name)) {
                    return;
                }
                Entry entry = freshnessPolicy.listed(directory, item.name, item.node, left);
                if (entry == null) {
                    sink.add(item.name, item.name.hash(), item.type, item.inode, null);
                } else {
                    sink.add(item.name, item.name.hash(), entry.attributes().type(), entry.inode(), entry);
                }
            }
            items = items.size() < BATCH
                    ? List.of()
                    : after(directory, items.get(BATCH - 1).name.hash());
        }
    }

    private static boolean addDots(Directory directory, long cookie, DirectorySink sink) throws IOException {
        for (long next = cookie + 1; next <= LAST_DOT_COOKIE; next++) {
            Name name = next == 1 ? DOT : DOT_DOT;
            Directory named = next == 1 || directory.parent == null ? directory : directory.parent;
            if (!sink.fits(name)) {
                return false;
            }
            sink.add(
                    name,
                    next,
                    Attributes.DIRECTORY,
                    FreshnessPolicy.entryOf(named, 0).inode(),
                    null);
        }
        return true;
    }

    /** The next few entries after a cookie; none at the end. The directory should be fresh. */
    public List<Item> after(Directory directory, long cookie) throws IOException {
        List<Item> items = new ArrayList<>();
        MountedPack pack = packs.current();
        List<PackIndex.Found> packed = pack != null && !directory.live && pack.isTrustedFor(directory)
                ? pack.after(directory, cookie, BATCH)
                : null;
        if (pack != null && packed != null) {
            for (PackIndex.Found found : packed) {
                Attributes attributes = found.entry().attributes();
                items.add(new Item(
                        found.entry().name(),
                        attributes.type(),
                        attributes.visibleInode(),
                        metadata.known(directory, pack, found)));
            }
            return items;
        }
        int device = directory.record.attributes().device();
        for (ListingEntry listed : localAfter(directory, cookie)) {
            items.add(new Item(
                    listed.name(),
                    listed.type(),
                    Attributes.visibleInode(device, listed.inode()),
                    metadata.knownLocally(directory, listed.name())));
        }
        return items;
    }

    private List<ListingEntry> localAfter(Directory directory, long cookie) throws IOException {
        long stamp = metadata.currentListing(directory);
        // A directory that keeps changing is listed once for each reader, not once for each of its requests.
        long age = clock.nanos() - directory.listedAtNanos;
        if (stamp == 0
                && cookie > LAST_DOT_COOKIE
                && directory.listedAtNanos != Directory.NEVER
                && age < CONTINUATION_NANOS) {
            stamp = directory.record.listingSequence();
        }
        for (int lost = 0; lost < 3; ) {
            if (stamp < Math.max(1, index.listingsValidFrom())) {
                stamp = list(directory);
                // The kernel would keep this reply as the listing of the version that it has heard of meanwhile.
                stamp = stamp < directory.validFrom() && !freshnessPolicy.isChanging(directory)
                        ? list(directory)
                        : stamp;
            }
            List<ListingEntry> entries = index.listings().after(directory.id, stamp, cookie, BATCH);
            if (stamp < index.listingsValidFrom()) {
                lost++;
            } else if (stamp == directory.record.listingSequence()) {
                if (stamp < directory.validFrom()) {
                    directory.servedOutdatedListing = true;
                }
                return entries;
            }
            stamp = directory.record.listingSequence(); // the one that was read may have been removed meanwhile
        }
        throw new UserError("directory " + directory.path + " is too large to list without a working cache directory");
    }

    /**
     * Lists a directory about which the source keeps being asked. A complete listing answers all further misses, and says
     * which names are regular files that a lookup may open.
     */
    public void listAfterManyQuestions(Directory directory) throws IOException {
        // The size of a directory grows with its entries, and so does the cost of listing it.
        long enough = QUESTIONS_BEFORE_LISTING + directory.record.attributes().size() / NativeBuffer.PAGE_BYTES;
        if (directory.questionsAListingAnswers.get() >= enough && BlockingPolicy.UNBOUNDED.isAllowed()) {
            directory.questionsAListingAnswers.set(0);
            try {
                if (freshnessPolicy.remaining(directory) > 0 && metadata.currentListing(directory) == 0) {
                    list(directory);
                }
            } catch (ErrnoException e) {
                // A directory can be searchable without being readable. The questions themselves were answered.
            }
        }
    }

    private long list(Directory directory) throws IOException {
        return listing.share(new Wanted(directory.id, directory.validFrom()), () -> {
            long stamp = index.nextSequence();
            index.listings().write(directory.id, stamp, visitor -> source.list(directory.path, visitor));
            long newest;
            synchronized (directory) {
                newest = Math.max(stamp, directory.record.listingSequence());
                metadata.update(directory, directory.record.withListing(newest));
            }
            directory.listedAtNanos = clock.nanos();
            index.listings().removeBefore(directory.id, newest);
            if (newest != stamp) {
                return newest; // a listing that began later has ended sooner
            }
            if (directory.record.hasDentries()) {
                index.forEachDentry(directory.id, (name, dentry) -> forgetIfRemoved(directory, stamp, name, dentry));
            }
            return stamp;
        });
    }

    private void forgetIfRemoved(Directory directory, long stamp, Name name, Dentry dentry) throws IOException {
        if (dentry.sequence() >= stamp || index.listings().find(directory.id, stamp, name) != null) {
            return;
        }
        synchronized (directory) {
            // A newer listing removes the entries of this one, which would make every name look removed.
            if (stamp < index.listingsValidFrom()
                    || stamp != directory.record.listingSequence()
                    || !dentry.equals(index.dentry(directory.id, name))) {
                return;
            }
            Directory removed = dentry.directory() ? metadata.findDirectory(dentry.id()) : null;
            if (removed != null) {
                removed.gone = true;
            }
            index.remove(directory.id, name, dentry);
        }
        if (dentry.id() != 0) {
            invalidations.dropName(directory.id, name, false);
        }
    }
}
