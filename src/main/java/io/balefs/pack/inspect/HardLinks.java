package io.balefs.pack.inspect;

import io.balefs.pack.build.ScratchDb;
import io.balefs.source.SourcePath;
import io.balefs.sys.Attributes;
import io.balefs.util.TemporaryDirectory;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * The path at which the unpacker first restored each file that has several names. In a tree made with {@code cp -al}
 * that is every file, so the paths are kept on disk under TMPDIR. A tree without hard links needs no such table.
 */
final class HardLinks implements AutoCloseable {
    private @Nullable TemporaryDirectory scratch;
    private @Nullable ScratchDb table;

    /** Null if no name of this file has been restored yet. */
    @Nullable
    SourcePath firstName(Attributes file) throws IOException {
        return table == null ? null : table.firstName(file);
    }

    void add(Attributes file, SourcePath path) throws IOException {
        if (table == null) {
            scratch = new TemporaryDirectory("balefs-unpack-");
            table = new ScratchDb(scratch.procPath());
        }
        table.putFirstName(file, path);
    }

    @Override
    public void close() throws IOException {
        if (table != null) {
            table.close();
        }
        if (scratch != null) {
            scratch.close();
        }
    }
}
