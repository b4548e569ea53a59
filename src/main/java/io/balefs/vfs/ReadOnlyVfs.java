package io.balefs.vfs;

import io.balefs.source.SourceErrors;
import io.balefs.sys.Acl;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.StatFs;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.api.KernelCache;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Vfs} as a read-only mount shows it to the kernel, with <em>kernel ids</em> that last for as long as the
 * kernel holds them.
 *
 * <p>A cache id of the {@code Vfs} is a place in a pack or a key of the metadata index. It stops resolving when that pack
 * is pruned, when the index is lost, and when the file's ctime moves. So the {@link KernelIdTable} keeps the name and
 * the version of every inode that the kernel holds. When a cache id fails with ESTALE, this class looks the name up
 * again. If the name still leads to the same bytes, it binds the kernel id to the new cache id and repeats the call.
 *
 * <p>Threads and errors are as for the {@code Vfs}.
 */
public final class ReadOnlyVfs implements AutoCloseable {
    /**
     * A file whose ctime has just moved gets one cache id until its timestamps have settled, and another afterwards.
     */
    private static final int MAX_REBINDS = 3;

    private final Vfs vfs;
    private final KernelIdTable table;

    /**
     * Counts the times that the kernel has been told to forget a tree or to end leases, so that a request can notice one
     * that overtook it.
     */
    private final AtomicLong bulkDrops = new AtomicLong();

    private volatile KernelCache kernel = KernelCache.NONE;

    /** A call of the {@code Vfs}, which may be repeated with another cache id. */
    private interface CacheCall<T> {
        T on(long cacheId) throws IOException;
    }

    private ReadOnlyVfs(Vfs vfs, KernelIdTable table) {
        this.vfs = vfs;
        this.table = table;
    }

    /**
     * Serves a mount whose kernel id table lies in a file that the next daemon inherits.
     *
     * @param newMount false if an earlier daemon has served this mount
     */
    public static ReadOnlyVfs open(Vfs vfs, Fd state, long stateOffset, boolean newMount) throws IOException {
        return new ReadOnlyVfs(vfs, KernelIdTable.open(state, stateOffset, newMount));
    }

    /** Serves a mount that ends with this process. */
    public static ReadOnlyVfs open(Vfs vfs) throws IOException {
        return new ReadOnlyVfs(vfs, KernelIdTable.open(null, 0, true));
    }

    /** Says whom to tell when something that the kernel may hold is no longer true. */
    public void attach(KernelCache newKernel) {
        kernel = newKernel;
        TranslatingKernelCache translating = new TranslatingKernelCache(newKernel, table, vfs.queries(), bulkDrops);
        vfs.attach(translating);
        vfs.leases().enable(translating);
        // An older release kept no kernel id table, so its ids resolve only from its pack and its index.
        if (!table.isComplete()) {
            vfs.lostIds().dropNamesIfIdsAreLost(table::markComplete);
        }
    }

    /** Counts one lookup of the entry's id, which {@link #forget} takes back. */
    @MayRestart
    public Entry lookup(long parent, Name name) throws IOException {
        long dropsAtStart = bulkDrops.get();
        Entry entry;
        try {
            entry = call(parent, directory -> vfs.lookup(directory, name));
        } catch (ErrnoException e) {
            entry = heldDirectoryDespite(e, parent, name);
        }
        return entry.exists() ? hold(parent, name, entry, dropsAtStart) : entry;
    }

    /**
     * The kernel drops a name whose lookup fails, and with it every mount below that name (fuse_dentry_revalidate,
     * d_invalidate). A passing fault of the source must not cost a job its inner mounts. So a directory that the kernel holds
     * keeps its name, with TTLs of 0, and the caller meets the fault at its next request. Otherwise this throws the failure.
     */
    private Entry heldDirectoryDespite(ErrnoException failure, long parent, Name name) throws IOException {
        long held = table.directoryAt(parent, name, CacheIds.NONE);
        Entry lastSeen = held != CacheIds.NONE && SourceErrors.isFaultOtherThanStale(failure)
                ? vfs.queries().lastSeenDirectory(table.cacheIdOf(held))
                : null;
        if (lastSeen == null) {
            throw failure;
        }
        return lastSeen;
    }

    public void forget(long kernelId, long lookups) {
        table.forget(kernelId, lookups);
    }

    @MayRestart
    public Entry getattr(long kernelId) throws IOException {
        return call(kernelId, vfs::getattr).withId(kernelId);
    }

    @MayRestart
    public byte[] readlink(long kernelId) throws IOException {
        return call(kernelId, vfs::readlink);
    }

