package io.balefs.index;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import io.balefs.sys.Warnings;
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
 * {@link #stamp} before asking the source, and {@link #next} when earlier answers stop being believable.
 *
 * <p>Safe for many threads, provided that they take turns writing the rows of one directory.
 */
public final class Index implements AutoCloseable {
    private static final int CACHED_ENTRIES = 120_000;
    private static final int RETIRED_FILES = 20_000;
    private static final long RESERVATION = 1 << 20;
    private static final int BATCH = 512;
    private static final int KEPT_MANIFESTS = 8;

    /** Cached in place of a row that the database does not have; a first lookup asks for it several times. */
    private static final Row NO_ROW = new Row(-1, 0, false);

    private final Database database;
    private final Listings listings;
    private final boolean startedEmpty;
    private final Cache<RowKey, Row> rows = cache(CACHED_ENTRIES);
    private final Cache<Long, FileRecord> files = cache(CACHED_ENTRIES);
    /** Versions that no name leads to any more, but that a reader may still hold. */
    private final Cache<Long, FileRecord> retired = cache(RETIRED_FILES);

    // Changed under this object's lock.
    private volatile long last;
    private volatile long completeSince;
    private volatile int era;
    private long reserved;

    private record RowKey(long directory, Name name) {}

    /** Receives the rows of a directory. It may remove them. */
    public interface RowVisitor {
        void visit(Name name, Row row) throws IOException;
    }

    /** Opens the index in a directory that this process has to itself; without one, in bounded memory. */
    public Index(@Nullable Fd slot, Warnings warnings) throws IOException {
        database = new Database(slot, warnings);
        listings = new Listings(database);
        byte[] stored = database.get(Keys.SEQUENCE);
        startedEmpty = stored == null;
        // The kernel may hold ids from a daemon whose database was lost. Ids are given out slower than one a
        // microsecond.
        last = Math.max(
                stored == null ? 0 : Keys.value(stored).getLong(),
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

    public long stamp() {
        return last;
    }

    /** A number above every earlier id and stamp. */
    public synchronized long next() throws IOException {
        noticeLoss();
        if (last >= reserved) {
            reserve();
        }
        long value = last + 1;
        last = value;
        return value;
    }

    /** Listings with smaller stamps have been lost with a database that failed. */
    public long completeSince() throws IOException {
        if (era != database.era()) {
            noticeLoss();
        }
        return completeSince;
    }

    private synchronized void noticeLoss() throws IOException {
        int current = database.era();
        if (era != current) {
            completeSince = last + 1;
            reserve();
            era = current;
        }
    }

    private void reserve() throws IOException {
        long limit = last + RESERVATION;
        database.write(new Changes()
                .put(Keys.SEQUENCE, Keys.value(Long.BYTES).putLong(limit).array()));
        reserved = limit;
    }

    /** The stamp at which this pack came into use, or 0 if the index last went with another or with none. */
    public long packStamp(String generation) throws IOException {
        byte[] stored = database.get(Keys.PACK);
        if (stored == null || !generation.equals(new String(stored, Long.BYTES, stored.length - Long.BYTES, UTF_8))) {
            return 0;
        }
        return Keys.value(stored).getLong();
    }

    public void setPackStamp(String generation, long stamp) throws IOException {
        byte[] name = generation.getBytes(UTF_8);
        ByteBuffer value = Keys.value(Long.BYTES + name.length).putLong(stamp).put(name);
        database.write(new Changes().put(Keys.PACK, value.array()));
    }

    /** Keeps the manifest of the pack that came into use at this stamp, and forgets all but the latest few. */
    public void putManifest(long stamp, byte[] json) throws IOException {
        Changes changes = new Changes().put(Keys.manifest(stamp), json);
        manifests().descendingKeySet().stream()
                .skip(KEPT_MANIFESTS - 1)
                .forEach(old -> changes.delete(Keys.manifest(old)));
        database.write(changes);
    }

    public NavigableMap<Long, byte[]> manifests() throws IOException {
        NavigableMap<Long, byte[]> all = new TreeMap<>();
        database.range(Keys.MANIFESTS, Keys.MANIFESTS, BATCH)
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
            List<Map.Entry<byte[], byte[]>> batch = database.range(Keys.EDITS, Keys.EDITS, BATCH);
            if (batch.isEmpty()) {
                return;
            }
            Changes moved = new Changes();
            for (Map.Entry<byte[], byte[]> pair : batch) {
                log.putEdit(
                        ByteBuffer.wrap(pair.getKey()).getLong(1),
                        Keys.value(pair.getValue()).getLong());
                moved.delete(pair.getKey());
            }
            log.sync();
            database.write(moved);
        }
    }

    /** The time of the last refresh in the {@link ChangeLog} that this index has applied to a subject, or 0. */
    public long appliedRefresh(long subject) throws IOException {
        byte[] stored = database.get(Keys.appliedRefresh(subject));
        return stored == null ? 0 : Keys.value(stored).getLong();
    }

    public void putAppliedRefresh(long subject, long epochMicros) throws IOException {
        database.write(new Changes()
                .put(
                        Keys.appliedRefresh(subject),
                        Keys.value(Long.BYTES).putLong(epochMicros).array()));
    }

    public Listings listings() {
        return listings;
    }

    public @Nullable DirectoryRecord directory(long id) throws IOException {
        byte[] stored = database.recall(Keys.directory(id));
        return stored == null ? null : DirectoryRecord.decode(stored);
    }

    public void put(long id, DirectoryRecord directory) throws IOException {
        database.write(new Changes().put(Keys.directory(id), directory.encode()));
    }

    public @Nullable FileRecord file(long id) throws IOException {
        FileRecord file = files.getIfPresent(id);
        if (file == null) {
            byte[] stored = database.recall(Keys.file(id));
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
        return database.get(Keys.acl(id));
    }

    public void putAcl(long id, byte[] value) throws IOException {
        database.write(new Changes().put(Keys.acl(id), value));
    }

    public @Nullable Row row(long directory, Name name) throws IOException {
        try {
            Row row = rows.get(new RowKey(directory, name), this::loadRow);
            return row.stamp() == NO_ROW.stamp() ? null : row;
        } catch (UncheckedIOException e) {
            throw e.getCause();
        }
    }

    private Row loadRow(RowKey key) {
        try {
            byte[] stored = database.get(Keys.row(key.directory, key.name));
            return stored == null ? NO_ROW : Row.decode(stored);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Sets a row, with the file it leads to if that is new. Whatever {@code before} led to is forgotten. */
    public void put(long directory, Name name, @Nullable Row before, Row row, @Nullable FileRecord file)
            throws IOException {
        Changes changes = new Changes().put(Keys.row(directory, name), row.encode());
        if (file != null) {
            changes.put(Keys.file(file.id()), file.encode());
            files.put(file.id(), file);
        }
        if (before != null && before.id() != row.id()) {
            forget(before, changes);
        }
        database.write(changes);
        rows.put(new RowKey(directory, name), row);
    }

    /** Removes a row and whatever it leads to. */
    public void remove(long directory, Name name, Row row) throws IOException {
        Changes changes = new Changes().delete(Keys.row(directory, name));
        forget(row, changes);
        database.write(changes);
        rows.invalidate(new RowKey(directory, name));
    }

    private void forget(Row row, Changes changes) throws IOException {
        changes.delete(Keys.acl(row.id()));
        if (row.directory()) {
            forgetTree(row.id());
        } else if (row.id() != 0) {
            FileRecord file = file(row.id());
            if (file != null) {
                retired.put(row.id(), file);
                files.invalidate(row.id());
                changes.delete(Keys.file(row.id()));
            }
        }
    }

    /** A tree can be deeper than the stack, so its directories are kept in a list. */
    private void forgetTree(long top) throws IOException {
        Deque<Long> pending = new ArrayDeque<>(List.of(top));
        while (!pending.isEmpty()) {
            long directory = pending.pop();
            forEachRow(directory, (name, child) -> {
                if (child.directory()) {
                    pending.push(child.id());
                }
                remove(directory, name, child.directory() ? NO_ROW : child);
            });
            listings.removeBefore(directory, Long.MAX_VALUE);
            database.write(new Changes().delete(Keys.acl(directory)).delete(Keys.directory(directory)));
        }
    }

    public void forEachRow(long directory, RowVisitor visitor) throws IOException {
        byte[] prefix = Keys.rows(directory);
        byte[] start = prefix;
        List<Map.Entry<byte[], byte[]>> batch;
        do {
            batch = database.range(prefix, start, BATCH);
            for (Map.Entry<byte[], byte[]> pair : batch) {
                visitor.visit(Keys.nameOfRow(pair.getKey()), Row.decode(pair.getValue()));
                start = Keys.successor(pair.getKey());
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
