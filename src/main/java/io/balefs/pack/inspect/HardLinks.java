package io.balefs.pack.inspect;

import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * The path at which the unpacker first restored each file that has several names. In a tree made with {@code cp -al}
 * that is every file, so the paths are kept on disk. The database is created at the first such file. One thread uses
 * it.
 */
final class HardLinks implements AutoCloseable {
    private @Nullable ScratchDb scratch;
    private ScratchDb.@Nullable Table table;

    /** Returns null if no name of this file has been restored yet. */
    @Nullable
    SourcePath firstName(Attributes file) throws IOException {
        byte[] path = table == null ? null : table.get(keyOf(file));
        return path == null ? null : SourcePath.of(ByteStrings.decode(path));
    }

    void add(Attributes file, SourcePath path) throws IOException {
        if (table == null) {
            scratch = ScratchDb.open("balefs-unpack-");
            table = scratch.newTable();
        }
        table.put(keyOf(file), path.bytes());
    }

    /** The size and mtime tell apart two files that had the same inode number while the tree was being packed. */
    private static byte[] keyOf(Attributes file) {
        return ByteBuffer.allocate(Integer.BYTES + 3 * Long.BYTES)
                .putInt(file.device())
                .putLong(file.inode())
                .putLong(file.size())
                .putLong(file.mtimeNanos())
                .array();
    }

    @Override
    public void close() throws IOException {
        if (scratch != null) {
            scratch.close();
        }
    }
}
