package io.balefs.vfs;

import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.sys.StatFs;
import io.balefs.util.BlockingPolicy;
import io.balefs.vfs.KernelIdTable.HeldId;
import io.balefs.vfs.meta.Directory;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * A {@link Vfs} as a read-only mount shows it to the kernel, with ids that last for as long as the kernel holds them.
 *
 * <p>An id of the {@code Vfs}, called a cache id here, is a place in a pack or a key of the local index. It stops
 * resolving when that pack is pruned, when the index is lost, and when the file's ctime moves. So the {@link KernelIdTable}
 * keeps the name and the version of every inode that the kernel holds. When a cache id fails with ESTALE, this class looks
 * the name up again, and if the name still leads to the same bytes, binds the kernel's id to the new cache id.
 *
 * <p>Threads and errors are as for the {@code Vfs}.
 */
public final class ReadOnlyVfs {
    /** A file whose ctime has just moved gets one cache id until its timestamps have settled, and another afterwards. */
    private static final int MAX_REBINDS = 3;

    private static final int SCAN_BATCH = 1024;

    private final Vfs vfs;
    private final KernelIdTable table;
    private final AtomicLong treeDrops = new AtomicLong();
    private volatile KernelCache kernel = KernelCache.NONE;

    private interface Call<T> {
        T on(long cacheId) throws IOException;
    }

    /**
     * Serves a mount whose inode table lies in a file that the next daemon inherits.
     *
     * @param newMount false if an earlier daemon has served this mount
     */
    public ReadOnlyVfs(Vfs vfs, Fd state, long stateOffset, boolean newMount) throws IOException {
        this.vfs = vfs;
        table = new KernelIdTable(state, stateOffset, newMount);
    }

    /** Serves a mount that ends with this process. */
    public ReadOnlyVfs(Vfs vfs) throws IOException {
        this.vfs = vfs;
        table = new KernelIdTable(null, 0, true);
    }

    /** Says whom to tell when something that the kernel may hold is no longer true. */
    public void attach(KernelCache newKernel) {
        kernel = newKernel;
        vfs.attach(new ByCacheId());
        // An older release kept no inode table, so its ids resolve only from its pack and its index.
        if (!table.isComplete()) {
            vfs.dropNamesIfIdsAreLost(table::markComplete);
        }
    }

    /** Counts one lookup of the entry's id, which {@link #forget} takes back. */
    public Entry lookup(long parent, Name name) throws IOException {
        long dropsAtStart = treeDrops.get();
        Entry entry = call(parent, directory -> vfs.lookup(directory, name));
        return entry.exists() ? hold(parent, name, entry, dropsAtStart) : entry;
    }

    public void forget(long id, long lookups) {
        table.forget(id, lookups);
    }

    public Entry getattr(long id) throws IOException {
        return call(id, vfs::getattr).withId(id);
    }

    public byte[] readlink(long id) throws IOException {
        return call(id, vfs::readlink);
    }

    /** Fills the range unless the file ends first, and returns the count. */
    public int read(long id, long offset, NativeBuffer into, int at, int length) throws IOException {
        long cacheId = table.cacheIdOf(id);
        if (vfs.queries().isOfAnEarlierPack(cacheId)) {
            cacheId = moveToCurrentPack(id, cacheId);
        } else if (offset > 0 && table.isUnsettled(id)) {
            cacheId = moveToSettledVersion(id, cacheId);
        }
        return call(id, cacheId, file -> vfs.read(file, offset, into, at, length));
    }

