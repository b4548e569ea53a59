package io.balefs.writable;

import io.balefs.source.PosixSource;
import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Credentials;
import io.balefs.sys.Dirents;
import io.balefs.sys.Fd;
import io.balefs.vfs.DirectorySink;
import java.io.IOException;

/** A handle's position in a directory of the source, with the entries that have been read but not yet passed on. */
public final class ListingCursor implements AutoCloseable {
    private static final int BATCH_BYTES = 64 * 1024;

    private final Dirents entries = new Dirents(BATCH_BYTES);
    private long position;

    /** Adds the entries after a cookie, from at most one batch. */
    synchronized void read(PosixSource source, Fd directory, Credentials user, long cookie, DirectorySink sink)
            throws IOException {
        int device = source.version(directory, Fd.DONT_SYNC, user).device();
        if (cookie != position || cookie == 0) {
            entries.seek(directory, cookie);
            position = cookie;
        }
        if (entries.isEmpty()) {
            source.call(Call.LIST, directory, user, () -> entries.fill(directory));
        }
        for (; !entries.isEmpty(); entries.advance()) {
            Dirents.Dirent next = entries.peek();
            if (!sink.fits(next.name())) {
                break;
            }
            sink.add(next.name(), next.cookie(), next.type(), Attributes.visibleInode(device, next.inode()), null);
            position = next.cookie();
        }
    }

    /** Unmaps the buffer, so no read may be running or follow. */
    @Override
    public void close() {
        entries.close();
    }
}
