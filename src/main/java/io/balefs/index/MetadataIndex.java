package io.balefs.index;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.db.Batch;
import io.balefs.db.BlockCache;
import io.balefs.db.RecoveringDatabase;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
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
import org.rocksdb.RocksDB;

/**
 * What this node has learned about one source: Caffeine over RocksDB, kept between mounts.
 *
 * <p>One durable sequence gives out node ids and stamps, so neither is ever reused. A stamp orders knowledge: take
 * {@link #currentSequence} before asking the source, and {@link #nextSequence} when earlier answers stop being believable.
 *
 * <p>Safe for many threads, provided that they take turns writing the rows of one directory.
 */
public final class MetadataIndex implements AutoCloseable {
    private static final int CACHED_ENTRIES = 120_000;
    private static final int RETIRED_FILES = 20_000;
    private static final long RESERVATION = 1 << 20;
    private static final int BATCH = 512;
    private static final int KEPT_MANIFESTS = 8;

    /** Cached in place of a row that the database does not have; a first lookup asks for it several times. */
    private static final Dentry NO_ROW = new Dentry(-1, 0, false);

    private final RecoveringDatabase database;
    private final ListingStore listings;
    private final boolean startedEmpty;
    private final Cache<DentryKey, Dentry> rows = cache(CACHED_ENTRIES);
    private final Cache<Long, FileRecord> files = cache(CACHED_ENTRIES);
    /** Versions that no name leads to any more, but that a reader may still hold. */
    private final Cache<Long, FileRecord> retired = cache(RETIRED_FILES);

    // Changed under this object's lock.
    private volatile long last;
    private volatile long listingsValidFrom;
    private volatile int era;
    private long reserved;

    private record DentryKey(long directory, Name name) {}

    /** Receives the rows of a directory. It may remove them. */
    public interface DentryVisitor {
        void visit(Name name, Dentry dentry) throws IOException;
    }

    /** Opens the index in a directory that this process has to itself; without one, in bounded memory. */
    public MetadataIndex(@Nullable Fd slot, BlockCache blockCache, MemoryBudget.Share memory, Warnings warnings)
            throws IOException {
        database = new RecoveringDatabase(slot, warnings);
        listings = new ListingStore(database);
        byte[] stored = database.get(IndexKeys.SEQUENCE);
        startedEmpty = stored == null;
        // The kernel may hold ids from a daemon whose database was lost. Ids are given out slower than one a
        // microsecond.
        last = Math.max(
                stored == null ? 0 : IndexKeys.value(stored).getLong(),
                TimeUnit.MILLISECONDS.toMicros(System.currentTimeMillis()));
        reserved = last;
    }

    /** Loads the native library, which opening would otherwise have to wait for. */
    public static void loadLibrary() {
        RocksDB.loadLibrary();
    }

    private static <K, V> Cache<K, V> cache(int entries) {
        return Caffeine.newBuilder()
                .maximumSize(entries)
                .executor(Runnable::run)
                .build();
    }

    public long currentSequence() {
        return last;
    }

    /** A number above every earlier id and stamp. */
    public synchronized long nextSequence() throws IOException {
        noticeLoss();
        if (last >= reserved) {
            reserve();
        }
        long value = last + 1;
        last = value;
        return value;
    }

    /** Listings with smaller stamps have been lost with a database that failed. */
    public long listingsValidFrom() throws IOException {
        if (era != database.incarnation()) {
            noticeLoss();
        }
        return listingsValidFrom;
    }

    private synchronized void noticeLoss() throws IOException {
        int current = database.incarnation();
        if (era != current) {
            listingsValidFrom = last + 1;
            reserve();
            era = current;
        }
    }

    private void reserve() throws IOException {
        long limit = last + RESERVATION;
        database.write(new Batch()
                .put(
                        IndexKeys.SEQUENCE,
                        IndexKeys.value(Long.BYTES).putLong(limit).array()));
        reserved = limit;
    }

    /** The stamp at which this pack came into use, or 0 if the index last went with another or with none. */
    public long packSequence(String generation) throws IOException {
        byte[] stored = database.get(IndexKeys.PACK);
        if (stored == null || !generation.equals(new String(stored, Long.BYTES, stored.length - Long.BYTES, UTF_8))) {
            return 0;
        }
        return IndexKeys.value(stored).getLong();
    }

    public void setPackSequence(String generation, long stamp) throws IOException {
        byte[] name = generation.getBytes(UTF_8);
        ByteBuffer value =
                IndexKeys.value(Long.BYTES + name.length).putLong(stamp).put(name);
        database.write(new Batch().put(IndexKeys.PACK, value.array()));
    }

    /** Keeps the manifest of the pack that came into use at this stamp, and forgets all but the latest few. */
    public void putManifest(long stamp, byte[] json) throws IOException {
        Batch changes = new Batch().put(IndexKeys.manifest(stamp), json);
        manifests().descendingKeySet().stream()
                .skip(KEPT_MANIFESTS - 1)
                .forEach(old -> changes.delete(IndexKeys.manifest(old)));
        database.write(changes);
    }

