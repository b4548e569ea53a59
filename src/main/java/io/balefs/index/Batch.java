package io.balefs.index;

import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.rocksdb.RocksDBException;
import org.rocksdb.WriteBatch;

/** Writes that take effect together. */
final class Batch {
    private final List<byte[]> keys = new ArrayList<>();
    private final List<byte @Nullable []> values = new ArrayList<>();

    Batch put(byte[] key, byte[] value) {
        keys.add(key);
        values.add(value);
        return this;
    }

    Batch delete(byte[] key) {
        keys.add(key);
        values.add(null);
        return this;
    }

    int size() {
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
