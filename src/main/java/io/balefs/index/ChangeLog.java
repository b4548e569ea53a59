package io.balefs.index;

import static java.util.Objects.requireNonNull;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteLocks;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The changes to one source that mounts on this machine have made or been told of: writes through a writable mount, and
 * refreshes. A pack or an index can be older than such a change, and a directory's times do not show that a file in it
 * was edited in place. So the log is kept outside every index, where all later mounts with the same cache directory
 * find it.
 *
 * <p>A mount reads the log once, when the mount starts. The <em>subject</em> of a record is the file or directory that
 * changed. Each subject has one record of each kind, which is rewritten in place. A change that cannot be recorded,
 * because the disk or the log is full, sets the <em>overflow mark</em>. The mark takes no space, and counts as a
 * refresh of the whole source.
 *
 * <pre>
 * Record   0 u32 CRC-32C of the rest   4 u32 kind   8 u64 subject   16 i64 value   24 u64 pack
 *
 * Kind          Subject        Value
 * 1 edit        inode number   the lowest ctime that a current version can have, in nanoseconds
 * 2 directory   directoryKey   0
 * 3 refresh     directoryKey   the time of the refresh, in microseconds
 * </pre>
 *
 * <p>Any thread may call, and queries take no lock. Mounts take turns writing by locking the first byte of the file.
 */
public final class ChangeLog implements AutoCloseable {
    /** The ctime that is recorded for a file while it is being changed. */
    public static final long UNDER_WAY = Long.MAX_VALUE;

    /** The subject that stands for the source's root. */
    public static final long ROOT = 1;

    /** In place of a pack's digest, for a refresh that was made without a pack. */
    public static final long NO_PACK = 0;

    public static final String RECORDS_SUFFIX = ".changes";

    private static final int EDIT = 1;
    private static final int DIRECTORY = 2;
    private static final int REFRESH = 3;
    private static final int RECORD_BYTES = 32;
    private static final int MAX_RECORDS = 100_000;
    private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(1);
    private static final long NOT_STORED = -1;

    /** Null if there is no cache directory. The log then lasts only as long as this process. */
    private final @Nullable Files files;

    private final Warnings warnings;

    /** Keeps {@link #close} from closing the files under {@link #sync}, which must not hold up writers with this object's lock. */
    private final Object syncLock = new Object();

    @GuardedBy("this")
    private final NativeBuffer buffer = NativeBuffer.allocate(RECORD_BYTES);

    // The latest change of each subject. These maps change under this object's lock, and are read without the lock.
    private final Map<Long, Change> edits = new ConcurrentHashMap<>();
    private final Map<Long, Change> directories = new ConcurrentHashMap<>();
    private final Map<Long, Change> refreshes = new ConcurrentHashMap<>();

    private volatile boolean unsynced;

    /**
     * The log's two files. The overflow mark is set when that file's size is 1, and the file's mtime says when the mark
     * was last set.
     */
    public record Files(Fd records, Fd overflowMark) {
        public static Files open(Opener opener) throws ErrnoException {
            Fd records = opener.open(RECORDS_SUFFIX);
            try {
                return new Files(records, opener.open(".overflow"));
            } catch (ErrnoException e) {
                records.close();
                throw e;
            }
        }
    }

    /** Opens or creates the source's file whose name ends in a suffix. */
    public interface Opener {
        Fd open(String suffix) throws ErrnoException;
    }

    /**
     * The latest refresh of a directory's tree.
     *
     * @param epochMicros when it was made, which also tells one refresh from another
     * @param pack a digest of the generation of the pack that was in use, or {@link #NO_PACK}
     */
    public record Refresh(long epochMicros, long pack) {
        /** Whether a pack with this digest, whose packer began at this time, could hold what the refresh got rid of. */
        public boolean mayOutdate(long packDigest, long startedAtMillis) {
            return pack == packDigest || epochMicros / 1000 >= startedAtMillis;
        }
    }

    /** One record. {@code offset} is its place in the file, or {@link #NOT_STORED}. */
    private record Change(long offset, long value, long pack) {}

    /** Use {@link #open}. */
    private ChangeLog(@Nullable Files files, Warnings warnings) {
        this.files = files;
        this.warnings = warnings;
        if (files != null) {
            try {
                load(files);
            } catch (IOException e) {
                warnings.warn("cache_damaged", "cannot read the log of changes: " + e.getMessage());
                noteUnknownChanges();
            }
        }
    }

    /** Takes over the files and reads them. A log that is damaged or unreadable counts as a refresh of the whole source. */
    public static ChangeLog open(@Nullable Files files, Warnings warnings) {
        return new ChangeLog(files, warnings);
    }