    public NavigableMap<Long, byte[]> manifests() throws IOException {
        NavigableMap<Long, byte[]> all = new TreeMap<>();
        database.range(IndexKeys.MANIFESTS, IndexKeys.MANIFESTS, BATCH)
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
            List<Map.Entry<byte[], byte[]>> batch = database.range(IndexKeys.EDITS, IndexKeys.EDITS, BATCH);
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

    public ListingStore listings() {
        return listings;
    }

    public @Nullable DirectoryRecord directory(long id) throws IOException {
        byte[] stored = database.getIncludingAbandoned(IndexKeys.directory(id));
        return stored == null ? null : DirectoryRecord.decode(stored);
    }

    public void put(long id, DirectoryRecord directory) throws IOException {
        database.write(new Batch().put(IndexKeys.directory(id), directory.encode()));
    }

    public @Nullable FileRecord file(long id) throws IOException {
        FileRecord file = files.getIfPresent(id);
        if (file == null) {
            byte[] stored = database.getIncludingAbandoned(IndexKeys.file(id));
            if (stored == null) {
                return retired.getIfPresent(id);
            }
            file = FileRecord.decode(id, stored);
            files.put(id, file);
        }
        return file;
    }

    /** What {@link #putAcl} was last given for a node. */
    public byte @Nullable [] acl(long id) throws IOException {
        return database.get(IndexKeys.acl(id));
    }

    public void putAcl(long id, byte[] value) throws IOException {
        database.write(new Batch().put(IndexKeys.acl(id), value));
    }

    public @Nullable Dentry dentry(long directory, Name name) throws IOException {
        try {
            Dentry dentry = rows.get(new DentryKey(directory, name), this::loadRow);
            return dentry.sequence() == NO_ROW.sequence() ? null : dentry;
        } catch (UncheckedIOException e) {
            throw e.getCause();
        }
    }

    private Dentry loadRow(DentryKey key) {
        try {
            byte[] stored = database.get(IndexKeys.row(key.directory, key.name));
            return stored == null ? NO_ROW : Dentry.decode(stored);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Sets a row, with the file it leads to if that is new. Whatever {@code before} led to is forgotten. */
    public void put(long directory, Name name, @Nullable Dentry before, Dentry dentry, @Nullable FileRecord file)
            throws IOException {
        Batch changes = new Batch().put(IndexKeys.row(directory, name), dentry.encode());
        if (file != null) {
            changes.put(IndexKeys.file(file.id()), file.encode());
            files.put(file.id(), file);
        }
        if (before != null && before.id() != dentry.id()) {
            forget(before, changes);
        }
        database.write(changes);
        rows.put(new DentryKey(directory, name), dentry);
    }

    /** Removes a row and whatever it leads to. */
    public void remove(long directory, Name name, Dentry dentry) throws IOException {
        Batch changes = new Batch().delete(IndexKeys.row(directory, name));
        forget(dentry, changes);
        database.write(changes);
        rows.invalidate(new DentryKey(directory, name));
    }

    private void forget(Dentry dentry, Batch changes) throws IOException {
        changes.delete(IndexKeys.acl(dentry.id()));
        if (dentry.directory()) {
            forgetTree(dentry.id());
        } else if (dentry.id() != 0) {
            FileRecord file = file(dentry.id());
            if (file != null) {
                retired.put(dentry.id(), file);
                files.invalidate(dentry.id());
                changes.delete(IndexKeys.file(dentry.id()));
            }
        }
    }

    /** A tree can be deeper than the stack, so its directories are kept in a list. */
    private void forgetTree(long top) throws IOException {
        Deque<Long> pending = new ArrayDeque<>(List.of(top));
        while (!pending.isEmpty()) {
            long directory = pending.pop();
            forEachDentry(directory, (name, child) -> {
                if (child.directory()) {
                    pending.push(child.id());
                }
                remove(directory, name, child.directory() ? NO_ROW : child);
            });
            listings.removeBefore(directory, Long.MAX_VALUE);
            database.write(new Batch().delete(IndexKeys.acl(directory)).delete(IndexKeys.directory(directory)));
        }
    }

    public void forEachDentry(long directory, DentryVisitor visitor) throws IOException {
        byte[] prefix = IndexKeys.rows(directory);
        byte[] start = prefix;
        List<Map.Entry<byte[], byte[]>> batch;
        do {
            batch = database.range(prefix, start, BATCH);
            for (Map.Entry<byte[], byte[]> pair : batch) {
                visitor.visit(IndexKeys.nameOfRow(pair.getKey()), Dentry.decode(pair.getValue()));
                start = IndexKeys.successor(pair.getKey());
            }
        } while (batch.size() == BATCH);
    }

    /** How many keys have been written since it was opened. */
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
