package io.balefs.db;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.rocksdb.RocksDBException;
import org.rocksdb.WriteBatch;

/** Puts and deletions that are applied in order, and either all or none. One thread fills a batch. */
public final class Batch {
    private final List<byte[]> keys = new ArrayList<>();
    private final List<byte @Nullable []> values = new ArrayList<>();

    public Batch put(byte[] key, byte[] value) {
        keys.add(key);
        values.add(value);
        return this;
    }

    public Batch delete(byte[] key) {
        keys.add(key);
        values.add(null);
        return this;
    }

    public int size() {
        return keys.size();
    }

    void addTo(WriteBatch batch) throws RocksDBException {
        for (int i = 0; i < keys.size(); i++) {
            byte[] value = values.get(i);
            if (value == null) {
                batch.delete(keys.get(i));
            } else {
                batch.put(keys.get(i), value);
            }
        }
    }
}
