package io.balefs.vfs.meta;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.chunk.CacheKey;
import io.balefs.index.ChangeLog;
import io.balefs.index.Dentry;
import io.balefs.index.DirectoryRecord;
import io.balefs.index.FileRecord;
import io.balefs.index.ListingEntry;
import io.balefs.index.MetadataIndex;
import io.balefs.pack.PackIndex;
import io.balefs.source.Globs;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.vfs.Invalidations;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.meta.Node.Absent;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackGenerations;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What is known about the source without asking it: the local index over the pack. It turns ids and names into nodes,
 * and records what the source has said. Whether that is still fresh is for others to judge.
 */
public final class MetadataCache {
    private static final int CACHED_DIRECTORIES = 50_000;

    private final MetadataIndex index;
    private final PackGenerations packs;
    private final ChangeLog changes;
    private final CacheKey sourceKey;
    private final Globs live;
    private final Invalidations invalidations;
    private final Directory root;

    /** When another directory was found in the root's place. No check from before then counts. */
    private volatile long rootReplacedAtNanos;
    /** Finds every directory that anything refers to, so that there are never two objects for one. */
    private final Cache<Long, Directory> reachable =
            Caffeine.newBuilder().weakValues().executor(Runnable::run).build();

    private final Cache<Long, Directory> recent = Caffeine.newBuilder()
            .maximumSize(CACHED_DIRECTORIES)
            .executor(Runnable::run)
            .build();

    /**
     * An answer from the source, with the stamp and time taken just before the question.
     *
     * @param attributes null if the name does not exist
     */
    public record StatResult(
            long sequence, long atNanos, @Nullable Attributes attributes, Name target, boolean settled) {}

    public MetadataCache(
            MetadataIndex index,
            PackGenerations packs,
            ChangeLog changes,
            CacheKey sourceKey,
            Globs live,
            Invalidations invalidations,
            DirectoryRecord root) {
        this.index = index;
        this.packs = packs;
        this.changes = changes;
        this.sourceKey = sourceKey;
        this.live = live;
        this.invalidations = invalidations;
        this.root = new Directory(Vfs.ROOT, null, root, sourceKey, live);
    }

    public Directory root() {
        return root;
    }

    public long rootReplacedAtNanos() {
        return rootReplacedAtNanos;
    }

    /** The node with this id; ESTALE if there is none. */
    public Node node(long id) throws IOException {
        Node node = MountedPack.isPackId(id) ? file(id) : inMemory(id);
        if (node == null && !MountedPack.isPackId(id)) {
            node = file(id);
            node = node != null ? node : findDirectory(id);
        }
        if (node == null) {
            invalidations.dropAttributes(id); // makes the kernel ask again, and then look the name up anew
            throw new ErrnoException(Errno.ESTALE);
        }
        return node;
    }

    public Directory directory(long id) throws IOException {
        if (node(id) instanceof Directory directory) {
            return directory;
        }
        throw new ErrnoException(Errno.ENOTDIR);
    }

    private @Nullable FileNode file(long id) throws IOException {
        if (MountedPack.isPackId(id)) {
            return packs.file(id);
        }
        FileRecord file = index.file(id);
        return file == null ? null : FileNode.of(file);
    }

    private @Nullable Directory inMemory(long id) {
        return id == Vfs.ROOT ? root : recent.getIfPresent(id);
    }

    public @Nullable Directory findDirectory(long id) throws IOException {
        Directory directory = inMemory(id);
        if (directory != null) {
            return directory;
        }
        Deque<Map.Entry<Long, DirectoryRecord>> missing = new ArrayDeque<>();
        synchronized (reachable) {
            for (long next = id; (directory = next == Vfs.ROOT ? root : reachable.getIfPresent(next)) == null; ) {
                DirectoryRecord record = index.directory(next);
                if (record == null) {
                    return null;
                }
                missing.push(Map.entry(next, record));
                next = record.parent();
            }
            for (Map.Entry<Long, DirectoryRecord> below : missing) {
                directory = load(below.getKey(), directory, below.getValue());
            }
            recent.put(id, directory);
            return directory;
        }
    }

    /** Makes the one object for a directory. No other thread can see the object before it has had its refresh. */
    private Directory load(long id, Directory parent, DirectoryRecord record) throws IOException {
        Directory directory = new Directory(id, parent, record, sourceKey, live);
        applyLoggedRefresh(directory);
        reachable.put(id, directory);
        recent.put(id, directory);
        return directory;
    }

    /** Stops believing anything about a directory's tree, in this mount and in later ones. */
    public void refresh(Directory directory) throws IOException {
        MountedPack pack = packs.current();
        ChangeLog.Refresh refresh =
                changes.putRefresh(directory.subject, pack == null ? ChangeLog.NO_PACK : pack.digest());
        invalidate(directory, true);
        index.putAppliedRefresh(directory.subject, refresh.epochMicros());
    }

    /** Call this method when a pack has been taken into use, which may be older than a refresh in the log. */
    public void applyLoggedRefreshes() throws IOException {
        applyLoggedRefresh(root);
        for (Directory directory : reachable.asMap().values()) {
            applyLoggedRefresh(directory);
        }
    }

