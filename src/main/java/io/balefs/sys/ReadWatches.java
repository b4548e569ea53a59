package io.balefs.sys;

/**
 * An inotify instance that counts the reads of the files in chosen directories, by any process on this node. The kernel
 * merges reads of one file that follow each other, and drops events beyond its queue's length, so the count is a lower
 * bound. Reads through a memory map are not seen. One thread at a time may call.
 */
public final class ReadWatches implements AutoCloseable {
    private static final int IN_ACCESS = 1;

    /** struct inotify_event: i32 watch, u32 mask, u32 cookie, u32 length of the name that follows. */
    private static final int EVENT_BYTES = 16;

    private final Fd instance;
    private final NativeBuffer events = NativeBuffer.allocate(64 << 10);

    private ReadWatches(Fd instance) {
        this.instance = instance;
    }

    public static ReadWatches create() throws ErrnoException {
        return new ReadWatches(new Fd((int) Syscall.INOTIFY_INIT1.call(Fd.O_CLOEXEC | Fd.O_NONBLOCK)));
    }

    public void add(String directory) throws ErrnoException {
        Syscall.INOTIFY_ADD_WATCH.call(instance.number(), CallBuffer.begin().string(directory), IN_ACCESS);
    }

    /**
     * Returns the reads since the last call. Listing a directory does not count, since its event has a further flag.
     */
    public long takeCount() throws ErrnoException {
        long count = 0;
        for (int length = events.capacity(); length > events.capacity() / 2; ) {
            length = readEvents();
            for (int at = 0; at < length; at += EVENT_BYTES + events.bytes().getInt(at + 12)) {
                count += events.bytes().getInt(at + 4) == IN_ACCESS ? 1 : 0;
            }
        }
        return count;
    }

    private int readEvents() throws ErrnoException {
        try {
            return instance.read(events, 0, events.capacity());
        } catch (ErrnoException e) {
            if (e.is(Errno.EAGAIN)) {
                return 0;
            }
            throw e;
        }
    }

    @Override
    public void close() {
        instance.close();
    }
}
