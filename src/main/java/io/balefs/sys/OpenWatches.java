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

    /** struct inotify_event: i32 watch, u32 mask, u32 cookie, u32 length of the name that follows. */
    private static final int EVENT_BYTES = 16;

    private final Fd instance;
    private final NativeBuffer events = NativeBuffer.allocate(NativeBuffer.PAGE_BYTES);

    private OpenWatches(Fd instance) {
        this.instance = instance;
    }

    public static OpenWatches create() throws ErrnoException {
        return new OpenWatches(new Fd((int) Syscall.INOTIFY_INIT1.call(Fd.O_CLOEXEC)));
    }

    /** Watches a file until its next open, and returns the number of the watch. A file has only one watch. */
    public int add(String path) throws ErrnoException {
        return (int) Syscall.INOTIFY_ADD_WATCH.call(
                instance.number(), CallBuffer.begin().string(path), Integer.toUnsignedLong(IN_OPEN | IN_ONESHOT));
    }

    /** Ends a watch. Returns false if it had ended already. */
    public boolean remove(int watch) {
        try {
            Syscall.INOTIFY_RM_WATCH.call(instance.number(), watch);
            return true;
        } catch (ErrnoException e) {
            return false;
        }
    }

    /** Waits for events, and returns the watches whose files have been opened. The list may be empty. */
    public List<Integer> await() throws ErrnoException {
        List<Integer> opened = new ArrayList<>();
        int length = instance.read(events, 0, events.capacity());
        for (int at = 0; at < length; at += EVENT_BYTES + events.bytes().getInt(at + 12)) {
            int mask = events.bytes().getInt(at + 4);
            if ((mask & (IN_OPEN | IN_UNMOUNT)) != 0) {
                opened.add((mask & IN_UNMOUNT) != 0 ? UNMOUNTED : events.bytes().getInt(at));
            }
        }
        return opened;
    }

    /** A thread that is waiting stays there until the process ends. */
    @Override
    public void close() {
        instance.close();
    }
}