    /** Repeats a refresh that this index has missed, or that the index had before it took the pack into use. */
    private void applyLoggedRefresh(Directory directory) throws IOException {
        ChangeLog.Refresh refresh = changes.refreshOf(directory.subject);
        MountedPack pack = packs.current();
        // Taking a pack into use makes all earlier knowledge lapse, so a later pack leaves nothing to do.
        if (refresh == null || (pack != null && !pack.mayBeOlderThan(refresh))) {
            return;
        }
        if (index.appliedRefresh(directory.subject) != refresh.epochMicros()
                || (pack != null && pack.isNewerThan(directory.record.treeInvalidatedSequence()))) {
            invalidate(directory, true);
            index.putAppliedRefresh(directory.subject, refresh.epochMicros());
        }
    }

    /** What a name is believed to lead to, or null if only the source can say. */
    public @Nullable Node known(Directory directory, Name name) throws IOException {
        Dentry dentry = row(directory, name);
        if (dentry != null && dentry.sequence() >= directory.validFrom()) {
            return nodeOf(dentry);
        }
        MountedPack pack = packs.current();
        if (pack != null && pack.isTrustedFor(directory)) {
            return isDoubted(directory, dentry) ? null : unlessOutdated(pack.node(directory, name), dentry);
        }
        long listing = currentListing(directory);
        boolean missing = listing != 0
                && index.listings().find(directory.id, listing, name) == null
                && listing == currentListing(directory);
        return missing ? Absent.ABSENT : null;
    }

    /** As {@link #known}, for an entry that has just been read from a pack listing that is trusted. */
    public @Nullable Node known(Directory directory, MountedPack pack, PackIndex.Found found) throws IOException {
        Dentry dentry = row(directory, found.entry().name());
        if (dentry != null && dentry.sequence() >= directory.validFrom()) {
            return nodeOf(dentry);
        }
        return isDoubted(directory, dentry) ? null : unlessOutdated(pack.file(found), dentry);
    }

    /**
     * Whether the source has called a name missing although its directory has not changed since the name was there. A
     * failing server can say so for a while. Such a row has the negated floor as its stamp, so it is never believed.
     */
    private static boolean isDoubted(Directory directory, @Nullable Dentry dentry) {
        return dentry != null && dentry.sequence() < 0 && dentry.sequence() == -directory.validFrom();
    }

    /** A file can be edited after the packer has read it, and be seen here before that pack is published. */
    private @Nullable Node unlessOutdated(@Nullable Node packed, @Nullable Dentry lapsed) throws IOException {
        FileRecord seen = lapsed == null || lapsed.directory() ? null : index.file(lapsed.id());
        return seen != null
                        && packed instanceof FileNode file
                        && !seen.attributes().sameVersion(file.attributes())
                        && seen.attributes().ctime() >= file.attributes().ctime()
                ? null
                : packed;
    }

    /** As {@link #known}, for a name that has just been read from a local listing. */
    public @Nullable Node knownLocally(Directory directory, Name name) throws IOException {
        Dentry dentry = row(directory, name);
        return dentry != null && dentry.sequence() >= directory.validFrom() ? nodeOf(dentry) : null;
    }

    /** The directory that a name last led to, however long ago. */
    public @Nullable Directory lastKnownDirectory(Directory directory, Name name) throws IOException {
        Dentry dentry = row(directory, name);
        return dentry != null && dentry.directory() && nodeOf(dentry) instanceof Directory child ? child : null;
    }

    /** The attributes of the file that a name last led to, here or in the pack, however long ago. */
    public @Nullable Attributes lastKnownFile(Directory directory, Name name) throws IOException {
        Dentry dentry = row(directory, name);
        MountedPack pack = packs.current();
        Node node = dentry != null && !MountedPack.isPackId(dentry.id())
                ? nodeOf(dentry)
                : pack == null ? null : pack.node(directory, name);
        return node instanceof FileNode file ? file.attributes() : null;
    }

    /** The type bits that the directory's latest local listing gives for a name, however old that is; otherwise 0. */
    public int listedType(Directory directory, Name name) throws IOException {
        long listing = directory.record.listingSequence();
        ListingEntry listed = listing == 0 ? null : index.listings().find(directory.id, listing, name);
        return listed == null ? 0 : listed.type();
    }

    /** The stamp of the directory's local listing, or 0 if it has none that can be believed. */
    public long currentListing(Directory directory) throws IOException {
        long listing = directory.record.listingSequence();
        return listing >= Math.max(directory.validFrom(), index.listingsValidFrom()) ? listing : 0;
    }

    /** Whether the source has been asked about this name before, by this node or by the packer. */
    public boolean hasHistory(Directory directory, Name name) throws IOException {
        MountedPack pack = packs.current();
        return row(directory, name) != null || (pack != null && pack.covers(directory));
    }

    private @Nullable Dentry row(Directory directory, Name name) throws IOException {
        return directory.record.hasDentries() ? index.dentry(directory.id, name) : null;
    }

