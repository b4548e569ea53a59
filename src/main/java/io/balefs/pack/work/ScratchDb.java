package io.balefs.pack.work;

import io.balefs.db.RocksStore;
import io.balefs.db.StoreException;
import io.balefs.sys.Fd;
import io.balefs.util.TemporaryDirectory;
import io.balefs.util.UserError;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Sorted tables in a temporary RocksDB under TMPDIR, so that a command's memory does not grow with the size of a tree.
 * Any thread may read and write. The owner closes it after those threads have finished, which deletes everything.
 */
public final class ScratchDb implements AutoCloseable {
    private final TemporaryDirectory directory;
    private final RocksStore store;
    private final AtomicInteger tables = new AtomicInteger();

    /** Receives the pairs of a scan. */
    public interface PairVisitor {
        void visit(byte[] key, byte[] value) throws IOException;
    }

    private ScratchDb(TemporaryDirectory directory, RocksStore store) {
        this.directory = directory;
        this.store = store;
    }

    /** Creates an empty database in a new directory whose name starts with the prefix. */
    public static ScratchDb open(String prefix) throws IOException {
        return open(TemporaryDirectory.defaultParent(), prefix);
    }

    /** As {@link #open(String)}, in a directory at or below TMPDIR. */
    public static ScratchDb open(String parent, String prefix) throws IOException {
        TemporaryDirectory directory = new TemporaryDirectory(parent, prefix, "TMPDIR");
        try {
            return new ScratchDb(directory, RocksStore.openScratch(directory.procPath()));
        } catch (StoreException e) {
            try (directory) {
                throw failure(e);
            }
        }
    }

    /** A new, empty table. A database has room for 256. */
    public Table newTable() {
        return new Table((byte) tables.getAndIncrement());
    }

    /** An empty file that is deleted with the database. There is only one, and each call truncates it. */
    public Fd scratchFile() throws IOException {
        return Fd.open(directory.procPath() + "/scratch", Fd.O_RDWR | Fd.O_CREAT | Fd.O_TRUNC);
    }

    /** A map whose keys are sorted as unsigned bytes. In RocksDB, each key starts with one byte that says its table. */
    public final class Table {
        private final byte id;

        private Table(byte id) {
            this.id = id;
        }

        public void put(byte[] key, byte[] value) throws IOException {
            try {
                store.put(stored(key), value);
            } catch (StoreException e) {
                throw failure(e);
            }
        }

        public byte @Nullable [] get(byte[] key) throws IOException {
            try {
                return store.get(stored(key));
            } catch (StoreException e) {
                throw failure(e);
            }
        }

        public boolean hasKeyWithPrefix(byte[] prefix) throws IOException {
            try {
                return !store.range(stored(prefix), stored(prefix), 1).isEmpty();
            } catch (StoreException e) {
                throw failure(e);
            }
        }

        /** Visits every pair in the order of the keys. The scan does not see what is put while it runs. */
        public void scan(PairVisitor visitor) throws IOException {
            scan(new byte[0], visitor);
        }

        /** Visits the pairs whose keys start with the prefix. */
        public void scan(byte[] prefix, PairVisitor visitor) throws IOException {
            try {
                store.scan(
                        stored(prefix), (key, value) -> visitor.visit(Arrays.copyOfRange(key, 1, key.length), value));
            } catch (StoreException e) {
                throw failure(e);
            }
        }

        private byte[] stored(byte[] key) {
            return ByteBuffer.allocate(1 + key.length).put(id).put(key).array();
        }
    }

    private static UserError failure(StoreException cause) {
        return new UserError("cannot use the temporary directory (set TMPDIR to a local disk with room)", cause);
    }

    @Override
    public void close() throws IOException {
        store.close();
        directory.close();
    }
}
