package io.balefs.vfs.meta;

import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.Dentry;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.FileRecord;
import io.balefs.index.ListingEntry;
import io.balefs.index.MetadataIndex;
import io.balefs.index.NestedPackRecord;
import io.balefs.pack.PackIndex;
import io.balefs.source.Globs;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.MayRestart;
import io.balefs.util.MemoryBudget;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Invalidations;
import io.balefs.vfs.meta.Node.Absent;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import io.balefs.vfs.packs.Presence;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * What is known about the source without asking it. This class turns cache ids and names into nodes, and records what
 * the source has said. It decides whether knowledge is <em>valid</em>, which means that no change is known to have
 * overtaken it. Whether valid knowledge is also recent enough to serve is a matter of TTLs, for
 * {@code FreshnessPolicy}.
 *
 * <p><b>Two layers.</b> The pack has a listing of each directory as the packer saw it. Over the pack lies the local
 * index, which has what this node has learned from the source: a {@link DirectoryRecord} for each directory, a
 * <em>dentry</em> (what a name led to) for each name that was asked about, and at most one complete <em>listing</em> of
 * each directory. {@link #known} answers from a valid dentry first, then from a trusted pack, and then from a valid
 * listing, which can say only that a name is missing. If none of them answers, the source must be asked.
 *
 * <p><b>Sequence numbers.</b> The index has one counter that only grows, also across restarts. A dentry and a listing
 * carry the counter's value from just <em>before</em> the source was asked, and a pack carries the value at which this
 * node took it into use. To invalidate knowledge, nothing is deleted. Instead, a new number is drawn and stored in the
 * directory's record, and everything with a smaller number is ignored. The record has four such numbers:
 *
 * <ul>
 *   <li>{@code changedSequence} is drawn when the directory is seen in another version, or this mount writes to it.
 *   <li>{@code invalidatedSequence} is drawn when a file is found edited in place, which its directory does not show.
 *   <li>{@code treeInvalidatedSequence} also counts for every directory below. A refresh draws it, and so do, at the
 *       root, a full change log, and at the top of a pack, a new pack and edits in several directories. It sets
 *       {@code invalidatedSequence} too.
 *   <li>{@code listingSequence} invalidates nothing: it is the number of the directory's newest complete listing.
 * </ul>
 *
 * <p><b>The invariant.</b> {@link Directory} derives three bounds from those numbers, each at least the one before:
 *
 * <pre>
 * treeValidFrom = the largest treeInvalidatedSequence of the directory and its ancestors
 * packValidFrom = max(treeValidFrom, invalidatedSequence)
 * validFrom     = max(packValidFrom, changedSequence)
 * </pre>
 *
 * A dentry is valid if its number is at least {@code validFrom}. A listing must also reach the index's
 * {@code listingsValidFrom}, which rises when a failed database loses its listings. The pack is trusted if its number
 * is at least {@code packValidFrom} and it lists the very version that the directory was last seen in. That comparison
 * takes the place of {@code changedSequence}, because a directory is usually first seen after the pack came into use.
 * (A standalone pack is trusted for every directory that it lists.) The directory's own attributes count as checked
 * only if its {@code checkedSequence}, the counter's value before its last check, is at least {@code treeValidFrom}.
 *
 * <p><b>Races.</b> Suppose that a question goes to the source, a change is then recorded, and only then does the old
 * answer arrive. The answer's number was read before the question, and the change drew a larger number afterwards. So
 * the answer is below {@code validFrom} from the moment it is stored, and no later lookup believes it, whichever thread
 * stores first. At worst it replaces a newer dentry, which costs one more question. A directory's own attributes are
 * ordered by time instead: an answer is dropped if a check that began later is recorded.
 *
 * <p><b>Locking.</b> Readers take no lock unless {@link DirectoryTable} has to load a directory: records are immutable,
 * and are replaced through a volatile field. A directory's monitor orders the changes to its record and its dentries,
 * and is taken only in this class and in {@code Directory}. Reading the pack can wait for the source, so it is done
 * before the monitor is taken.
 */
public final class MetadataCache {
    private final MetadataIndex index;
    private final PackGenerations packs;
    private final ChangeLog changes;
    private final DirectoryTable directories;
    private final Invalidations invalidations;
    private final LongAdder directoriesSeen = new LongAdder();

    private MetadataCache(
            MetadataIndex index,
            PackGenerations packs,
            ChangeLog changes,
            DirectoryTable directories,
            Invalidations invalidations) {
        this.index = index;
        this.packs = packs;
        this.changes = changes;
        this.directories = directories;
        this.invalidations = invalidations;
    }

    /** Reads the root's record from the index, or writes a first one. This asks neither the source nor the pack. */
    public static MetadataCache open(
            MetadataIndex index,
            PackGenerations packs,
            ChangeLog changes,
            CacheKey sourceKey,
            Globs liveGlobs,
            Invalidations invalidations,
            MemoryBudget.Share memory)
            throws IOException {
        index.moveEditsTo(changes);
        DirectoryRecord root = index.directory(CacheIds.ROOT);
        if (root == null) {
            root = DirectoryRecord.first(CacheIds.NONE, Name.EMPTY, Attributes.NONE, false, index.nextSequence());
            index.put(CacheIds.ROOT, root);
        }
        DirectoryTable directories = new DirectoryTable(index, packs, changes, sourceKey, liveGlobs, root, memory);
        return new MetadataCache(index, packs, changes, directories, invalidations);
    }

    public Directory root() {
        return directories.root();
    }

    /** The node with this id. Throws ESTALE if there is none. */
    @MayRestart
    public Node node(long cacheId) throws IOException {
        Node node = CacheIds.isPackId(cacheId) ? findFile(cacheId) : findInIndex(cacheId);
        if (node == null) {
            invalidations.dropAttributes(cacheId); // makes the kernel ask again, and then look the name up anew
            throw new ErrnoException(Errno.ESTALE);
        }
        return node;
    }

    /** The directory with this id. Throws ESTALE if the id is unknown, and ENOTDIR if it is a file's. */
    @MayRestart
    public Directory directory(long cacheId) throws IOException {
        if (node(cacheId) instanceof Directory directory) {
            return directory;
        }
        throw new ErrnoException(Errno.ENOTDIR);
    }

    public @Nullable Directory findDirectory(long cacheId) throws IOException {
        return directories.find(cacheId);
    }

    /** The id does not tell a file from a directory, so the places are tried from the cheapest on. */
    private @Nullable Node findInIndex(long cacheId) throws IOException {
        Node node = directories.findRecent(cacheId);
        node = node != null ? node : findFile(cacheId);
        return node != null ? node : directories.find(cacheId);
    }

    private @Nullable FileNode findFile(long cacheId) throws IOException {
        if (!CacheIds.isPackId(cacheId)) {
            FileRecord file = index.file(cacheId);
            return file == null ? null : FileNode.of(file);
        }
        MountedPack pack = packs.packOf(cacheId);
        if (pack == null) {
            return null;
        }
        PackIndex.Found found = pack.entry(cacheId);
        return found == null ? null : FileNode.of(pack, found);
    }

    /** Whether an earlier version of a file was found edited in place. */
    public boolean wasEdited(long cacheId) throws IOException {
        FileRecord file = CacheIds.isPackId(cacheId) ? null : index.file(cacheId);
        return file != null && FileNode.of(file).wasEdited();
    }

    /** Whether a pack is believed about a directory's entries, as the directory was last seen. */
    @MayRestart
    public boolean isAsPacked(Directory directory) {
        MountedPack pack = PackLayer.packFor(packs, directory);
        return pack != null && PackLayer.isTrusted(pack, directory);
    }

    /** What a name is believed to lead to, or null if only the source can say. */
    @MayRestart
    public @Nullable Node known(Directory directory, Name name) throws IOException {
        Dentry dentry = dentry(directory, name);
        if (dentry != null && dentry.isValid(directory.validFrom())) {
            return nodeOf(dentry);
        }
        MountedPack pack = PackLayer.packFor(packs, directory);
        if (pack != null && PackLayer.isTrusted(pack, directory)) {
            return isUnconfirmedMiss(dentry, directory)
                    ? null
                    : unlessOutdated(PackLayer.find(pack, directory, name), dentry);
        }
        // A newer listing removes the entries of this one, so a miss counts only if the listing is still current after
        // it.
        long listing = validListing(directory);
        boolean missing = listing != Directory.NO_LISTING
                && index.listings().find(directory.cacheId(), listing, name) == null
                && listing == validListing(directory);
        return missing ? Absent.ABSENT : null;
    }

    /** As {@link #known}, for an entry that has just been read from a trusted listing of the pack. */
    @MayRestart
    public @Nullable Node knownOverPack(Directory directory, MountedPack pack, PackIndex.Found found)
            throws IOException {
        Dentry dentry = dentry(directory, found.entry().name());
        if (dentry != null && dentry.isValid(directory.validFrom())) {
            return nodeOf(dentry);
        }
        return isUnconfirmedMiss(dentry, directory) ? null : unlessOutdated(FileNode.of(pack, found), dentry);
    }

    /** As {@link #known}, for a name that has just been read from a listing in the metadata index. */
    @MayRestart
    public @Nullable Node knownLocally(Directory directory, Name name) throws IOException {
        Dentry dentry = dentry(directory, name);
        return dentry != null && dentry.isValid(directory.validFrom()) ? nodeOf(dentry) : null;
    }

    /**
     * The pack's node, or null if an invalidated dentry shows a later version. A file can be edited after the packer
     * has read it, and be seen by this node before that pack is published.
     */
    private @Nullable Node unlessOutdated(@Nullable Node packed, @Nullable Dentry invalidated) throws IOException {
        FileRecord seen = invalidated == null || invalidated.directory() ? null : index.file(invalidated.id());
        boolean outdated = seen != null
                && packed instanceof FileNode file
                && !seen.attributes().sameVersion(file.attributes())
                && seen.attributes().ctime() >= file.attributes().ctime();
        return outdated ? null : packed;
    }

    /**
     * Whether the source has called a name missing although its directory has not changed since the name was there. A
     * failing server can say so for a while, so neither that miss nor the pack's entry is believed.
     */
    private static boolean isUnconfirmedMiss(@Nullable Dentry dentry, Directory directory) {
        return dentry != null && dentry.isUnconfirmedMiss(directory.validFrom());
    }

    /** The directory that a name last led to, however long ago. */
    @MayRestart
    public @Nullable Directory lastKnownDirectory(Directory directory, Name name) throws IOException {
        Dentry dentry = dentry(directory, name);
        return dentry != null && dentry.directory() && nodeOf(dentry) instanceof Directory child ? child : null;
    }

    /** The attributes of the file that a name last led to, in the index or in the pack, however long ago. */
    @MayRestart
    public @Nullable Attributes lastKnownFile(Directory directory, Name name) throws IOException {
        Dentry dentry = dentry(directory, name);
        MountedPack pack = PackLayer.packFor(packs, directory);
        Node node = dentry != null && !CacheIds.isPackId(dentry.id())
                ? nodeOf(dentry)
                : pack == null ? null : PackLayer.find(pack, directory, name);
        return node instanceof FileNode file ? file.attributes() : null;
    }

    /** Whether the directory's newest local listing, however old it is, shows a name as a regular file. */
    public boolean wasListedAsRegular(Directory directory, Name name) throws IOException {
        long listing = directory.record().listingSequence();
        ListingEntry listed =
                listing == Directory.NO_LISTING ? null : index.listings().find(directory.cacheId(), listing, name);
        return listed != null && listed.type() == Attributes.REGULAR;
    }

    /**
     * The sequence number of the directory's local listing if that is valid; otherwise {@link Directory#NO_LISTING}.
     */
    public long validListing(Directory directory) throws IOException {
        long listing = directory.record().listingSequence();
        return listing >= Math.max(directory.validFrom(), index.listingsValidFrom()) ? listing : Directory.NO_LISTING;
    }

    /** Whether a directory has a name, going by a trusted pack or a valid listing. */
    @MayRestart
    public Presence presenceInListing(Directory directory, Name name) throws IOException {
        MountedPack pack = PackLayer.packFor(packs, directory);
        if (pack != null && PackLayer.isTrusted(pack, directory)) {
            return PackLayer.presence(pack, directory, name);
        }
        long listing = validListing(directory);
        if (listing == Directory.NO_LISTING) {
            return Presence.UNKNOWN;
        }
        boolean listed = index.listings().find(directory.cacheId(), listing, name) != null;
        return listed ? Presence.PRESENT : listing == validListing(directory) ? Presence.ABSENT : Presence.UNKNOWN;
    }

    /** The highest directory that shares this directory's pack: that of a nested pack, or else the root. */
    public Directory topOfPack(Directory directory) {
        Directory top = PackLayer.topOfNestedPack(packs, directory);
        return top == null ? root() : top;
    }

    /** The directories in memory that have a nested pack in use, with the highest first. */
    public List<Directory> directoriesWithNestedPacks() {
        return directories.withNestedPacks();
    }

    /** Whether the source has been asked about this name before, by this node or by the packer. */
    @MayRestart
    public boolean hasHistory(Directory directory, Name name) throws IOException {
        MountedPack pack = PackLayer.packFor(packs, directory);
        return dentry(directory, name) != null || (pack != null && PackLayer.covers(pack, directory));
    }

    private @Nullable Dentry dentry(Directory directory, Name name) throws IOException {
        return directory.record().hasDentries() ? index.dentry(directory.cacheId(), name) : null;
    }

    private @Nullable Node nodeOf(Dentry dentry) throws IOException {
        if (dentry.directory()) {
            Directory directory = directories.find(dentry.id());
            return directory == null || directory.isRemoved() ? null : directory;
        }
        return dentry.isMiss() ? Absent.ABSENT : findFile(dentry.id());
    }

    /** Records the source's answer about a directory itself. */
    public void observe(Directory directory, StatResult seen) throws IOException {
        if (directory.checkedAtNanos() == Directory.NEVER) {
            directoriesSeen.increment();
        }
        directory.observe(seen, invalidations);
    }

    /** How many directories the source has been asked about. One that has left memory meanwhile counts again. */
    public long directoriesSeen() {
        return directoriesSeen.sum();
    }

    /**
     * Records the source's answer about a name, and returns what the name leads to.
     *
     * @param edited whether the answer shows that the file was changed in place
     */
    @MayRestart
    public Node record(Directory directory, Name name, StatResult seen, boolean edited) throws IOException {
        MountedPack pack = PackLayer.packFor(packs, directory);
        Node inPack = pack == null ? null : PackLayer.find(pack, directory, name);
        boolean packTrusted = pack != null && PackLayer.isTrusted(pack, directory);
        Node node;
        synchronized (directory) {
            Dentry before = dentry(directory, name);
            Node old = before == null || CacheIds.isPackId(before.id()) ? null : nodeOf(before);
            node = nodeFor(new Location(directory, name), seen, inPack, old, edited);
            if (old instanceof Directory replaced && !replaced.equals(node)) {
                replaced.markRemoved();
            }
            boolean unconfirmed = node == Absent.ABSENT
                    && ((packTrusted && inPack != Absent.ABSENT) || isKnownToExist(directory, name, before));
            Dentry dentry = unconfirmed
                    ? Dentry.unconfirmedMiss(directory.validFrom())
                    : new Dentry(seen.sequence(), node.cacheId(), node instanceof Directory);
            boolean saysNothingNew = before == null
                    ? (packTrusted && inPack != null && inPack.cacheId() == node.cacheId())
                            || (node == Absent.ABSENT && directory.isLive())
                    : before.id() == node.cacheId() && before.isValid(directory.validFrom());
            if (!saysNothingNew) {
                boolean isNew = old == null || old.cacheId() != node.cacheId();
                FileRecord newFile = isNew && node instanceof FileNode file ? file.localRecord() : null;
                directory.noteHasDentries();
                index.put(directory.cacheId(), name, before, dentry, newFile);
            }
        }
        if (node instanceof Directory child) {
            observe(child, seen);
        }
        return node;
    }

    /** The node for the source's answer. A version that is known already keeps its id, and so its cached data. */
    private Node nodeFor(Location location, StatResult seen, @Nullable Node inPack, @Nullable Node old, boolean edited)
            throws IOException {
        Attributes attributes = seen.attributes();
        if (attributes == null) {
            return Absent.ABSENT;
        }
        if (attributes.isDirectory()) {
            return old instanceof Directory same
                    ? same
                    : directories.create(location.directory(), location.name(), attributes, seen.settled());
        }
        if (inPack instanceof FileNode file && file.attributes().sameVersion(attributes)) {
            return file;
        }
        if (old instanceof FileNode file
                && file.isSettled()
                && file.attributes().sameVersion(attributes)) {
            return file;
        }
        return FileNode.of(new FileRecord(
                index.nextSequence(),
                location.directory().cacheId(),
                location.name(),
                attributes,
                seen.linkTarget(),
                seen.settled(),
                edited || (old instanceof FileNode file && file.wasEdited())));
    }

    private boolean isKnownToExist(Directory directory, Name name, @Nullable Dentry dentry) throws IOException {
        long listing = validListing(directory);
        return isUnconfirmedMiss(dentry, directory)
                || (dentry != null && !dentry.isMiss() && dentry.isValid(directory.validFrom()))
                || (listing != Directory.NO_LISTING
                        && index.listings().find(directory.cacheId(), listing, name) != null);
    }

    /**
     * Records a subdirectory as the trusted pack has it, without a check. Returns null if the pack has no such entry, or
     * if the source has given a later answer about the name.
     */
    @MayRestart
    public @Nullable Node recordPackedSubdirectory(Directory directory, Name name) throws IOException {
        long sequence = index.currentSequence();
        Attributes packed = packedSubdirectory(directory, name);
        return packed == null
                ? null
                : record(directory, name, new StatResult(sequence, Directory.NEVER, packed, Name.EMPTY, true), false);
    }

    /** The attributes that {@link #recordPackedSubdirectory} would record, or null. */
    @MayRestart
    public @Nullable Attributes packedSubdirectory(Directory directory, Name name) throws IOException {
        MountedPack pack = PackLayer.packFor(packs, directory);
        Attributes packed = pack != null && PackLayer.isTrusted(pack, directory)
                ? PackLayer.subdirectory(pack, directory, name)
                : null;
        Dentry dentry = packed == null ? null : dentry(directory, name);
        return isUnconfirmedMiss(dentry, directory) || (dentry != null && dentry.isValid(directory.validFrom()))
                ? null
                : packed;
    }

    /** Removes the dentries that are older than a new listing and not in that listing, here and in the kernel. */
    public void removeUnlistedDentries(Directory directory, long listing) throws IOException {
        if (directory.record().hasDentries()) {
            index.forEachDentry(
                    directory.cacheId(), (name, dentry) -> removeIfUnlisted(directory, listing, name, dentry));
        }
    }

    private void removeIfUnlisted(Directory directory, long listing, Name name, Dentry dentry) throws IOException {
        if (dentry.sequence() >= listing || index.listings().find(directory.cacheId(), listing, name) != null) {
            return;
        }
        synchronized (directory) {
            // A newer listing removes the entries of this one, which would make every name look removed.
            if (listing < index.listingsValidFrom()
                    || listing != directory.record().listingSequence()
                    || !dentry.equals(index.dentry(directory.cacheId(), name))) {
                return;
            }
            Directory removed = dentry.directory() ? directories.find(dentry.id()) : null;
            if (removed != null) {
                removed.markRemoved();
            }
            index.remove(directory.cacheId(), name, dentry);
        }
        if (!dentry.isMiss()) {
            invalidations.dropName(directory.cacheId(), name, false);
        }
    }

    /**
     * Stops believing anything about a directory's tree, in this mount and, through the change log, in later mounts.
     */
    public void refresh(Directory directory) throws IOException {
        directories.refresh(directory);
    }

    /** Applies the change log's refreshes to the directories in memory. The others get theirs when they are loaded. */
    public void applyLoggedRefreshes() throws IOException {
        directories.applyLoggedRefreshes();
    }

    /** As {@link #applyLoggedRefreshes}, for the tree in which a nested pack is coming into use. */
    void applyLoggedRefreshesBelow(Directory top, NestedPackRecord pack) throws IOException {
        directories.applyLoggedRefreshesBelow(top, pack);
    }

    /** Makes room for one more record in the change log. A full log is emptied, which invalidates everything. */
    public void makeRoomInChangeLog() throws IOException {
        if (changes.isFull()) {
            root().invalidateTree();
            changes.startOver();
            root().invalidateTree(); // a nested pack may have come into use between the two calls
        }
    }
}