    private @Nullable Node nodeOf(Dentry dentry) throws IOException {
        if (dentry.directory()) {
            Directory directory = findDirectory(dentry.id());
            return directory == null || directory.gone ? null : directory;
        }
        return dentry.id() == 0 ? Absent.ABSENT : file(dentry.id());
    }

    /** Records what the source said of a name. A version that is already known keeps its id, and so its cached data. */
    public Node record(Directory directory, Name name, StatResult seen, boolean edited) throws IOException {
        // Reading the pack can wait for the source, so it is done before taking the lock.
        MountedPack pack = packs.current();
        Node inPack = pack == null ? null : pack.node(directory, name);
        boolean packTrusted = pack != null && pack.isTrustedFor(directory);
        boolean packHasIt = packTrusted && inPack != Absent.ABSENT;
        Node node;
        synchronized (directory) {
            Dentry before = row(directory, name);
            Node old = before == null || MountedPack.isPackId(before.id()) ? null : nodeOf(before);
            Attributes attributes = seen.attributes;
            FileRecord created = null;
            if (attributes == null) {
                node = Absent.ABSENT;
            } else if (attributes.isDirectory()) {
                node = old instanceof Directory same ? same : create(directory, name, seen, attributes);
            } else if (inPack instanceof FileNode file && file.attributes().sameVersion(attributes)) {
                node = file;
            } else if (old instanceof FileNode file
                    && file.isSettled()
                    && file.attributes().sameVersion(attributes)) {
                node = file;
            } else {
                boolean volatileFile = edited || (old instanceof FileNode file && file.wasEdited());
                created = new FileRecord(
                        index.nextSequence(), directory.id, name, attributes, seen.target, seen.settled, volatileFile);
                node = FileNode.of(created);
            }
            if (old instanceof Directory replaced && !replaced.equals(node)) {
                replaced.gone = true;
            }
            boolean doubted = node == Absent.ABSENT && (packHasIt || isKnownToExist(directory, name, before));
            Dentry dentry =
                    new Dentry(doubted ? -directory.validFrom() : seen.sequence, idOf(node), node instanceof Directory);
            boolean saysNothingNew = before == null
                    ? (packTrusted && inPack != null && idOf(inPack) == dentry.id())
                            || (node == Absent.ABSENT && directory.live)
                    : before.id() == dentry.id() && before.sequence() >= directory.validFrom();
            if (!saysNothingNew) {
                if (!directory.record.hasDentries()) {
                    update(directory, directory.record.withDentries());
                }
                index.put(directory.id, name, before, dentry, created);
            }
        }
        if (node instanceof Directory child) {
            observe(child, seen);
        }
        return node;
    }

    private boolean isKnownToExist(Directory directory, Name name, @Nullable Dentry dentry) throws IOException {
        long listing = currentListing(directory);
        return isDoubted(directory, dentry)
                || (dentry != null && dentry.id() != 0 && dentry.sequence() >= directory.validFrom())
                || (listing != 0 && index.listings().find(directory.id, listing, name) != null);
    }

    private static long idOf(Node node) {
        return node instanceof Directory directory ? directory.id : node instanceof FileNode file ? file.id() : 0;
    }

    private Directory create(Directory parent, Name name, StatResult seen, Attributes attributes) throws IOException {
        long id = index.nextSequence();
        DirectoryRecord record = DirectoryRecord.first(parent.id, name, attributes, seen.settled, id);
        index.put(id, record);
        return load(id, parent, record);
    }

    /** Records what the source said of a directory. If it may have changed, what is known of its entries lapses. */
    public void observe(Directory directory, StatResult seen) throws IOException {
        Attributes attributes = seen.attributes;
        if (attributes == null || !attributes.isDirectory()) {
            directory.gone = true;
            return;
        }
        synchronized (directory) {
            if (seen.atNanos < directory.checkedAtNanos) {
                return;
            }
            DirectoryRecord record = directory.record;
            boolean changed = !record.settled() || !record.attributes().sameVersion(attributes);
            if (changed) {
                update(directory, record.withVersion(attributes, seen.settled, index.nextSequence()));
            }
            if (changed || directory.servedOutdatedListing) {
                directory.servedOutdatedListing = false;
                invalidations.dropListing(directory.id);
            }
            if (directory.parent == null
                    && directory.checkedAtNanos != Directory.NEVER
                    && record.attributes().inode() != attributes.inode()) {
                rootReplacedAtNanos = seen.atNanos;
            }
            directory.checkedSequence = seen.sequence;
            directory.checkedAtNanos = seen.atNanos;
        }
    }

    /** Stops believing anything about a directory's entries, or about its whole tree. */
    public void invalidate(Directory directory, boolean wholeTree) throws IOException {
        synchronized (directory) {
            update(directory, directory.record.withInvalidation(index.nextSequence(), wholeTree));
        }
    }

    /** Call it with the directory's lock held. */
    public void update(Directory directory, DirectoryRecord record) throws IOException {
        index.put(directory.id, record);
        directory.record = record;
    }
}
