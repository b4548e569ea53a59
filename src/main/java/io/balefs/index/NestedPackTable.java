package io.balefs.index;

import io.balefs.db.Batch;
import io.balefs.db.RecoveringDatabase;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The {@link NestedPackRecord}s of a metadata index, by the prefix of their ids and by directory. A reader may still hold a
 * file of an earlier generation, so the last few of each directory are kept. The value for a directory is:
 *
 * <pre>
 * 0 u8 1 if the first generation is in use   1 u64 id prefixes, from the newest to the oldest
 * </pre>
 *
 * <p>Any thread may call, provided that only one thread at a time writes for a directory.
 */
public final class NestedPackTable {
    private static final int KEPT_GENERATIONS = 8;

    private final RecoveringDatabase database;

    NestedPackTable(RecoveringDatabase database) {
        this.database = database;
    }

    public boolean isEmpty() throws IOException {
        return database.range(IndexKeys.NESTED_PACKS, IndexKeys.NESTED_PACKS, 1).isEmpty();
    }

    public NestedPackRecord.@Nullable WithManifest find(long idPrefix) throws IOException {
        byte[] stored = database.getIncludingAbandoned(IndexKeys.nestedPack(idPrefix));
        return stored == null ? null : NestedPackRecord.decode(idPrefix, stored);
    }

    /** The generation that is in use for a directory, or null. */
    public @Nullable NestedPackRecord inUse(long directory) throws IOException {
        byte[] stored = database.getIncludingAbandoned(IndexKeys.nestedPacksOf(directory));
        NestedPackRecord.WithManifest found = stored == null || stored[0] == 0
                ? null
                : find(IndexKeys.value(stored).getLong(1));
        return found == null ? null : found.pack();
    }

    /** The id prefixes of a directory's kept generations, from the newest to the oldest. */
    public List<Long> generations(long directory) throws IOException {
        byte[] stored = database.getIncludingAbandoned(IndexKeys.nestedPacksOf(directory));
        List<Long> prefixes = new ArrayList<>();
        for (int at = 1; stored != null && at < stored.length; at += Long.BYTES) {
            prefixes.add(IndexKeys.value(stored).getLong(at));
        }
        return prefixes;
    }

    /** Makes a generation the one in use for its directory. */
    public void use(NestedPackRecord pack, byte[] manifestJson) throws IOException {
        List<Long> kept = generations(pack.directory());
        kept.removeIf(prefix -> prefix == pack.idPrefix());
        kept.add(0, pack.idPrefix());
        Batch changes = new Batch().put(IndexKeys.nestedPack(pack.idPrefix()), pack.encode(manifestJson));
        while (kept.size() > KEPT_GENERATIONS) {
            changes.delete(IndexKeys.nestedPack(kept.remove(KEPT_GENERATIONS)));
        }
        database.write(changes.put(IndexKeys.nestedPacksOf(pack.directory()), encode(true, kept)));
    }

    /** Records that a directory no longer has a pack. Its generations are still kept. */
    public void stopUsing(long directory) throws IOException {
        database.write(new Batch().put(IndexKeys.nestedPacksOf(directory), encode(false, generations(directory))));
    }

    /** Adds the removal of all that is kept for a directory to a batch. */
    Batch forget(long directory, Batch changes) throws IOException {
        List<Long> kept = generations(directory);
        kept.forEach(prefix -> changes.delete(IndexKeys.nestedPack(prefix)));
        return kept.isEmpty() ? changes : changes.delete(IndexKeys.nestedPacksOf(directory));
    }

    private static byte[] encode(boolean inUse, List<Long> prefixes) {
        ByteBuffer out = IndexKeys.value(1 + prefixes.size() * Long.BYTES).put((byte) (inUse ? 1 : 0));
        prefixes.forEach(out::putLong);
        return out.array();
    }
}
