package io.balefs.sys;

import java.util.ArrayList;
import java.util.List;

/**
 * An inotify instance that reports the next open of chosen files, by any process on this node. Any thread may add and
 * remove watches, and one thread at a time may wait.
 */
public final class OpenWatches implements AutoCloseable {
    /** What {@link #await} reports in place of a watch when the files' filesystem has been unmounted. */
    public static final int UNMOUNTED = -2;

    private static final int IN_OPEN = 0x20;
    private static final int IN_UNMOUNT = 0x2000;
    private static final int IN_ONESHOT = 0x80000000;

    private final Inotify instance;

    private OpenWatches(Inotify instance) {
        this.instance = instance;
    }

    public static OpenWatches create() throws ErrnoException {
        return new OpenWatches(new Inotify(0, NativeBuffer.PAGE_BYTES));
    }

    /** Watches a file until its next open, and returns the number of the watch. A file has only one watch. */
    public int add(String path) throws ErrnoException {
        return instance.add(path, IN_OPEN | IN_ONESHOT);
    }

    /** Ends a watch. Returns false if it had ended already. */
    public boolean remove(int watch) {
        try {
            instance.remove(watch);
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** Waits for events, and returns the watches whose files have been opened. The list may be empty. */
    public List<Integer> await() throws ErrnoException {
        List<Integer> opened = new ArrayList<>();
        instance.read((watch, mask) -> {
            if ((mask & (IN_OPEN | IN_UNMOUNT)) != 0) {
                opened.add((mask & IN_UNMOUNT) != 0 ? UNMOUNTED : watch);
            }
        });
        return opened;
    }

    /** A thread that is waiting stays there until the process ends. */
    @Override
    public void close() {
        instance.close();
    }
}