    private void load(Files from) throws IOException {
        int length = (int)
                Math.min(2L * MAX_RECORDS * RECORD_BYTES, from.records.stat().size());
        boolean damaged = false;
        try (NativeBuffer all = NativeBuffer.allocate(length + RECORD_BYTES)) {
            int count = from.records.readAt(0, all, 0, length);
            for (int at = 0; at + RECORD_BYTES <= count; at += RECORD_BYTES) {
                ByteBuffer in = all.bytes();
                Map<Long, Change> changes = hasValidChecksum(all, at) ? changesOfKind(in.getInt(at + 4)) : null;
                damaged |= changes == null;
                if (changes != null) {
                    Change change = new Change(at, in.getLong(at + 16), in.getLong(at + 24));
                    changes.merge(
                            in.getLong(at + 8), change, (first, second) -> first.value > second.value ? first : second);
                }
            }
        }
        if (damaged) {
            warnings.warn("cache_damaged", "the log of changes is damaged, so every file will be checked once");
            startOver();
        }
        Attributes mark = from.overflowMark.stat();
        Change root = refreshes.get(ROOT);
        if (mark.size() > 0 && (root == null || root.value < mark.mtimeNanos() / 1000)) {
            refreshes.put(ROOT, new Change(root == null ? NOT_STORED : root.offset, mark.mtimeNanos() / 1000, NO_PACK));
        }
    }

    private static boolean hasValidChecksum(NativeBuffer records, int at) {
        return records.bytes().getInt(at) == records.crc32c(at + 4, RECORD_BYTES - 4);
    }

    private @Nullable Map<Long, Change> changesOfKind(int kind) {
        return kind == EDIT ? edits : kind == DIRECTORY ? directories : kind == REFRESH ? refreshes : null;
    }

    /** The subject that stands for a subdirectory. Subjects are digests of paths, so they are the same in every mount. */
    public static long directoryKey(long parent, Name name) {
        return Long.rotateLeft(parent * 0x9E3779B97F4A7C15L, 29) ^ name.hash();
    }

    /** Whether any version of the file is known to have been changed in place. */
    public boolean hasEdit(Attributes file) {
        return edits.containsKey(file.visibleInode());
    }

    /** Whether the file has been changed in place since it had this version, or is being changed. */
    public boolean outdates(Attributes version) {
        Change edit = edits.isEmpty() ? null : edits.get(version.visibleInode());
        return edit != null && version.ctimeNanos() < edit.value;
    }

    /** Records that the versions of a file whose ctime is below the given one are gone. */
    public void putEdit(long inodeNumber, long minCtimeNanos) {
        put(EDIT, inodeNumber, minCtimeNanos, NO_PACK);
    }

    /** Records that the versions before this one are gone. */
    public synchronized void putCurrentVersion(Attributes file) {
        if (outdates(file)) {
            // The record that says UNDER_WAY must stay for this mount. Another mount may have finished that change,
            // so the current version goes into a second record.
            persist(NOT_STORED, EDIT, file.visibleInode(), file.ctimeNanos(), NO_PACK);
        } else {
            putEdit(file.visibleInode(), file.ctimeNanos());
        }
    }

    /** Whether even a frozen mount has to check this directory once, because its entries have changed. */
    public boolean isChangedDirectory(long subject) {
        return directories.containsKey(subject);
    }

    public void putChangedDirectory(long subject) {
        put(DIRECTORY, subject, 0, NO_PACK);
    }

    public @Nullable Refresh refreshOf(long subject) {
        Change change = refreshes.get(subject);
        return change == null ? null : new Refresh(change.value, change.pack);
    }

    public boolean hasRefreshes() {
        return !refreshes.isEmpty();
    }

    public Refresh putRefresh(long subject, long pack) {
        Refresh refresh = new Refresh(nowMicros(), pack);
        put(REFRESH, subject, refresh.epochMicros, pack);
        return refresh;
    }

    /** Says that changes may have been made of which there is no record. */
    public synchronized void noteUnknownChanges() {
        refreshes.put(ROOT, new Change(NOT_STORED, nowMicros(), NO_PACK));
        setOverflowMark();
    }

    private static long nowMicros() {
        return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    }

    public boolean isFull() {
        return edits.size() + directories.size() + refreshes.size() >= MAX_RECORDS;
    }

