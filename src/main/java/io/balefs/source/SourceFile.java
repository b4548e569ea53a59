package io.balefs.source;

import io.balefs.source.SourceMetrics.Call;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.FdCache;
import io.balefs.util.MayRestart;
import io.balefs.util.Tuning;
import java.io.IOException;

/**
 * A file open for reading on the source. Threads may share it. If it was opened with O_DIRECT, this class does the
 * aligning, so callers may read any range.
 */
public final class SourceFile implements FdCache.OpenFile {
    /** Lustre wants direct reads aligned to the machine's real page. */
    private static final int PAGE = NativeBuffer.SYSTEM_PAGE_BYTES;

    private static final int BOUNCE_BYTES = Tuning.CURRENT.scratchBufferBytes() + PAGE;

    /** Takes the direct reads whose range or buffer is not aligned. */
    private static final ThreadLocal<NativeBuffer> BOUNCE =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(BOUNCE_BYTES));

    private final Fd fd;
    private final SourcePath path;
    private final int rootDevice;
    private final boolean stableInodes;
    private final SourceMetrics metrics;
    private volatile boolean direct;

    SourceFile(Fd fd, SourcePath path, int rootDevice, boolean direct, boolean stableInodes, SourceMetrics metrics) {
        this.fd = fd;
        this.path = path;
        this.rootDevice = rootDevice;
        this.direct = direct;
        this.stableInodes = stableInodes;
        this.metrics = metrics;
    }

    /** The attributes that make up a version. With {@code sync} they come from the server. */
    @MayRestart
    public Attributes version(boolean sync) throws IOException {
        return metrics.measure(
                sync ? Call.STAT : Call.FSTAT, path, () -> fd.version(sync ? Fd.FORCE_SYNC : 0, rootDevice));
    }

    /** Whether the file still has the bytes of that version. Being unlinked moves ctime, but changes no byte. */
    public boolean holds(Attributes expected, boolean sync) throws IOException {
        return isVersion(version(sync), expected);
    }

    /** As {@link #holds}, for attributes that the caller has just got from {@link #version}. */
    public boolean isVersion(Attributes now, Attributes expected) {
        if (stableInodes && now.inode() != expected.inode()) {
            return false;
        }
        return now.sameVersionIgnoringInode(expected)
                || (now.links() == 0 && now.inode() == expected.inode() && now.sameData(expected));
    }

    /**
     * Reads the whole file, and returns whether the bytes are those of the expected version. The buffer needs a spare
     * page.
     */
    public boolean readWhole(Attributes expected, NativeBuffer into, int at, boolean sync) throws IOException {
        // A write moves the timestamps before it changes a byte, so a check afterwards catches any write that was read.
        return readsAsFileOf((int) expected.size(), into, at) && holds(expected, sync);
    }

    /** Reads the whole file; returns false unless it is a file of this size. The buffer needs a page to spare. */
    @MayRestart
    public boolean readsAsFileOf(int size, NativeBuffer into, int at) throws IOException {
        try {
            return read(0, into, at, size + 1) == size;
        } catch (ErrnoException e) {
            if (e.is(Errno.EISDIR) || e.is(Errno.ESPIPE)) {
                return false;
            }
            throw e;
        }
    }

    /** When the file was made, as far as the client knows; otherwise 0. */
    long birthNanos() {
        return fd.birthNanos();
    }

    /** An extended attribute; empty if there is none. */
    @MayRestart
    public byte[] xattr(String name) throws IOException {
        return metrics.measure(Call.XATTR, path, () -> fd.xattr(name));
    }

    /**
     * Reads until the range is full or the file ends, and returns the count. The buffer may be overwritten up to the
     * next multiple of 4 KiB after the range.
     */
    @MayRestart
    public int read(long offset, NativeBuffer into, int at, int length) throws IOException {
        int done = 0;
        while (done < length) {
            int count = readSome(offset + done, into, at + done, length - done);
            done += count;
            // A direct read is short only at the end of the file, and asking again would cost a round trip.
            if (count == 0 || (direct && (offset + done) % PAGE != 0)) {
                break;
            }
        }
        return done;
    }

    private int readSome(long offset, NativeBuffer into, int at, int length) throws IOException {
        if (!direct) {
            return pread(offset, into, at, length);
        }
        int skip = (int) (offset % PAGE);
        int span = (skip + length + PAGE - 1) & -PAGE;
        try {
            // Callers leave room for rounding up to 4 KiB, which is less than a page on some machines.
            boolean fits = span - length < NativeBuffer.PAGE_BYTES && at + span <= into.capacity();
            if (skip == 0 && into.address(at) % PAGE == 0 && fits) {
                return Math.min(length, pread(offset, into, at, span));
            }
            NativeBuffer bounce = BOUNCE.get();
            int count = pread(offset - skip, bounce, 0, Math.min(span, BOUNCE_BYTES));
            int useful = Math.max(0, Math.min(length, count - skip));
            bounce.copyTo(skip, into, at, useful);
            return useful;
        } catch (ErrnoException e) {
            if (!e.is(Errno.EINVAL)) {
                throw e;
            }
            // The source took O_DIRECT but wants another alignment.
            fd.setStatusFlags(0);
            direct = false;
            return pread(offset, into, at, length);
        }
    }

    private int pread(long offset, NativeBuffer into, int at, int length) throws IOException {
        int count = metrics.measure(Call.READ, path, () -> fd.readAt(offset, into, at, length));
        metrics.addBytesRead(count);
        return count;
    }

    @Override
    public void close() {
        fd.close();
    }
}
