package io.balefs.writable;

import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.BlockingPolicy;
import io.balefs.vfs.DirectorySink;
import io.balefs.vfs.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** Reads open directories. A handle keeps to the cache's cookies or to the source's, as it was opened. */
public final class DirectoryOps {
    private final Parts parts;
    private final InodeRegistrar registrar;

    DirectoryOps(Parts parts, InodeRegistrar registrar) {
        this.parts = parts;
        this.registrar = registrar;
    }

    /** Adds entries after a cookie; none at the end. With {@code plus}, each that has attributes counts as a lookup. */
    public void read(long id, long handleId, long cookie, boolean plus, DirectorySink sink, Caller caller)
            throws IOException {
        Handle handle = parts.handles().get(id, handleId, caller);
        if (!handle.isCached()) {
            parts.resolver().use(handle, caller, open -> {
                handle.cursor().read(parts.source(), open, handle.user, cookie, sink);
                return open;
            });
            return;
        }
        long moves = parts.table().moves();
        Inode directory = parts.table().get(id);
        Admitting admitting = new Admitting(sink, plus && !directory.isMarked() ? id : 0, moves);
        try {
            if (parts.bindings().ask(directory, bound -> fromCache(bound, cookie, admitting)) == null) {
                throw new ErrnoException(Errno.ESTALE);
            }
        } catch (IOException | BlockingPolicy.WouldBlockException e) {
            // What has been counted has to reach the kernel, which then asks for the rest.
            if (admitting.isEmpty) {
                throw e;
            }
        }
    }

    private long fromCache(long bound, long cookie, DirectorySink sink) throws IOException {
        parts.vfs().readdir(bound, cookie, sink);
        return bound;
    }

    /** Turns the cache's entries into nodes of one directory, or with directory 0 into names alone. */
    private final class Admitting implements DirectorySink {
        private final DirectorySink sink;
        private final long directory;
        private final long moves;
        private boolean isEmpty = true;

        Admitting(DirectorySink sink, long directory, long moves) {
            this.sink = sink;
            this.directory = directory;
            this.moves = moves;
        }

        @Override
        public boolean fits(Name name) {
            return sink.fits(name);
        }

        @Override
        public void add(Name name, long cookie, int type, long inode, @Nullable Entry entry) throws IOException {
            sink.add(
                    name,
                    cookie,
                    type,
                    inode,
                    entry == null || directory == 0 ? null : registrar.cached(new Link(directory, name), entry, moves));
            isEmpty = false;
        }
    }
}
