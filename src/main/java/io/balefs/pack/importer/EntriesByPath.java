package io.balefs.pack.importer;

import io.balefs.pack.PackEntry;
import io.balefs.pack.PackIndex;
import io.balefs.pack.work.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.ByteStrings;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Entries by their paths, on disk. A key is the path's depth and then the path, so parents sort before children. */
final class EntriesByPath {
    private final ScratchDb.Table table;

    EntriesByPath(ScratchDb scratch) {
        table = scratch.newTable();
    }

    void put(SourcePath path, PackEntry entry) throws IOException {
        table.put(key(path.names().size(), path.bytes()), entry.encode());
    }

    @Nullable
    PackEntry get(SourcePath path) throws IOException {
        byte[] value = table.get(key(path.names().size(), path.bytes()));
        return value == null ? null : PackEntry.decode(value);
    }

    /** Whether a directory other than the root has any entry in it. */
    boolean hasChildren(SourcePath directory) throws IOException {
        return table.hasKeyWithPrefix(key(directory.names().size() + 1, ByteStrings.encode(directory + "/")));
    }

    /** Visits the entries, the shallowest first. */
    void forEach(PackIndex.Visitor visitor) throws IOException {
        table.scan((key, value) -> visitor.visit(
                SourcePath.of(ByteStrings.decode(Arrays.copyOfRange(key, Integer.BYTES, key.length))),
                PackEntry.decode(value)));
    }

    private static byte[] key(int depth, byte[] path) {
        return ByteBuffer.allocate(Integer.BYTES + path.length)
                .putInt(depth)
                .put(path)
                .array();
    }
}