    /**
     * Replaces all records by the overflow mark. The caller must already have invalidated what its own mount has
     * cached. The edits that are under way stay in memory, unless they alone would fill half of the log.
     */
    public synchronized void startOver() {
        long underWay =
                edits.values().stream().filter(edit -> edit.value == UNDER_WAY).count();
        edits.values().removeIf(edit -> edit.value != UNDER_WAY || underWay > MAX_RECORDS / 2);
        directories.clear();
        // The mark counts as a refresh of the root, for a pack that this mount takes into use later as for later
        // mounts.
        refreshes.put(ROOT, new Change(NOT_STORED, nowMicros(), NO_PACK));
        refreshes.keySet().removeIf(subject -> subject != ROOT);
        setOverflowMark();
        if (files != null) {
            try {
                files.records.truncate(0);
            } catch (ErrnoException e) {
                warnUnwritable(e);
            }
        }
        setOverflowMark(); // The second mark covers the records that other mounts added meanwhile.
    }

    private synchronized void put(int kind, long subject, long value, long pack) {
        Map<Long, Change> changes = requireNonNull(changesOfKind(kind));
        Change before = changes.get(subject);
        long offset = persist(before == null ? NOT_STORED : before.offset, kind, subject, value, pack);
        changes.put(subject, new Change(offset, value, pack));
    }

    /** Writes a record or, failing that, sets the overflow mark. Returns where the record lies. */
    @GuardedBy("this")
    private long persist(long oldOffset, int kind, long subject, long value, long pack) {
        long offset = NOT_STORED;
        if (files != null) {
            try {
                offset = store(files.records, oldOffset, kind, subject, value, pack);
            } catch (ErrnoException e) {
                warnUnwritable(e);
            }
            if (offset == NOT_STORED) {
                setOverflowMark();
            }
        }
        return offset;
    }

    /** Returns where the record now lies, or {@link #NOT_STORED}. Another mount may have emptied the log meanwhile. */
    @GuardedBy("this")
    private long store(Fd records, long oldOffset, int kind, long subject, long value, long pack)
            throws ErrnoException {
        ByteLocks lock = new ByteLocks(records);
        if (!lock.lock(0, LOCK_TIMEOUT)) {
            return NOT_STORED;
        }
        try {
            ByteBuffer bytes = buffer.bytes();
            boolean inPlace = oldOffset != NOT_STORED
                    && records.readAt(oldOffset, buffer, 0, RECORD_BYTES) == RECORD_BYTES
                    && bytes.getInt(4) == kind
                    && bytes.getLong(8) == subject;
            if (inPlace && bytes.getLong(16) >= value && bytes.getLong(16) != UNDER_WAY) {
                return oldOffset;
            }
            long offset = inPlace ? oldOffset : records.stat().size() / RECORD_BYTES * RECORD_BYTES;
            if (offset >= 2L * MAX_RECORDS * RECORD_BYTES) {
                return NOT_STORED;
            }
            bytes.putInt(4, kind).putLong(8, subject).putLong(16, value).putLong(24, pack);
            bytes.putInt(0, buffer.crc32c(4, RECORD_BYTES - 4));
            records.writeAt(offset, buffer, 0, RECORD_BYTES);
            unsynced = true;
            return offset;
        } finally {
            lock.unlock(0);
        }
    }

    private void setOverflowMark() {
        if (files != null) {
            try {
                files.overflowMark.truncate(1);
                files.overflowMark.touch();
                unsynced = true;
            } catch (ErrnoException e) {
                warnings.warn(
                        "change_unrecorded",
                        "the cache directory cannot record a change (" + e.getMessage()
                                + "), so a later mount may serve the older copy until balefs refresh");
            }
        }
    }

    /**
     * Makes what has been recorded outlast a power cut. A background thread calls this, so that writers need not wait.
     */
    public void sync() {
        synchronized (syncLock) {
            if (unsynced && files != null) {
                unsynced = false;
                try {
                    files.records.sync();
                    files.overflowMark.sync();
                } catch (ErrnoException e) {
                    warnUnwritable(e);
                    setOverflowMark();
                    unsynced = false;
                }
            }
        }
    }

    private void warnUnwritable(ErrnoException cause) {
        warnings.warn(
                "cache_disk",
                "the cache directory cannot hold the log of changes (" + cause.getMessage()
                        + "), so later mounts will check every file once");
    }

    /** Waits for running calls. A change that is put later stays in memory, with a warning that it was not recorded. */
    @Override
    public synchronized void close() {
        synchronized (syncLock) {
            sync();
            if (files != null) {
                files.records.close();
                files.overflowMark.close();
            }
        }
        buffer.close(); // store fails to lock the closed file before it touches the buffer.
    }
}
