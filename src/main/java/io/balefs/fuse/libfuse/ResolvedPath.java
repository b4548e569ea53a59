package io.balefs.fuse.libfuse;

import io.balefs.sys.ByteStrings;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.vfs.ReadOnlyVfs;
import io.balefs.vfs.Vfs;
import io.balefs.vfs.api.Entry;
import java.io.IOException;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.List;

/**
 * A path from libfuse, looked up name by name as the kernel would. Each step counts as a lookup, so its id stays valid
 * until {@link #close}.
 */
final class ResolvedPath implements AutoCloseable {
    private final ReadOnlyVfs vfs;
    private final List<Entry> steps = new ArrayList<>();

    ResolvedPath(ReadOnlyVfs vfs, String path) throws IOException {
        this.vfs = vfs;
        try {
            for (String part : ByteStrings.split(path, '/')) {
                long parent = steps.isEmpty() ? Vfs.ROOT : entry().id();
                steps.add(vfs.lookup(parent, new Name(part.getBytes(Charset.defaultCharset()))));
                if (!entry().exists()) {
                    throw new ErrnoException(Errno.ENOENT);
                }
            }
        } catch (IOException e) {
            close();
            throw e;
        }
        if (steps.isEmpty()) {
            steps.add(vfs.getattr(Vfs.ROOT));
        }
    }

    /** The entry of the last name in the path. */
    Entry entry() {
        return steps.get(steps.size() - 1);
    }

    @Override
    public void close() {
        steps.forEach(step -> vfs.forget(step.id(), 1));
    }
}
