package io.balefs.mount.client;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.OpenWatches;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a read plan a bounded distance ahead of its reader. The files of a plan are numbered from 0. The daemon never hears
 * of a read that the kernel answers, so the reader's position comes from inotify: some of the files are <em>markers</em>,
 * and when any process opens a marker, the reader has got that far. Any thread may call.
 */
final class PlanWindow implements AutoCloseable {
    /** Markers are placed far ahead of the fetching, so that a reader which has overtaken it is found too. */
    private static final int MAX_MARKERS = 1024;

    private static final int MAX_FILES_PER_MARKER = 64;
    private static final int MIN_MARKERS_IN_WINDOW = 16;

    /** A plan whose reader has been still for this long gives up. */
    private static final long ABANDONED_NANOS = TimeUnit.HOURS.toNanos(1);

    private final long maxFiles;
    private final long maxBytes;
    private final OpenWatches watches;

    /** The markers that the reader has yet to reach: the number of each one's watch, by the number of its file. */
    @GuardedBy("this")
    private final NavigableMap<Long, Integer> markers = new TreeMap<>();

    @GuardedBy("this")
    private final Map<Integer, Long> markerOfWatch = new HashMap<>();

    /** The sizes of the files that have been fetched and that the reader has yet to reach, by number. */
    @GuardedBy("this")
    private final NavigableMap<Long, Long> aheadSizes = new TreeMap<>();

    @GuardedBy("this")
    private long aheadBytes;

    @GuardedBy("this")
    private long position = -1;

    @GuardedBy("this")
    private long movedAtNanos = System.nanoTime();

    @GuardedBy("this")
    private @Nullable String whyStopped;

    private PlanWindow(long maxFiles, long maxBytes, OpenWatches watches) {
        this.maxFiles = maxFiles;
        this.maxBytes = maxBytes;
        this.watches = watches;
    }

    static PlanWindow open(long maxFiles, long maxBytes) throws IOException {
        PlanWindow window;
        try {
            window = new PlanWindow(maxFiles, maxBytes, OpenWatches.create());
        } catch (ErrnoException e) {
            throw new UserError("cannot use inotify to follow the reader (see fs.inotify.max_user_instances)", e);
        }
        Threads.start("balefs-plan-watch", window::followReader);
        return window;
    }

    /** After how many more files the next marker is due, if they are of this size. */
    long filesPerMarker(long fileBytes) {
        return Math.max(1, Math.min(MAX_FILES_PER_MARKER, maxBytes / MIN_MARKERS_IN_WINDOW / Math.max(1, fileBytes)));
    }

    /** Makes a file a marker, after waiting until fewer are out. Returns false if the file is a marker already. */
    synchronized boolean mark(long number, String path) throws IOException {
        while (markers.size() >= MAX_MARKERS) {
            awaitReader();
        }
        return watch(number, path);
    }

    @GuardedBy("this")
    private boolean watch(long number, String path) throws UserError {
        try {
            int watch = watches.add(path);
            if (markerOfWatch.putIfAbsent(watch, number) != null) {
                return false;
            }
            markers.put(number, watch);
            return true;
        } catch (ErrnoException e) {
            if (e.is(Errno.ENOSPC)) {
                throw new UserError("cannot use inotify to follow the reader; raise fs.inotify.max_user_watches");
            }
            return false;
        }
    }

    /**
     * Waits until a file is within the window, counts it against the window, and returns how many of its bytes to fetch. The
     * reader can always be followed up to the first marker.
     */
    synchronized long admit(long number, long fileBytes) throws IOException {
        long bytes = Math.min(fileBytes, maxBytes / 2);
        while (!markers.isEmpty()
                && number > markers.firstKey()
                && (number - position > maxFiles || aheadBytes + bytes > maxBytes)) {
            awaitReader();
        }
        if (number > position) {
            aheadSizes.put(number, bytes);
            aheadBytes += bytes;
        }
        return bytes;
    }

    /** Whether the reader is known to have got as far as a file. */
    synchronized boolean hasPassed(long number) {
        return number <= position;
    }

    /** Waits until the reader has got as far as a file, unless no marker would show that. */
    synchronized void awaitPassing(long number) throws IOException {
        while (markers.ceilingKey(number) != null && number > position) {
            awaitReader();
        }
    }

    @GuardedBy("this")
    @SuppressWarnings("WaitNotInLoop") // each caller has the loop
    private void awaitReader() throws IOException {
        if (whyStopped == null && System.nanoTime() - movedAtNanos > ABANDONED_NANOS) {
            whyStopped = "no process has read the planned files for an hour";
        }
        if (whyStopped != null) {
            throw new UserError(whyStopped);
        }
        try {
            wait(TimeUnit.SECONDS.toMillis(1));
        } catch (InterruptedException e) {
            throw Threads.interrupted();
        }
    }

    /** Opens a file for the plan itself, which must not count as the reader's open. */
    Fd openUnnoticed(long number, String path, int flags) throws IOException {
        boolean wasMarker = pauseWatch(number);
        try {
            return Fd.open(path, flags);
        } finally {
            if (wasMarker) {
                resumeWatch(number, path);
            }
        }
    }

    /** The file stays among the markers, so that the window stays shut meanwhile. */
    private synchronized boolean pauseWatch(long number) {
        Integer watch = markers.get(number);
        if (watch == null || !watches.remove(watch)) {
            return false;
        }
        markerOfWatch.remove(watch);
        return true;
    }

    private synchronized void resumeWatch(long number, String path) throws UserError {
        if (markers.remove(number) != null && !watch(number, path)) {
            notifyAll();
        }
    }

    private void followReader() {
        try {
            while (true) {
                watches.await().forEach(this::noteOpened);
            }
        } catch (ErrnoException e) {
            stop("cannot follow the reader: " + e.getMessage());
        }
    }

    private synchronized void noteOpened(int watch) {
        Long number = markerOfWatch.remove(watch);
        if (watch == OpenWatches.UNMOUNTED) {
            stop("the mount has been unmounted");
        } else if (number != null && number > position) {
            position = number;
            movedAtNanos = System.nanoTime();
            Map<Long, Integer> passed = markers.headMap(number, true);
            for (int skipped : passed.values()) {
                watches.remove(skipped);
                markerOfWatch.remove(skipped);
            }
            passed.clear();
            Map<Long, Long> read = aheadSizes.headMap(number, true);
            aheadBytes -= read.values().stream().mapToLong(Long::longValue).sum();
            read.clear();
            notifyAll();
        }
    }

    /** Fails every wait, now and later. */
    private synchronized void stop(String reason) {
        whyStopped = whyStopped != null ? whyStopped : reason;
        notifyAll();
    }

    @Override
    public void close() {
        stop("the plan has ended");
        watches.close();
    }
}