    /** Adds the entries after a cookie. {@code withEntries} asks for attributes too, and counts a lookup for each. */
    public void readdir(long id, long cookie, boolean withEntries, DirectorySink sink) throws IOException {
        HoldingSink holding = new HoldingSink(id, cookie, withEntries, sink);
        boolean done = false;
        try {
            done = call(id, directory -> {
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

    public StatFs statfs() throws IOException {
        return vfs.statfs();
    }

    /** Throws unless the mounting user has this access. */
    public void access(long id, int mask) throws IOException {
        call(id, cacheId -> {
            vfs.access(cacheId, mask);
            return true;
        });
    }

    public boolean servesAcls() {
        return vfs.servesAcls();
    }

    public byte[] getxattr(long id, Name name) throws IOException {
        return call(id, cacheId -> {
            // The kernel keeps the mode that it was first given, and one version's mode with another's ACL could let in
            // someone whom neither does. After ESTALE the kernel looks the name up again.
            HeldId inode = table.get(id);
            if (inode != null && !inode.isDirectory() && !inode.hasSameVersion(vfs.getattr(cacheId))) {
                throw new ErrnoException(Errno.ESTALE);
            }
            return vfs.getxattr(cacheId, name);
        });
    }

    /** How many inodes the kernel holds, apart from the root. */
    int heldInodes() {
        return table.size();
    }

    private Entry hold(long parent, Name name, Entry entry, long dropsAtStart) {
        long id = table.hold(parent, name, entry);
        if (id != entry.id() && entry.attributes().isDirectory() && table.cacheIdOf(id) != entry.id()) {
            bindDirectory(id, entry.id());
        }
        // A refresh that has run since the request began could not find this name in the table.
        return treeDrops.get() == dropsAtStart
                ? entry.withId(id)
                : entry.withId(id).withNameTtlAtMost(0);
    }

    /** The {@code Vfs} meets the directory anew, so it could not tell the kernel of a change that came before. */
    private void bindDirectory(long id, long cacheId) {
        table.bind(id, cacheId, true, false);
        kernel.dropNode(id, true);
    }

    private <T> T call(long id, Call<T> call) throws IOException {
        return call(id, table.cacheIdOf(id), call);
    }

    private <T> T call(long id, long firstCacheId, Call<T> call) throws IOException {
        long cacheId = firstCacheId;
        for (int rebinds = 0; ; rebinds++) {
            try {
                return call.on(cacheId);
            } catch (ErrnoException e) {
                long next = e.is(Errno.ESTALE) && rebinds < MAX_REBINDS ? rebind(id) : 0;
                if (next == 0 || next == cacheId) {
                    throw e;
                }
                cacheId = next;
            }
        }
    }

    /** Finds an inode again by its name, and returns its new cache id; 0 if the name leads to something else now. */
    private long rebind(long id) throws IOException {
        Deque<HeldId> lost = new ArrayDeque<>();
        long cacheId = 0;
        for (long next = id; cacheId == 0; ) {
            HeldId inode = table.get(next);
            if (inode == null) {
                return 0;
            }
            lost.push(inode);
            next = inode.parent();
            cacheId = vfs.queries().hasDirectory(table.cacheIdOf(next)) ? table.cacheIdOf(next) : 0;
        }
        for (HeldId inode : lost) {
            Entry entry = lookUpAgain(cacheId, inode);
            if (entry == null) {
                return 0;
            }
            cacheId = entry.id();
            if (!inode.isDirectory()) {
                table.bind(inode.id(), cacheId, inode.hasSameVersion(entry), !entry.lasting());
            } else if (cacheId != inode.cacheId()) {
                bindDirectory(inode.id(), cacheId);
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
        // A file that replaces another can be given its inode number, and an archive's mtime. Its birth is later,
        // though.
        boolean sameFile = now.ctimeNanos() == inode.ctimeNanos()
                ? now.visibleInode() == inode.number() || !vfs.queries().hasStableInodes()
                : now.visibleInode() == inode.number() && vfs.queries().birthNanos(entry.id()) <= inode.ctimeNanos();
        return sameFile ? entry : null;
    }

    /** A file that a new pack has in the same version is read from that pack, whose shards will not be pruned. */
    private long moveToCurrentPack(long id, long cacheId) throws IOException {
        HeldId inode = table.get(id);
        Entry packed = inode == null ? null : findUnchangedInPack(inode);
        if (packed == null) {
            return cacheId;
        }
        table.bind(id, packed.id(), true, false);
        return packed.id();
    }

    private @Nullable Entry findUnchangedInPack(HeldId inode) throws IOException {
        Entry packed = vfs.queries().findInPack(table.cacheIdOf(inode.parent()), inode.name());
        return packed != null && inode.hasSameVersion(packed) ? packed : null;
    }

    /** A large file that was opened just after a change becomes cacheable once its timestamps have settled. */
    private long moveToSettledVersion(long id, long cacheId) throws IOException {
        if (!vfs.queries().isTimeToCheckAgain(cacheId)) {
            return cacheId;
        }
        BlockingPolicy.UNBOUNDED.require();
        long settled = 0;
        try {
            settled = rebind(id);
        } catch (ErrnoException e) {
            // The read itself will meet the error, if it needs the source.
        }
        long result = settled != 0 ? settled : cacheId;
        table.bind(id, result, false, false);
        return result;
    }

    /** Gives the entries of one reply the kernel's ids, and remembers how far the listing has got. */
    private final class HoldingSink implements DirectorySink {
        private final long directory;
        private final boolean withEntries;
        private final DirectorySink reply;
        private final List<Long> held = new ArrayList<>();
        private final long dropsAtStart = treeDrops.get();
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

    /** Passes on what the {@code Vfs} tells the kernel, with the kernel's ids in place of cache ids. */
    private final class ByCacheId implements KernelCache {
        @Override
        public boolean dropNode(long cacheId, boolean withPages) {
            return kernel.dropNode(idOf(cacheId), withPages);
        }

        @Override
        public void dropName(long directory, Name name) {
            kernel.dropName(idOf(directory), name);
        }

        @Override
        public boolean dropTree(long directory) {
            treeDrops.incrementAndGet();
            long top = idOf(directory);
            kernel.dropNode(top, true);
            List<HeldId> batch = new ArrayList<>();
            int position = 0;
            do {
                batch.clear();
                position = table.scan(position, SCAN_BATCH, batch);
                for (HeldId inode : batch) {
                    if (!isBelow(inode, top)) {
                        continue;
                    }
                    if (inode.isDirectory()) {
                        kernel.dropNode(inode.id(), true);
                    } else if (!isVouchedForByPack(inode)) {
                        kernel.dropName(inode.parent(), inode.name());
                    }
                }
            } while (position != 0);
            return table.isComplete();
        }

        /** Dropping a file's name costs its pages. A pack that is mounted alone shows which files have not changed. */
        private boolean isVouchedForByPack(HeldId inode) {
            try {
                return vfs.queries().isPackAlone() && findUnchangedInPack(inode) != null;
            } catch (IOException e) {
                return false;
            }
        }

        private boolean isBelow(HeldId inode, long directory) {
            HeldId step = inode;
            while (directory != Vfs.ROOT && step != null && step.parent() != directory) {
                step = table.get(step.parent());
            }
            return step != null;
        }

        /** The two ids differ only for a directory that has been bound anew, which is then found by its path. */
        private long idOf(long cacheId) {
            if (cacheId == Vfs.ROOT || table.get(cacheId) != null) {
                return cacheId;
            }
            long id = cacheId;
            long parent = Vfs.ROOT;
            for (Directory directory : vfs.queries().pathTo(cacheId)) {
                long held = table.directoryAt(parent, directory.path.name());
                id = held != 0 ? held : directory.id;
                parent = id;
            }
            return id;
        }
    }
}
