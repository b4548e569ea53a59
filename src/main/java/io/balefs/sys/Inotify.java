package io.balefs.sys;

/**
 * An instance of inotify, through which the kernel reports what happens to chosen files. Any thread may add and remove
 * watches, and one thread at a time may read.
 */
final class Inotify implements AutoCloseable {
    /** struct inotify_event: i32 watch, u32 mask, u32 cookie, u32 length of the name that follows. */
    private static final int EVENT_BYTES = 16;

    private final Fd instance;
    private final NativeBuffer events;

    interface Listener {
        /** {@code watch} is the number that {@link #add} returned, and {@code mask} says what has happened. */
        void onEvent(int watch, int mask);
    }

    /** {@code flags} is 0 or {@link Fd#O_NONBLOCK}. One read takes at most {@code bufferBytes} of events. */
    Inotify(int flags, int bufferBytes) throws ErrnoException {
        instance = new Fd((int) Syscall.INOTIFY_INIT1.call(Fd.O_CLOEXEC | flags));
        events = NativeBuffer.allocate(bufferBytes);
    }

    /** Watches a path for the events in the mask, and returns the number of the watch. */
    int add(String path, int mask) throws ErrnoException {
        return (int) Syscall.INOTIFY_ADD_WATCH.call(
                instance.number(), CallBuffer.begin().string(path), Integer.toUnsignedLong(mask));
    }

    void remove(int watch) throws ErrnoException {
        Syscall.INOTIFY_RM_WATCH.call(instance.number(), watch);
    }

    /** Reads once, gives each event to the listener, and returns the number of bytes read. */
    int read(Listener listener) throws ErrnoException {
        int length = instance.read(events, 0, events.capacity());
        for (int at = 0; at < length; at += EVENT_BYTES + events.bytes().getInt(at + 12)) {
            listener.onEvent(events.bytes().getInt(at), events.bytes().getInt(at + 4));
        }
        return length;
    }

    @Override
    public void close() {
        instance.close();
    }
}
