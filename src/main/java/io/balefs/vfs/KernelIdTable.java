package io.balefs.vfs;

import static io.balefs.vfs.KernelIdRecords.DIRECTORY;
import static io.balefs.vfs.KernelIdRecords.NO_RECORD;
import static io.balefs.vfs.KernelIdRecords.REUSABLE;
import static io.balefs.vfs.KernelIdRecords.UNSETTLED;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.vfs.api.CacheIds;
import io.balefs.vfs.api.Entry;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The inode table of a read-only mount: every file and directory that the kernel holds, with its parent, its name and
 * its version. The records lie in memory that the supervisor hands to the next daemon, so they outlast a crash, the
 * pack and the cache directory.
 *
 * <p><b>Two ids.</b> A record's <em>kernel id</em> is the node id in FUSE requests, and never changes. Its <em>cache
 * id</em> is what the {@code Vfs} knows the same file by at present. The two start out equal. When a cache id stops
 * resolving, {@code ReadOnlyVfs} finds the file again by its name and binds the kernel id to the new cache id.
 *
 * <p><b>Invariants.</b>
 *
 * <ul>
 *   <li>A record's count of lookups is at least the kernel's. Each entry is counted before it is sent, and FORGET takes
 *       the count back. The record goes when the count reaches zero. A crash can lose a FORGET, which only leaves a
 *       record behind, perhaps without its parent's.
 *   <li>A kernel id never comes to stand for other bytes. A later lookup gets an existing record only for the same
 *       cache id, for a directory under the same name, or for a file whose settled timestamps show the same version.
 *       That is how a file keeps its cached pages across a new pack.
 *   <li>An id without a record is its own cache id. The kernel can hold such ids only if the table is not
 *       <em>complete</em>: an older release kept no table, or memory ran out.
 *   <li>A name that the kernel holds on lease is flagged in its record before the reply is sent, and the flag is cleared
 *       only after the kernel has been told. So a successor finds every lease that is out.
 *   <li>A crash can come between any two stores. So a record counts only once its kernel id has been written, which is
 *       done last, and a successor rebuilds the hash chains and the free lists from the records.
 * </ul>
 *
 * <p><b>Locking.</b> The monitor guards everything. Reads skip it for as long as no record has been bound to another
 * cache id or to an unsettled version, which is the usual state. Nothing waits for the source or the kernel while holding
 * it, and no other lock is taken under it. After {@link #close}, the table behaves as an empty one that is not complete.
 */
final class KernelIdTable implements AutoCloseable {
    /** The position at which a {@link #scan} starts, and which it returns at the end. */
    static final int SCAN_BOUNDARY = NO_RECORD;

    /** A count of lookups that has reached this value stays there, and its record stays with it. */
    private static final int SATURATED = Integer.MAX_VALUE;

    @GuardedBy("this")
    private final KernelIdRecords records;

    @GuardedBy("this")
    private boolean closed;

    private KernelIdTable(KernelIdRecords records) {
        this.records = records;
    }

    /**
     * Takes over the records that a file holds from an offset on. Without a file, the table is in this process's
     * memory.
     *
     * @param newMount whether the kernel is known to hold nothing yet
     */
    static KernelIdTable open(@Nullable Fd file, long fileOffset, boolean newMount) throws IOException {
        KernelIdRecords records = KernelIdRecords.open(file, fileOffset);
        if (newMount) {
            records.setComplete(true);
        }
        return new KernelIdTable(records);
    }

    /** Whether every inode that the kernel holds has a record. */
    synchronized boolean isComplete() {
        return !closed && records.isComplete();
    }

    /** Says that the kernel has been made to look up every name again. */
    synchronized void markComplete() {
        if (!closed) {
            records.setComplete(true);
        }
    }

    synchronized int size() {
        return closed ? 0 : records.count();
    }

    /**
     * Counts one lookup of what a name leads to, and returns the entry with the id that the kernel is to know it by. A
     * file's record is bound to the entry's cache id, and a directory's record keeps the cache id that it has.
     */
    synchronized Entry hold(long parent, Name name, Entry entry) {
        if (closed) {
            return withoutLease(entry);
        }
        int leased = entry.isLeased() ? KernelIdRecords.LEASED : 0;
        boolean directory = entry.attributes().isDirectory();
        int record = records.findById(entry.id());
        if (record == NO_RECORD && (directory || entry.cacheable())) {
            record = records.findByName(parent, name, directory ? null : entry);
        }
        if (record == NO_RECORD) {
            try {
                records.add(
                        parent,
                        name,
                        entry,
                        leased | (directory ? DIRECTORY : entry.cacheable() ? REUSABLE : UNSETTLED));
            } catch (ErrnoException e) {
                records.setComplete(false); // the id still resolves for as long as the pack or the index knows it
                return withoutLease(entry);
            }
            return entry;
        }
        // An earlier lease stays on record, because the kernel may take this reply before the reply that granted it.
        records.update(record, directory ? records.cacheId(record) : entry.id(), records.flags(record) | leased);
        // A record can outlast its parent's, because what the kernel forgets during a crash is never counted.
        records.setParent(record, parent);
        int lookups = records.lookups(record);
        records.setLookups(record, lookups == SATURATED ? SATURATED : lookups + 1);
        return entry.withId(records.kernelId(record));
    }

    /** A lease that is not on record could never be ended. */
    private static Entry withoutLease(Entry entry) {
        return entry.isLeased() ? entry.withTtlsAtMost(0) : entry;
    }

    /** Takes back lookups, whose count is unsigned. */
    synchronized void forget(long kernelId, long lookups) {
        int record = find(kernelId);
        if (record == NO_RECORD || records.lookups(record) == SATURATED) {
            return;
        }
        int held = records.lookups(record);
        if (Long.compareUnsigned(lookups, held) < 0) {
            records.setLookups(record, held - (int) lookups);
        } else {
            records.remove(record);
        }
    }

    long cacheIdOf(long kernelId) {
        if (areAllOrdinary()) {
            return kernelId;
        }
        synchronized (this) {
            int record = find(kernelId);
            return record == NO_RECORD ? kernelId : records.cacheId(record);
        }
    }

    /** Whether a file is bound to a version that may not be cached, such as one whose timestamps had not settled. */
    boolean isUnsettled(long kernelId) {
        if (areAllOrdinary()) {
            return false;
        }
        synchronized (this) {
            int record = find(kernelId);
            return record != NO_RECORD && (records.flags(record) & UNSETTLED) != 0;
        }
    }

    @SuppressWarnings("GuardedBy") // this one method of the records needs no lock
    private boolean areAllOrdinary() {
        return records.areAllOrdinary();
    }

    synchronized @Nullable HeldId get(long kernelId) {
        int record = find(kernelId);
        return record == NO_RECORD ? null : records.read(record);
    }

    /** The kernel id of the directory that the kernel holds under a name, or {@code otherwise} if it holds none. */
    synchronized long directoryAt(long parent, Name name, long otherwise) {
        int record = closed ? NO_RECORD : records.findByName(parent, name, null);
        return record == NO_RECORD ? otherwise : records.kernelId(record);
    }

    /**
     * Makes a kernel id stand for another cache id. A file that has become another version is given to no later lookup.
     */
    synchronized void bind(long kernelId, long cacheId, boolean sameVersion, boolean unsettled) {
        int record = find(kernelId);
        if (record != NO_RECORD) {
            int kept = records.flags(record) & ~UNSETTLED & ~(sameVersion ? 0 : REUSABLE);
            records.update(record, cacheId, kept | (unsettled ? UNSETTLED : 0));
        }
    }

    /** Adds the records after a position to a list, until the list has {@code maxSize}. Returns the next position. */
    synchronized int scan(int position, int maxSize, List<HeldId> into) {
        if (closed) {
            return SCAN_BOUNDARY;
        }
        int record = position;
        while (into.size() < maxSize && (record = records.nextInUse(record)) != NO_RECORD) {
            into.add(records.read(record));
        }
        return record;
    }

    /** How many inodes the kernel may hold on lease. */
    synchronized int leasedCount() {
        return closed ? 0 : records.leasedCount();
    }

    /**
     * Looks at up to {@code maxRecords} records after a position, and adds to a list those that are on lease and lie in
     * one of the directories or, {@code withTrees}, anywhere below one. Returns the next position.
     */
    synchronized int scanLeased(
            int position, int maxRecords, Set<Long> directories, boolean withTrees, List<HeldId> into) {
        int record = closed ? SCAN_BOUNDARY : position;
        for (int seen = 0; !closed && seen < maxRecords && (record = records.nextInUse(record)) != NO_RECORD; seen++) {
            if ((records.flags(record) & KernelIdRecords.LEASED) != 0 && liesIn(record, directories, withTrees)) {
                into.add(records.read(record));
            }
        }
        return record;
    }

    /** A record whose ancestor has no record counts as lying below the root. */
    @GuardedBy("this")
    private boolean liesIn(int record, Set<Long> directories, boolean withTrees) {
        for (int step = record;
                step != NO_RECORD;
                step = withTrees ? records.findById(records.parent(step)) : NO_RECORD) {
            if (directories.contains(records.parent(step))) {
                return true;
            }
        }
        return withTrees && directories.contains(CacheIds.ROOT);
    }

    /** Says that the kernel no longer holds an inode's name on lease. */
    synchronized void endLease(long kernelId) {
        int record = find(kernelId);
        if (record != NO_RECORD) {
            records.update(record, records.cacheId(record), records.flags(record) & ~KernelIdRecords.LEASED);
        }
    }

    @GuardedBy("this")
    private int find(long kernelId) {
        return closed ? NO_RECORD : records.findById(kernelId);
    }

    /** Unmaps the table's memory without erasing it. */
    @Override
    public synchronized void close() {
        closed = true;
        records.close();
    }
}
