package io.balefs.sys;

/**
 * An inotify instance that counts the reads of the files in chosen directories, by any process on this node. The kernel
 * merges reads of one file that follow each other, and drops events beyond its queue's length, so the count is a lower
 * bound. Reads through a memory map are not seen. One thread at a time may call.
 */
public final class ReadWatches implements AutoCloseable {
    private static final int IN_ACCESS = 1;
    private static final int BUFFER_BYTES = 64 << 10;

    private final Inotify instance;

    /** The reads that {@link #takeCount} has found so far. */
    private long count;

    private ReadWatches(Inotify instance) {
        this.instance = instance;
    }

    public static ReadWatches create() throws ErrnoException {
        return new ReadWatches(new Inotify(Fd.O_NONBLOCK, BUFFER_BYTES));
    }

    public void add(String directory) throws ErrnoException {
        instance.add(directory, IN_ACCESS);
    }

    /**
     * Returns the reads since the last call. Listing a directory does not count, since its event has a further flag.
     */
    public long takeCount() throws ErrnoException {
        count = 0;
        int length;
        do {
            length = readEvents();
        } while (length > BUFFER_BYTES / 2);
        return count;
    }

    private int readEvents() throws ErrnoException {
        try {
            return instance.read((watch, mask) -> count += mask == IN_ACCESS ? 1 : 0);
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