    /**
     * Fills the range unless the file ends first, and returns the count.
     *
     * @param caller the id of the thread that reads, or {@link Vfs#NO_CALLER}
     */
    @MayRestart
    public int read(long kernelId, long offset, NativeBuffer into, int at, int length, int caller) throws IOException {
        long cacheId = table.cacheIdOf(kernelId);
        if (vfs.queries().isOfAnEarlierPack(cacheId)) {
            cacheId = moveToCurrentPack(kernelId, cacheId);
        } else if (offset > 0 && table.isUnsettled(kernelId)) {
            cacheId = moveToSettledVersion(kernelId, cacheId);
        }
        return call(kernelId, cacheId, file -> vfs.read(file, offset, into, at, length, caller));
    }

    /** Adds the entries after a cookie. {@code withEntries} asks for attributes too, and counts a lookup for each. */
    @MayRestart
    public void readdir(long kernelId, long cookie, boolean withEntries, DirectorySink sink) throws IOException {
        HoldingSink holding = new HoldingSink(kernelId, cookie, withEntries, sink);
        boolean done = false;
        try {
            done = call(kernelId, directory -> {
                vfs.readdir(directory, holding.lastCookie, holding);
                return true;
            });
        } finally {
            if (!done) {
                // The kernel gets none of these entries, even if the request is run again on another thread.
                holding.held.forEach(entry -> table.forget(entry, 1));
            }
        }
    }

    @MayRestart
    public StatFs statfs() throws IOException {
        return vfs.statfs();
    }

    /** Throws unless the mounting user has this access. */
    @MayRestart
    public void access(long kernelId, int mask) throws IOException {
        call(kernelId, cacheId -> {
            vfs.access(cacheId, mask);
            return true;
        });
    }

    public boolean servesAcls() {
        return vfs.servesAcls();
    }

    @MayRestart
    public byte[] getxattr(long kernelId, Name name) throws IOException {
        return call(kernelId, cacheId -> {
            // The kernel keeps the mode that it was first given, and one version's mode with another's ACL could let in
            // someone whom neither does. After ESTALE the kernel looks the name up again.
            HeldId inode = table.get(kernelId);
            if (inode != null && !inode.isDirectory() && !inode.hasSameVersion(vfs.getattr(cacheId))) {
                throw new ErrnoException(Errno.ESTALE);
            }
            return vfs.getxattr(cacheId, name);
        });
    }

    /**
     * The names of a file's extended attributes, each ending in a NUL. There are none but the access ACL of a mount for
     * several users. The list is empty rather than refused, because tar and getfattr report a refusal for every file.
     */
    @MayRestart
    public byte[] listxattr(long kernelId) throws IOException {
        if (!servesAcls()) {
            return new byte[0];
        }
        try {
            getxattr(kernelId, Name.of(Acl.POSIX));
            return ByteStrings.encode(Acl.POSIX + "\0");
        } catch (ErrnoException e) {
            // EACCES stands for an ACL that is not a POSIX one.
            if (e.is(Errno.ENODATA) || e.is(Errno.EACCES)) {
                return new byte[0];
            }
            throw e;
        }
    }

    /** How many inodes the kernel holds, apart from the root. */
    int heldInodes() {
        return table.size();
    }

    /** How many names the kernel may hold on lease. */
    public int leasedNames() {
        return table.leasedCount();
    }

    /** Unmaps the kernel id table without erasing it. The {@code Vfs} stays open. */
    @Override
    public void close() {
        table.close();
    }

    /** Counts a lookup of an entry of the {@code Vfs}, and returns the entry with its kernel id. */
    private Entry hold(long parent, Name name, Entry entry, long dropsAtStart) {
        Entry held = table.hold(parent, name, entry);
        if (held.id() != entry.id() && entry.attributes().isDirectory() && table.cacheIdOf(held.id()) != entry.id()) {
            bindDirectory(held.id(), entry.id());
        }
        // A refresh or an end of leases that has begun since the request began may not have found this name in the
        // table.
        if (bulkDrops.get() == dropsAtStart) {
            return held;
        }
        return held.isLeased() && held.attributes().isDirectory() ? held.withTtlsAtMost(0) : held.withNameTtlAtMost(0);
    }

    /**
     * The {@code Vfs} sees this directory for the first time, so it cannot know whether the kernel's listing is
     * current.
     */
    private void bindDirectory(long kernelId, long cacheId) {
        table.bind(kernelId, cacheId, true, false);
        kernel.dropNode(kernelId, true);
    }

    private <T> T call(long kernelId, CacheCall<T> call) throws IOException {
        return call(kernelId, table.cacheIdOf(kernelId), call);
    }

