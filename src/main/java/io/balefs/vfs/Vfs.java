package io.balefs.vfs;

import io.balefs.cache.chunk.Blob;
import io.balefs.pack.PackEntry;
import io.balefs.source.SourcePath;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.StatFs;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.Clock;
import io.balefs.util.MayRestart;
import io.balefs.util.Warnings;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Change;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.GroupView;
import io.balefs.vfs.api.KernelCache;
import io.balefs.vfs.api.VfsSettings;
import io.balefs.vfs.fill.FilledMount;
import io.balefs.vfs.fill.KernelFiller;
import io.balefs.vfs.freshness.NameLeases;
import io.balefs.vfs.freshness.Sweep;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.packs.PackLocator;
import io.balefs.vfs.packs.PackWatcher;
import io.balefs.vfs.packs.PacksUsed;
import java.io.IOException;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A read-only view of a source, by cache id. A cache id names a directory, or one version of any other file, so this
 * class keeps no state for open files; see {@link CacheIds}. Transports translate requests into these calls and decide
 * nothing.
 *
 * <p>Any thread may call. A thread whose blocking policy is less than {@link BlockingPolicy#UNBOUNDED} may get
 * {@link BlockingPolicy.WouldBlockException}, and should then hand the request on. Expected failures are
 * {@link ErrnoException}s.
 */
public final class Vfs implements AutoCloseable {
    public static final long ROOT = CacheIds.ROOT;

    /** The room that a buffer needs after the range to be read. */
    public static final int READ_SLACK_BYTES = Blob.SLACK_BYTES;

    /** In place of the id of the thread that made a request. The kernel sends it for a caller that it cannot name. */
    public static final int NO_CALLER = 0;

    /** No filesystem that balefs is used on has a lower limit for the length of a name. */
    private static final int NAME_BYTES_ALWAYS_ALLOWED = 143;

    private static final int X_OK = 1;
    private static final int W_OK = 2;
    private static final int R_OK = 4;

    private final VfsComponents components;
    private final DaemonUser daemonUser = new DaemonUser();
    private final FollowedLinks followedLinks;

    /**
     * What a mount has answered so far.
     *
     * @param packLookups the part of {@code cachedLookups} that found a file of the pack
     * @param firstReads reads from the start of a file, each of which stands for an open
     * @param filesServed the different files that were read or filled
     * @param directoriesSeen the directories that the source has been asked about
     * @param filesFilled files that were put into the kernel's cache before a reader asked for them
     * @param staleFiles checks that found a file changed or gone while the cache still believed in it
     */
    public record Stats(
            long cachedLookups,
            long packLookups,
            long sourceLookups,
            long firstReads,
            long filesServed,
            long directoriesSeen,
            long staleFiles,
            long filesFetchedAhead,
            long filesFilled,
            boolean sourceStalled,
            CheckStats checks) {}

    /**
     * The checks that the mount has chosen to make.
     *
     * @param awaited the optional checks that readers have waited for
     * @param mounts how many mounts on this node share the budget
     * @param sweep null if this mount's freshness has no sweep
     * @param watchedDirectories the directories that are checked in the background because of leases
     * @param forLeases how many such checks have been made
     * @param byGroup the checks of directories that the mount's group has answered
     */
    public record CheckStats(
            long awaited,
            long awaitedNanos,
            int mounts,
            Sweep.@Nullable Stats sweep,
            int watchedDirectories,
            long forLeases,
            long byGroup) {}

    private Vfs(VfsComponents components) {
        this.components = components;
        followedLinks = new FollowedLinks(components.source.location());
    }

    /** Opens the view and starts its threads. Unless the mount is resumed, this checks the source's root. */
    public static Vfs open(VfsDependencies dependencies, VfsSettings settings, Clock clock, Warnings warnings)
            throws IOException {
        return new Vfs(VfsComponents.open(dependencies, settings, clock, warnings));
    }

    /** Says whom to tell when something that the kernel may hold is no longer true. */
    public void attach(KernelCache kernel) {
        components.invalidations.attach(kernel);
        components.packSwitcher.repeatMissedInvalidation();
    }

    @MayRestart
    public Entry lookup(long parentCacheId, Name name) throws IOException {
        if (!name.isValid()) {
            throw new ErrnoException(name.bytes().length > Name.MAX_BYTES ? Errno.ENAMETOOLONG : Errno.EINVAL);
        }
        components.packSwitcher.findRequiredPack();
        Directory directory = components.metadata.directory(parentCacheId);
        long validFrom = directory.validFrom();
        Entry entry = components.freshnessPolicy.lookup(directory, name);
        if (entry.attributes().isDirectory()) {
            entry = components.leases.forDirectory(entry);
        }
        // A cache calls an overlong name missing, where the source would have refused it.
        if (!entry.exists() && name.bytes().length > NAME_BYTES_ALWAYS_ALLOWED) {
            long maxNameBytes = components.statFs.maxNameBytes();
            if (maxNameBytes > 0 && name.bytes().length > maxNameBytes) {
                throw new ErrnoException(Errno.ENAMETOOLONG);
            }
        }
        components.lister.listAfterManyLookups(directory);
        return components.leases.afterLookup(directory, validFrom, name, entry);
    }

    @MayRestart
    public Entry getattr(long cacheId) throws IOException {
        components.packSwitcher.findRequiredPack();
        Node node = components.metadata.node(cacheId);
        return node instanceof Directory directory
                ? components.leases.forDirectory(directory.toEntry(components.freshnessPolicy.ensureFresh(directory)))
                : ((FileNode) node).toEntry(0);
    }

    @MayRestart
    public byte[] readlink(long cacheId) throws IOException {
        if (components.metadata.node(cacheId) instanceof FileNode file
                && file.attributes().isSymlink()) {
            noteIfOutside(file);
            return file.linkTarget().bytes();
        }
        throw new ErrnoException(Errno.EINVAL);
    }

    private void noteIfOutside(FileNode link) throws IOException {
        try {
            if (FollowedLinks.mayLeadOutside(link.linkTarget())) {
                followedLinks.note(components.locator.pathOf(link), link.linkTarget());
            }
        } catch (ErrnoException e) {
            // The link's directory has gone, or the source is failing. The reader still gets the link's text.
        }
    }

    /** How many of the symlinks that readers have followed lead out of the source, by the path at or below which they end. */
    public Map<String, Long> linksFollowedOutside() {
        return followedLinks.byDestination();
    }

    /** Fills the range unless the file ends first, and returns the count. See {@link #READ_SLACK_BYTES}. */
    @MayRestart
    public int read(long cacheId, long offset, NativeBuffer into, int at, int length) throws IOException {
        return read(cacheId, offset, into, at, length, NO_CALLER);
    }

    /** As {@link #read(long, long, NativeBuffer, int, int)}, for a read by the thread with the id {@code caller}. */
    @MayRestart
    int read(long cacheId, long offset, NativeBuffer into, int at, int length, int caller) throws IOException {
        int count = components.filler.serve(cacheId, offset, into, at, length);
        if (count != KernelFiller.NOT_BUFFERED) {
            return count;
        }
        Node node = components.metadata.node(cacheId);
        if (!(node instanceof FileNode file && file.attributes().isRegular() && offset >= 0)) {
            throw new ErrnoException(node instanceof Directory ? Errno.EISDIR : Errno.EINVAL);
        }
        count = components.reads.read(file, offset, into, at, length);
        components.servedFiles.add(cacheId);
        if (offset == 0 && !components.filler.isHelper(caller)) {
            components.activity.noteUses(1);
            if (!components.reads.hasEarlierCopy(file)) {
                components.filler.noteRead(file, caller); // filling would fetch the shards
            }
        }
        return count;
    }

    /** Adds the entries after a cookie until the sink is full. Cookie 0 is the start. */
    @MayRestart
    public void readdir(long cacheId, long cookie, DirectorySink sink) throws IOException {
        components.packSwitcher.findRequiredPack();
        Directory directory = components.metadata.directory(cacheId);
        try {
            components.lister.read(directory, cookie, components.leases.leasing(directory, sink));
        } finally {
            directory.noteListingServed();
        }
    }

    @MayRestart
    public StatFs statfs() throws IOException {
        return components.statFs.get();
    }

    /** Throws unless the mounting user has this access. If the mode bits do not grant it, the source is asked. */
    @MayRestart
    public void access(long cacheId, int mask) throws IOException {
        if ((mask & W_OK) != 0) {
            throw new ErrnoException(Errno.EROFS);
        }
        if (!daemonUser.isGrantedByMode(getattr(cacheId).attributes(), mask)) {
            components.source.access(components.locator.pathOf(components.metadata.node(cacheId)), mask);
        }
    }

    /** Whether the kernel should ask for ACLs, and enforce them. */
    public boolean servesAcls() {
        return components.acls != null;
    }

    /** An extended attribute. Only a mount for several users has any, and then only the access ACL. */
    @MayRestart
    public byte[] getxattr(long cacheId, Name name) throws IOException {
        if (components.acls == null) {
            throw new ErrnoException(Errno.EOPNOTSUPP);
        }
        byte[] value = name.toString().equals(Acl.POSIX) ? components.acls.accessAcl(cacheId) : new byte[0];
        if (value.length == 0) {
            throw new ErrnoException(Errno.ENODATA);
        }
        return value;
    }

    /**
     * Whether mode bits explain this user's access to the source. If only an ACL does, the kernel cannot judge access.
     */
    public boolean kernelCanCheckPermissions() {
        return daemonUser.isGrantedByMode(components.metadata.root().attributes(), R_OK | X_OK);
    }

    /** Whether the mode alone lets the mounting user read this file. */
    public boolean isReadable(Attributes file) {
        return daemonUser.isGrantedByMode(file, R_OK);
    }

    /** Whether a file is read and cached in chunks, and not whole. */
    public static boolean isLarge(Attributes file) {
        return file.size() > PackEntry.MAX_SMALL_BYTES;
    }

    public CacheCoherence coherence() {
        return components.coherence;
    }

    /** Forgets what is known of a file or a tree, and looks for a new pack. Returns whether the path exists. */
    public boolean refresh(SourcePath path) throws IOException {
        switchToNewPack();
        components.groupChecks.announce(new Change(Change.Kind.REFRESHED, path));
        return components.refresher.refresh(path);
    }

    /** What this mount does for the other members of its group. */
    public GroupView groupView() {
        return new VfsGroupView(components);
    }

    /** Prepares to warm. Cached data that has not been used since the given time gives way if there is no room. */
    public WarmJob newWarmJob(boolean withData, long unusedSinceMillis) {
        return components.warmJobs.newJob(withData, unusedSinceMillis);
    }

    public Stats stats() {
        return new Stats(
                components.lookups.cached(),
                components.lookups.fromPack(),
                components.lookups.fromSource(),
                components.reads.firstReads(),
                components.servedFiles.count(),
                components.metadata.directoriesSeen(),
                components.revalidator.staleFiles(),
                components.prefetcher.prefetchedFiles(),
                components.filler.filledFiles(),
                components.stallGuard.isStalled(),
                new CheckStats(
                        components.optionalChecks.awaited(),
                        components.optionalChecks.awaitedNanos(),
                        components.optionalChecks.mountCount(),
                        components.freshness.hasOptionalChecks() ? components.sweep.stats() : null,
                        components.leases.watchedDirectories(),
                        components.leases.checks(),
                        components.groupChecks.confirmations()));
    }

    /** The pack that covers the mount's root, if any. It may be the pack of an ancestor of the source. */
    public PackLocator.@Nullable OpenedPack pack() {
        MountedPack current = components.packs.current();
        return current == null ? null : current.opened();
    }

    /** The packs that this mount has used so far, wherever in its tree they lie. */
    public PacksUsed packsUsed() {
        return components.packs.used();
    }

    /**
     * Takes newly published packs into use without waiting for the {@link PackWatcher}. The calling thread must not be
     * needed to answer requests.
     */
    public void switchToNewPack() throws IOException {
        components.lookForNewPacks();
    }

    /** Makes a mount that is about to get a pack go on using the files that it has cached. */
    public void preferCachedFiles() {
        components.reads.preferCachedFiles();
    }

    /** Lets the mount fill the kernel's cache ahead of a job. */
    public void enableFilling(FilledMount mount) {
        components.filler.enable(mount);
    }

    NameLeases leases() {
        return components.leases;
    }

    Sweep sweep() {
        return components.sweep;
    }

    NodeQueries queries() {
        return components.queries;
    }

    LostIdRecovery lostIds() {
        return components.lostIds;
    }

    /** Ends the threads and the warm jobs, and closes the open files. A thread that is stuck on the source is left. */
    @Override
    public void close() {
        components.close();
    }
}
