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
 * Complete directory listings, in hash order. Each is written whole under a new stamp and never changed, so a directory
 * can be relisted while others read it, and its size is bounded by the disk alone.
 */
public final class ListingStore {
    private static final int BATCH = 1024;

    private final RecoveringDatabase database;

    ListingStore(RecoveringDatabase database) {
        this.database = database;
    }

    /** Something that lists a directory. */
    public interface Lister {
        void list(Fd.EntryVisitor visitor) throws IOException;
    }

    public void write(long directory, long listing, Lister lister) throws IOException {
        Batch[] batch = {new Batch()};
        lister.list((name, type, inode) -> {
            batch[0].put(IndexKeys.listed(directory, listing, name), new ListingEntry(name, type, inode).encode());
            if (batch[0].size() == BATCH) {
                database.write(batch[0]);
                batch[0] = new Batch();
            }
        });
        database.write(batch[0]);
    }

    /** The entry that a listing has for a name, or null. */
    public @Nullable ListingEntry find(long directory, long listing, Name name) throws IOException {
        byte[] key = IndexKeys.listed(directory, listing, name);
        byte[] stored = database.get(key);
        return stored == null ? null : ListingEntry.decode(key, stored);
    }

    /** Up to {@code most} entries whose hashes are above {@code cookie}. */
    public List<ListingEntry> after(long directory, long listing, long cookie, int most) throws IOException {
        List<ListingEntry> entries = new ArrayList<>();
        for (Map.Entry<byte[], byte[]> pair : database.range(
                IndexKeys.listing(directory, listing), IndexKeys.listedFrom(directory, listing, cookie + 1), most)) {
            entries.add(ListingEntry.decode(pair.getKey(), pair.getValue()));
        }
        return entries;
    }

    /** Removes the directory's listings with stamps below this one, unfinished ones too. */
    public void removeBefore(long directory, long listing) throws IOException {
        byte[] prefix = IndexKeys.listings(directory);
        for (byte[] start = prefix; ; ) {
            Batch changes = new Batch();
            for (Map.Entry<byte[], byte[]> pair : database.range(prefix, start, BATCH)) {
                if (IndexKeys.listingOf(pair.getKey()) < listing) {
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