    private <T> T call(long kernelId, long firstCacheId, CacheCall<T> call) throws IOException {
        long cacheId = firstCacheId;
        for (int rebinds = 0; ; rebinds++) {
            try {
                return call.on(cacheId);
            } catch (ErrnoException e) {
                long next = e.is(Errno.ESTALE) && rebinds < MAX_REBINDS ? rebind(kernelId) : CacheIds.NONE;
                if (next == CacheIds.NONE || next == cacheId) {
                    throw e;
                }
                cacheId = next;
            }
        }
    }

    /**
     * Finds an inode again by its name, along with any ancestors that have been lost too. Returns the new cache id, or
     * {@link CacheIds#NONE} if the name has come to lead to something else.
     */
    private long rebind(long kernelId) throws IOException {
        Deque<HeldId> lost = new ArrayDeque<>();
        long cacheId = CacheIds.NONE;
        for (long next = kernelId; cacheId == CacheIds.NONE; ) {
            HeldId inode = table.get(next);
            if (inode == null) {
                return CacheIds.NONE;
            }
            lost.push(inode);
            next = inode.parent();
            cacheId = vfs.queries().hasDirectory(table.cacheIdOf(next)) ? table.cacheIdOf(next) : CacheIds.NONE;
        }
        for (HeldId inode : lost) {
            Entry entry = lookUpAgain(cacheId, inode);
            if (entry == null) {
                return CacheIds.NONE;
            }
            cacheId = entry.id();
            if (!inode.isDirectory()) {
                table.bind(inode.kernelId(), cacheId, inode.hasSameVersion(entry), !entry.cacheable());
            } else if (cacheId != inode.cacheId()) {
                bindDirectory(inode.kernelId(), cacheId);
            }
        }
        return cacheId;
    }

    /**
     * What the inode's name leads to, if that is still a directory or still has the file's bytes. The ctime alone does
     * not count, since a hard link, a chmod and a migration between storage targets all move it.
     */
    private @Nullable Entry lookUpAgain(long parentCacheId, HeldId inode) throws IOException {
        Entry entry = vfs.lookup(parentCacheId, inode.name());
        Attributes now = entry.attributes();
        if (inode.isDirectory() || !entry.exists()) {
            return now.isDirectory() ? entry : null;
        }
        if (!inode.hasSameData(entry)) {
            return null;
        }
        // A file that replaces another can get the same inode number, and from an archive the same mtime.
        // But the replacement was created after the old file's last change.
        boolean sameFile = now.ctimeNanos() == inode.ctimeNanos()
                ? now.visibleInode() == inode.inodeNumber() || !vfs.queries().hasStableInodes()
                : now.visibleInode() == inode.inodeNumber()
                        && vfs.queries().birthNanos(entry.id()) <= inode.ctimeNanos();
        return sameFile ? entry : null;
    }

    /** A file that a new pack has in the same version is read from that pack, whose shards will not be pruned. */
    private long moveToCurrentPack(long kernelId, long cacheId) throws IOException {
        HeldId inode = table.get(kernelId);
        Entry packed = inode == null ? null : vfs.queries().findUnchangedInPack(table.cacheIdOf(inode.parent()), inode);
        if (packed == null) {
            return cacheId;
        }
        table.bind(kernelId, packed.id(), true, false);
        return packed.id();
    }

    /** A large file that was opened just after a change becomes cacheable once its timestamps have settled. */
    private long moveToSettledVersion(long kernelId, long cacheId) throws IOException {
        if (!vfs.queries().isTimeToCheckAgain(cacheId)) {
            return cacheId;
        }
        BlockingPolicy.UNBOUNDED.require();
        long settled = CacheIds.NONE;
        try {
            settled = rebind(kernelId);
        } catch (ErrnoException e) {
            // The read itself will meet the error, if it needs the source.
        }
        long result = settled != CacheIds.NONE ? settled : cacheId;
        table.bind(kernelId, result, false, false);
        return result;
    }

    /** Gives the entries of one reply the kernel's ids, and remembers how far the listing has got. */
    private final class HoldingSink implements DirectorySink {
        private final long directory;
        private final boolean withEntries;
        private final DirectorySink reply;
        private final List<Long> held = new ArrayList<>();
        private final long dropsAtStart = bulkDrops.get();
        private long lastCookie;

        HoldingSink(long directory, long cookie, boolean withEntries, DirectorySink reply) {
            this.directory = directory;
            this.lastCookie = cookie;
            this.withEntries = withEntries;
            this.reply = reply;
        }

        @Override
        public boolean fits(Name name) {
            return reply.fits(name);
        }

        @Override
        public void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) throws IOException {
            Entry shown = entry != null && withEntries ? hold(directory, name, entry, dropsAtStart) : null;
            if (shown != null) {
                held.add(shown.id());
            }
            reply.add(name, cookie, type, inode, shown);
            lastCookie = cookie;
        }
    }
}
