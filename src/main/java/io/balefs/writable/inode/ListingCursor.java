package io.balefs.writable.inode;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Dirents;
import io.balefs.sys.Fd;
import io.balefs.util.MayRestart;
import io.balefs.vfs.api.DirectorySink;
import java.io.IOException;

/**
 * A handle's position in a directory of the source, with the entries that have been read from the source but not yet
 * passed to the kernel. A cookie is the source's token for the position after an entry.
 */
public final class ListingCursor {
    private static final int BATCH_BYTES = 64 * 1024;
    private static final long START_COOKIE = 0;

    /** Only {@link #close} touches this without the monitor. */
    private final Dirents batch = new Dirents(BATCH_BYTES);

    @GuardedBy("this")
    private long position = START_COOKIE;

    ListingCursor() {}

    /** Adds the entries after a cookie, from at most one batch. Going back to the start reads the directory anew. */
    @MayRestart
    public synchronized void read(PosixSource source, Fd directory, Credentials user, long cookie, DirectorySink sink)
            throws IOException {
        int device = source.version(directory, Fd.DONT_SYNC, user).device();
        if (cookie != position || cookie == START_COOKIE) {
            batch.seek(directory, cookie);
            position = cookie;
        }
        if (batch.isEmpty()) {
            source.call(Call.LIST, directory, user, () -> batch.fill(directory));
        }
        for (; !batch.isEmpty(); batch.advance()) {
            Dirents.Dirent next = batch.peek();
            if (!sink.fits(next.name())) {
                break;
            }
            sink.add(next.name(), next.cookie(), next.type(), Attributes.visibleInode(device, next.inode()), null);
            position = next.cookie();
        }
    }

    /** Unmaps the buffer, so no {@link #read} may be running or follow. */
    void close() {
        batch.close();
    }
}
