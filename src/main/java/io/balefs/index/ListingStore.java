package io.balefs.index;

import io.balefs.db.Batch;
import io.balefs.db.RecoveringDatabase;
import io.balefs.sys.Fd;
import io.balefs.sys.Name;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Complete directory listings, ordered by {@link Name#hash}. Each listing is written whole under a new sequence number
 * and never changed, so a directory can be listed again while other threads read its earlier listing. A listing is
 * written and read in batches, so only the disk limits its size. Any thread may call.
 */
public final class ListingStore {
    private static final int KEYS_PER_BATCH = 1024;

    private final RecoveringDatabase database;

    ListingStore(RecoveringDatabase database) {
        this.database = database;
    }

    /** Something that lists a directory. */
    public interface Lister {
        void list(Fd.EntryVisitor visitor) throws IOException;
    }

    public void write(long directory, long listingSequence, Lister lister) throws IOException {
        Batch[] batch = {new Batch()};
        lister.list((name, type, inode) -> {
            batch[0].put(
                    IndexKeys.listingEntry(directory, listingSequence, name),
                    new ListingEntry(name, type, inode).encode());
            if (batch[0].size() == KEYS_PER_BATCH) {
                database.write(batch[0]);
                batch[0] = new Batch();
            }
        });
        database.write(batch[0]);
    }

    /** The entry that a listing has for a name, or null. */
    public @Nullable ListingEntry find(long directory, long listingSequence, Name name) throws IOException {
        byte[] key = IndexKeys.listingEntry(directory, listingSequence, name);
        byte[] stored = database.get(key);
        return stored == null ? null : ListingEntry.decode(key, stored);
    }

    /** Up to {@code maxEntries} entries whose hashes are above {@code cookie}. */
    public List<ListingEntry> after(long directory, long listingSequence, long cookie, int maxEntries)
            throws IOException {
        List<ListingEntry> entries = new ArrayList<>();
        for (Map.Entry<byte[], byte[]> pair : database.range(
                IndexKeys.listing(directory, listingSequence),
                IndexKeys.listingFromHash(directory, listingSequence, cookie + 1),
                maxEntries)) {
            entries.add(ListingEntry.decode(pair.getKey(), pair.getValue()));
        }
        return entries;
    }

    /** Removes the directory's listings with smaller sequence numbers, unfinished listings included. */
    public void removeBefore(long directory, long listingSequence) throws IOException {
        byte[] prefix = IndexKeys.listings(directory);
        for (byte[] start = prefix; ; ) {
            Batch changes = new Batch();
            for (Map.Entry<byte[], byte[]> pair : database.range(prefix, start, KEYS_PER_BATCH)) {
                if (IndexKeys.listingSequenceOf(pair.getKey()) < listingSequence) {
                    changes.delete(pair.getKey());
                    start = pair.getKey();
                }
            }
            if (changes.size() == 0) {
                return;
            }
            database.write(changes);
        }
    }
}
