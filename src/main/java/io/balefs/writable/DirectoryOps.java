package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.util.BlockingPolicy;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.DirectorySink;
import io.balefs.vfs.api.Entry;
import io.balefs.writable.inode.Handle;
import io.balefs.writable.inode.Handles;
import io.balefs.writable.inode.Inode;
import io.balefs.writable.inode.InodeTable;
import io.balefs.writable.inode.Link;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/**
 * Lists open directories. The cache and the source give different cookies (tokens for a position in a listing), so a
 * handle keeps to whichever of the two it was opened on.
 */
public final class DirectoryOps {
    private final PosixSource source;
    private final CacheBindings bindings;
    private final InodeTable table;
    private final Handles handles;
    private final InodeResolver resolver;
    private final InodeRegistrar registrar;

    DirectoryOps(
            PosixSource source,
            CacheBindings bindings,
            InodeTable table,
            Handles handles,
            InodeResolver resolver,
            InodeRegistrar registrar) {
        this.source = source;
        this.bindings = bindings;
        this.table = table;
        this.handles = handles;
        this.resolver = resolver;
        this.registrar = registrar;
    }

    /**
     * Adds the entries after a cookie; at the end there are none. With {@code plus} (READDIRPLUS), an entry may come
     * with attributes, and then counts as a lookup.
     */
    @MayRestart
    public void read(long inodeId, long handleId, long cookie, boolean plus, DirectorySink sink, Caller caller)
            throws IOException {
        Handle handle = handles.getOrAdopt(inodeId, handleId, caller.user());
        if (!handle.isCached()) {
            resolver.withDescriptor(handle, caller, open -> {
                handle.cursor().read(source, open, handle.user(), cookie, sink);
                return true;
            });
            return;
        }
        long movesBefore = table.directoryMoves();
        Inode directory = table.get(inodeId);
        RegisteringSink registering = new RegisteringSink(sink, inodeId, plus && !directory.isModified(), movesBefore);
        try {
            if (!bindings.readdir(directory, cookie, registering)) {
                throw new ErrnoException(Errno.ESTALE);
            }
        } catch (IOException | BlockingPolicy.WouldBlockException e) {
            // The lookups that have been counted must reach the kernel, which then asks for the rest.
            if (registering.isEmpty) {
                throw e;
            }
        }
    }

    /** Registers the cache's entries as inodes on their way to the kernel, or passes on only their names. */
    private final class RegisteringSink implements DirectorySink {
        private final DirectorySink sink;
        private final long directoryId;
        private final boolean withAttributes;
        private final long movesBefore;
        private boolean isEmpty = true;

        RegisteringSink(DirectorySink sink, long directoryId, boolean withAttributes, long movesBefore) {
            this.sink = sink;
            this.directoryId = directoryId;
            this.withAttributes = withAttributes;
            this.movesBefore = movesBefore;
        }

        @Override
        public boolean fits(Name name) {
            return sink.fits(name);
        }

        @Override
        public void add(Name name, long cookie, int type, long inodeNumber, @Nullable Entry answer) throws IOException {
            Entry entry = answer != null && withAttributes
                    ? registrar.registerCached(new Link(directoryId, name), answer, movesBefore)
                    : null;
            sink.add(name, cookie, type, inodeNumber, entry);
            isEmpty = false;
        }
    }
}
