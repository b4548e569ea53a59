package io.balefs.index;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.db.Batch;
import io.balefs.db.BlockCache;
import io.balefs.db.RecoveringDatabase;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.Tuning;
import io.balefs.util.Warnings;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * What this machine has learned about one source's files and directories. The index is stored in RocksDB and kept
 * between mounts, with Caffeine caches in front. It only stores: package {@code vfs} decides what is fresh enough to
 * serve.
 *
 * <p>One durable counter gives out both the ids of files and directories and <em>sequence numbers</em>, so neither is
 * ever reused. Sequence numbers put what is known in order. Take {@link #currentSequence} before asking the source, and
 * store it with the answer. Take {@link #nextSequence} to invalidate earlier answers, which all have smaller numbers.
 *
 * <p>Any thread may call, provided that only one thread at a time writes the dentries of a directory. After {@link
 * #close}, every call that needs the database fails with ENOTCONN.
 */
public final class MetadataIndex implements AutoCloseable {
    /** How many sequence numbers one write to the database reserves. */
    private static final long RESERVED_NUMBERS = 1 << 20;

    private static final int KEYS_PER_READ = 512;
    private static final int KEPT_MANIFESTS = 8;

    /**
     * Cached in place of a dentry that the database does not have, because a first lookup asks for the dentry several
     * times. No stored dentry has this sequence number, since sequence numbers start from the time in microseconds.
     */
    private static final Dentry NOT_STORED = new Dentry(-1, Dentry.NO_ID, false);

    private final RecoveringDatabase database;
    private final ListingStore listings;
    private final NestedPackTable nestedPacks;
    private final boolean startedEmpty;
    private final Cache<DentryKey, Dentry> dentries;
    private final Cache<Long, FileRecord> files;

    /** Versions of files that no name leads to any more, but that a reader may still hold. */
    private final Cache<Long, FileRecord> retiredFiles;

    // These three change under this object's lock, and are read without the lock.
    private volatile long lastSequence;
    private volatile long listingsValidFrom;
    private volatile int knownIncarnation;

    /** The database records this number, so a later mount starts above every number that was given out. */
    @GuardedBy("this")
    private long reservedUpTo;

    private record DentryKey(long directory, Name name) {}

    /** Receives the dentries of a directory. The visitor may remove them. */
    public interface DentryVisitor {
        void visit(Name name, Dentry dentry) throws IOException;
    }

    private MetadataIndex(RecoveringDatabase database, MemoryBudget.Share memory) throws IOException {
        this.database = database;
        listings = new ListingStore(database);
        nestedPacks = new NestedPackTable(database);
        dentries = memory.limit(cache(Tuning.CURRENT.indexEntries()));
        files = memory.limit(cache(Tuning.CURRENT.indexEntries()));
        retiredFiles = memory.limit(cache(Tuning.CURRENT.retiredFiles()));
        byte[] stored = database.get(IndexKeys.SEQUENCE);
        startedEmpty = stored == null;
        // The kernel may hold ids from a daemon whose database was lost. A daemon gives out less than one id in a
        // microsecond, so the time in microseconds is above all of those ids.
        lastSequence = Math.max(
                stored == null ? 0 : IndexKeys.value(stored).getLong(),
                TimeUnit.MILLISECONDS.toMicros(System.currentTimeMillis()));
        reservedUpTo = lastSequence;
    }

    /**
     * Opens the index in a directory that no other index uses, or in bounded memory if {@code directory} is null. The
     * caller keeps the directory open until the index is closed.
     */
    public static MetadataIndex open(
            @Nullable Fd directory, BlockCache blockCache, MemoryBudget.Share memory, Warnings warnings)
            throws IOException {
        RecoveringDatabase database = RecoveringDatabase.open(directory, blockCache, warnings);
        try {
            return new MetadataIndex(database, memory);
        } catch (IOException e) {
            database.close();
            throw e;
        }
    }

    private static <K, V> Cache<K, V> cache(long entries) {
        return Caffeine.newBuilder()
                .maximumSize(entries)
                .executor(Runnable::run)
                .build();
    }

    public long currentSequence() {
        return lastSequence;
    }

    /** A number above every earlier id and sequence number. */
    public synchronized long nextSequence() throws IOException {
        catchUpWithDatabase();
        if (lastSequence >= reservedUpTo) {
            reserve();
        }
        long value = lastSequence + 1;
        lastSequence = value;
        return value;
    }

    /** Listings with smaller sequence numbers were lost when the database replaced its store. */
    public long listingsValidFrom() throws IOException {
        if (knownIncarnation != database.incarnation()) {
            catchUpWithDatabase();
        }
        return listingsValidFrom;
    }

    /** If the database has replaced its store, invalidates all listings and repeats the reservation in the new store. */
    private synchronized void catchUpWithDatabase() throws IOException {
        int current = database.incarnation();
        if (knownIncarnation != current) {
            listingsValidFrom = lastSequence + 1;
            reserve();
            knownIncarnation = current;
        }
    }

    @GuardedBy("this")
    private void reserve() throws IOException {
        long limit = lastSequence + RESERVED_NUMBERS;
        database.write(new Batch()
                .put(
                        IndexKeys.SEQUENCE,
                        IndexKeys.value(Long.BYTES).putLong(limit).array()));
        reservedUpTo = limit;
    }

    /**
     * The sequence number at which this generation of a pack came into use, or 0 if the index was last used with
     * another generation or with no pack.
     */
    public long packSequence(String generation) throws IOException {
        byte[] stored = database.get(IndexKeys.PACK);
        if (stored == null || !generation.equals(new String(stored, Long.BYTES, stored.length - Long.BYTES, UTF_8))) {
            return 0;
        }
        return IndexKeys.value(stored).getLong();
    }

    public void setPackSequence(String generation, long sequence) throws IOException {
        byte[] name = generation.getBytes(UTF_8);
        ByteBuffer value =
                IndexKeys.value(Long.BYTES + name.length).putLong(sequence).put(name);
        database.write(new Batch().put(IndexKeys.PACK, value.array()));
    }

    /**
     * Keeps the manifest of the pack that came into use at this sequence number, and forgets all but the latest few
     * manifests.
     */
    public void putManifest(long sequence, byte[] json) throws IOException {
        Batch changes = new Batch().put(IndexKeys.manifest(sequence), json);
        manifests().descendingKeySet().stream()
                .skip(KEPT_MANIFESTS - 1)
                .forEach(old -> changes.delete(IndexKeys.manifest(old)));
        database.write(changes);
    }

    /** The kept manifests as JSON, by the sequence number at which each pack came into use. */
    public NavigableMap<Long, byte[]> manifests() throws IOException {
        NavigableMap<Long, byte[]> all = new TreeMap<>();
        database.range(IndexKeys.MANIFESTS, IndexKeys.MANIFESTS, KEYS_PER_READ)
                .forEach(pair -> all.put(ByteBuffer.wrap(pair.getKey()).getLong(1), pair.getValue()));
        return all;
    }

    /** Whether the index held nothing when it was opened. */
    public boolean startedEmpty() {
        return startedEmpty;
    }

    /** Moves the edits that earlier releases kept in each index to the log that all mounts share. */
    public void moveEditsTo(ChangeLog log) throws IOException {
        while (true) {
            List<Map.Entry<byte[], byte[]>> batch = database.range(IndexKeys.EDITS, IndexKeys.EDITS, KEYS_PER_READ);
            if (batch.isEmpty()) {
                return;
            }
            Batch moved = new Batch();
            for (Map.Entry<byte[], byte[]> pair : batch) {
                log.putEdit(
                        ByteBuffer.wrap(pair.getKey()).getLong(1),
                        IndexKeys.value(pair.getValue()).getLong());
                moved.delete(pair.getKey());
            }
            log.sync();
            database.write(moved);
        }
    }

    /** The time of the last refresh in the {@link ChangeLog} that this index has applied to a subject, or 0. */
    public long appliedRefresh(long subject) throws IOException {
        byte[] stored = database.get(IndexKeys.appliedRefresh(subject));
        return stored == null ? 0 : IndexKeys.value(stored).getLong();
    }

    public void putAppliedRefresh(long subject, long epochMicros) throws IOException {
        database.write(new Batch()
                .put(
                        IndexKeys.appliedRefresh(subject),
                        IndexKeys.value(Long.BYTES).putLong(epochMicros).array()));
    }

    public NestedPackTable nestedPacks() {
        return nestedPacks;
    }

    public ListingStore listings() {
        return listings;
    }

    public @Nullable DirectoryRecord directory(long id) throws IOException {
        byte[] stored = database.getIncludingAbandoned(IndexKeys.directory(id));
        return stored == null ? null : DirectoryRecord.decode(stored);
    }

    /** The ids of up to {@code maxIds} directories, in ascending order from {@code firstId} on. */
    public List<Long> directoryIds(long firstId, int maxIds) throws IOException {
        return database.range(IndexKeys.DIRECTORIES, IndexKeys.directory(firstId), maxIds).stream()
                .map(pair -> ByteBuffer.wrap(pair.getKey()).getLong(1))
                .toList();
    }

    public SweepPosition sweepPosition() throws IOException {
        byte[] stored = database.get(IndexKeys.SWEEP);
        return stored == null ? SweepPosition.START : SweepPosition.decode(stored);
    }

    public void put(SweepPosition position) throws IOException {
        database.write(new Batch().put(IndexKeys.SWEEP, position.encode()));
    }

    public void put(long id, DirectoryRecord directory) throws IOException {
        database.write(new Batch().put(IndexKeys.directory(id), directory.encode()));
    }

    public @Nullable FileRecord file(long id) throws IOException {
        FileRecord file = files.getIfPresent(id);
        if (file == null) {
            byte[] stored = database.getIncludingAbandoned(IndexKeys.file(id));
            if (stored == null) {
                return retiredFiles.getIfPresent(id);
            }
            file = FileRecord.decode(id, stored);
            files.put(id, file);
        }
        return file;
    }

    /** The value that {@link #putAcl} was last given for a file or directory. */
    public byte @Nullable [] acl(long id) throws IOException {
        return database.get(IndexKeys.acl(id));
    }

    public void putAcl(long id, byte[] value) throws IOException {
        database.write(new Batch().put(IndexKeys.acl(id), value));
    }

    /** The dentry for a name, however old, or null if the index has none. */
    public @Nullable Dentry dentry(long directory, Name name) throws IOException {
        try {
            Dentry dentry = dentries.get(new DentryKey(directory, name), this::loadDentry);
            return dentry.sequence() == NOT_STORED.sequence() ? null : dentry;
        } catch (UncheckedIOException e) {
            throw e.getCause();
        }
    }

    private Dentry loadDentry(DentryKey key) {
        try {
            byte[] stored = database.get(IndexKeys.dentry(key.directory, key.name));
            return stored == null ? NOT_STORED : Dentry.decode(stored);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /**
     * Stores a dentry, and the file that the dentry leads to if that file is new. If {@code before}, the dentry that is
     * replaced, led to another file or directory, that file or tree is forgotten.
     */
    public void put(long directory, Name name, @Nullable Dentry before, Dentry dentry, @Nullable FileRecord file)
            throws IOException {
        Batch changes = new Batch().put(IndexKeys.dentry(directory, name), dentry.encode());
        if (file != null) {
            changes.put(IndexKeys.file(file.id()), file.encode());
            files.put(file.id(), file);
        }
        if (before != null && before.id() != dentry.id()) {
            forget(before, changes);
        }
        database.write(changes);
        dentries.put(new DentryKey(directory, name), dentry);
    }

    /** Removes a dentry, and forgets the file or tree that the dentry leads to. */
    public void remove(long directory, Name name, Dentry dentry) throws IOException {
        Batch changes = new Batch().delete(IndexKeys.dentry(directory, name));
        forget(dentry, changes);
        database.write(changes);
        dentries.invalidate(new DentryKey(directory, name));
    }

    private void forget(Dentry dentry, Batch changes) throws IOException {
        changes.delete(IndexKeys.acl(dentry.id()));
        if (dentry.directory()) {
            forgetTree(dentry.id());
        } else if (!dentry.isMiss()) {
            FileRecord file = file(dentry.id());
            if (file != null) {
                retiredFiles.put(dentry.id(), file);
                files.invalidate(dentry.id());
                changes.delete(IndexKeys.file(dentry.id()));
            }
        }
    }

    /** Does not recurse, because a tree can be deeper than the stack allows. */
    private void forgetTree(long top) throws IOException {
        Deque<Long> pending = new ArrayDeque<>(List.of(top));
        while (!pending.isEmpty()) {
            long directory = pending.pop();
            forEachDentry(directory, (name, child) -> {
                if (child.directory()) {
                    pending.push(child.id());
                    database.write(new Batch().delete(IndexKeys.dentry(directory, name)));
                    dentries.invalidate(new DentryKey(directory, name));
                } else {
                    remove(directory, name, child);
                }
            });
            listings.removeBefore(directory, Long.MAX_VALUE);
            database.write(nestedPacks.forget(
                    directory, new Batch().delete(IndexKeys.acl(directory)).delete(IndexKeys.directory(directory))));
        }
    }

    /** Up to {@code maxNames} of the names after a name that have dentries in a directory, in the order of their bytes. */
    public List<Name> namesAfter(long directory, Name name, int maxNames) throws IOException {
        byte[] start = IndexKeys.successor(IndexKeys.dentry(directory, name));
        return database.range(IndexKeys.dentries(directory), start, maxNames).stream()
                .map(pair -> IndexKeys.nameOfDentry(pair.getKey()))
                .toList();
    }

    public void forEachDentry(long directory, DentryVisitor visitor) throws IOException {
        byte[] prefix = IndexKeys.dentries(directory);
        byte[] start = prefix;
        List<Map.Entry<byte[], byte[]>> batch;
        do {
            batch = database.range(prefix, start, KEYS_PER_READ);
            for (Map.Entry<byte[], byte[]> pair : batch) {
                visitor.visit(IndexKeys.nameOfDentry(pair.getKey()), Dentry.decode(pair.getValue()));
                start = IndexKeys.successor(pair.getKey());
            }
        } while (batch.size() == KEYS_PER_READ);
    }

    /** How many keys have been put or deleted since the index was opened. */
    public long writes() {
        return database.writes();
    }

    public boolean isInMemory() {
        return database.isInMemory();
    }

    /** Stops using the disk, with a warning that gives the reason. */
    public void moveToMemory(String reason) throws IOException {
        database.moveToMemory(reason);
    }

    @Override
    public void close() {
        database.close();
    }
}
