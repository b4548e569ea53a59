package io.balefs.pack.build;

import io.balefs.pack.PackEntry;
import io.balefs.pack.work.ScratchDb;
import io.balefs.sys.Name;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.apache.commons.io.function.IOConsumer;
import org.jspecify.annotations.Nullable;

/**
 * The entries of the index that is being built, sorted as the index is. An entry replaces an earlier one of the same
 * name. Packed entries refer to shards by their numbers in the run's {@link ShardTable}. Any thread may add to it.
 */
public final class EntryTable {
    private final ScratchDb.Table table;

    public EntryTable(ScratchDb scratch) {
        table = scratch.newTable();
    }

    public void add(PackEntry entry) throws IOException {
        table.put(key(entry.directory(), entry.hash(), entry.name()), entry.encode());
    }

    @Nullable
    PackEntry find(int directory, Name name) throws IOException {
        byte[] value = table.get(key(directory, name.hash(), name));
        return value == null ? null : PackEntry.decode(value);
    }

    void forEach(IOConsumer<PackEntry> visitor) throws IOException {
        table.scan((key, value) -> visitor.accept(PackEntry.decode(value)));
    }

    private static byte[] key(int directory, long hash, Name name) {
        return ByteBuffer.allocate(Integer.BYTES + Long.BYTES + name.bytes().length)
                .putInt(directory)
                .putLong(hash)
                .put(name.bytes())
                .array();
    }
}
