package io.balefs.fuse.kernel;

import io.balefs.fuse.wire.Wire;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.NativeBuffer;

/**
 * Answers INIT, the first request of a mount, in which the kernel offers features and the daemon chooses among them.
 */
final class Handshake {
    /**
     * Readahead, direct reads, writeback and RELEASE are background requests. Once this many are unanswered, further
     * ones wait in the kernel. For a daemon without CAP_SYS_ADMIN the kernel lowers the number to its max_user_bgreq,
     * which is about 330 for each GiB of memory (process_init_limits). {@link InterruptTracker} keeps readahead from
     * reaching that limit.
     */
    private static final short MAX_BACKGROUND = 16_384;

    /** With this many background requests unanswered, the kernel reads no further ahead than its callers have asked. */
    private static final short CONGESTION_THRESHOLD = 256;

    /** The most pages in one READ or WRITE. With 4 KiB pages that is 1 MiB, the default limit of the kernel. */
    private static final short MAX_PAGES = 256;

    /**
     * Only with AUTO_INVAL_DATA does the kernel refresh a directory's expired attributes before it reuses a cached
     * listing (fuse_readdir_cached).
     */
    private static final int ALWAYS_WANTED = Wire.FUSE_ASYNC_READ
            | Wire.FUSE_AUTO_INVAL_DATA
            | Wire.FUSE_DO_READDIRPLUS
            | Wire.FUSE_PARALLEL_DIROPS
            | Wire.FUSE_MAX_PAGES;

    /**
     * FUSE_DIRECT_IO_ALLOW_MMAP of Linux 6.6, as a bit of the second word of flags. FUSE_INIT_EXT is agreed only
     * together with this flag, so the first word, which the journal stores, tells both.
     */
    private static final int ALLOW_MMAP = 1 << 4;

    private Handshake() {}

    /** Whether the agreed flags let a file that was opened with FOPEN_DIRECT_IO have a shared mapping. */
    static boolean allowsMappingDirectFiles(int agreed) {
        return (agreed & Wire.FUSE_INIT_EXT) != 0;
    }

    /**
     * Builds the reply, and returns the first word of the agreed flags. With {@code acls}, a kernel without POSIX_ACL
     * is refused.
     */
    static int answer(Request request, int wanted, boolean acls, Reply reply) throws ErrnoException {
        int offered = request.u32(Wire.INIT_IN__FLAGS) & KernelFeatures.INIT_FLAGS;
        int agreed = offered & (ALWAYS_WANTED | wanted | (acls ? Wire.FUSE_POSIX_ACL : 0));
        if (request.u32(Wire.INIT_IN__MAJOR) < Wire.MAJOR || (acls && (agreed & Wire.FUSE_POSIX_ACL) == 0)) {
            throw new ErrnoException(Errno.EPROTO);
        }
        if ((agreed & Wire.FUSE_INIT_EXT) != 0 && (request.u32(Wire.INIT_IN__FLAGS2) & ALLOW_MMAP) == 0) {
            agreed &= ~Wire.FUSE_INIT_EXT;
        }
        int at = reply.append(Wire.INIT_OUT__SIZE);
        reply.bytes()
                .putInt(at + Wire.INIT_OUT__MAJOR, Wire.MAJOR)
                .putInt(at + Wire.INIT_OUT__MINOR, Wire.MINOR)
                .putInt(at + Wire.INIT_OUT__MAX_READAHEAD, request.u32(Wire.INIT_IN__MAX_READAHEAD))
                .putInt(at + Wire.INIT_OUT__FLAGS, agreed)
                .putInt(at + Wire.INIT_OUT__FLAGS2, allowsMappingDirectFiles(agreed) ? ALLOW_MMAP : 0)
                .putShort(at + Wire.INIT_OUT__MAX_BACKGROUND, MAX_BACKGROUND)
                .putShort(at + Wire.INIT_OUT__CONGESTION_THRESHOLD, CONGESTION_THRESHOLD)
                .putInt(
                        at + Wire.INIT_OUT__MAX_WRITE,
                        (agreed & Wire.FUSE_BIG_WRITES) != 0 ? RequestJournal.MAX_WRITE_BYTES : NativeBuffer.PAGE_BYTES)
                .putInt(at + Wire.INIT_OUT__TIME_GRAN, 1)
                .putShort(at + Wire.INIT_OUT__MAX_PAGES, MAX_PAGES);
        return agreed;
    }
}
