package io.balefs.vfs;

import io.balefs.stage.Credit;
import io.balefs.stage.Stage;
import io.balefs.sys.Attributes;
import io.balefs.sys.Errno;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Name;
import io.balefs.sys.Threads;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/**
 * Fetches the other small files of a directory that is being read heavily, where there is no pack to do that job. Each
 * file that a reader takes earns a few more, and each thread has one request at the source at a time.
 */
final class FetchAhead implements AutoCloseable {
    private static final int READS_OF_A_BUSY_DIRECTORY = 12;
    private static final int FILES_EARNED_BY_A_READ = 8;
    private static final long MOST_FILES_EARNED = 100_000;
    private static final int WAITING_DIRECTORIES = 4096;

    private final int threads;
    private final ThreadPoolExecutor walker = Threads.pool("balefs-fetch-walk", 1, WAITING_DIRECTORIES);
    private final ThreadPoolExecutor fetchers;
    private final Semaphore free;
    private final Credit files = new Credit(0, MOST_FILES_EARNED);
    private final LongAdder fetched = new LongAdder();
    private final Stage stage;
    private final Tree tree;
    private final Lookups lookups;
    private final Lister lister;
    private final Reads reads;

    /** How far one directory has got. */
    static final class Progress {
        private final AtomicInteger reads = new AtomicInteger();
        private final AtomicBoolean queued = new AtomicBoolean();
        private volatile long cookie;
        private volatile boolean starved;
        private volatile long finishedAtFloor = -1;
    }

    FetchAhead(int threads, Layers layers, Lookups lookups, Lister lister, Reads reads) {
        this.threads = threads;
        this.stage = layers.stage();
        this.tree = layers.tree();
        this.lookups = lookups;
        this.lister = lister;
        this.reads = reads;
        fetchers = Threads.pool("balefs-fetch-ahead", Math.max(1, threads), Math.max(1, threads));
        free = new Semaphore(threads);
    }

    long fetchedFiles() {
        return fetched.sum();
    }

    /** A reader has taken a small file from this directory. Only one that had to wait for the source starts anything. */
    void noteRead(Directory directory, boolean fromSource) {
        Progress progress = directory.fetched;
        files.earn(FILES_EARNED_BY_A_READ);
        if (threads == 0
                || !fromSource
                || progress.reads.incrementAndGet() < READS_OF_A_BUSY_DIRECTORY
                || progress.finishedAtFloor == directory.floor()
                || !progress.queued.compareAndSet(false, true)) {
            return;
        }
        try {
            walker.execute(() -> walk(directory));
        } catch (RejectedExecutionException e) {
            progress.queued.set(false);
        }
    }

    private void walk(Directory directory) {
        Progress progress = directory.fetched;
        progress.starved = false;
        try {
            long floor = directory.floor();
            for (List<Lister.Item> items = next(directory); !items.isEmpty(); items = next(directory)) {
                for (Lister.Item item : items) {
                    if (isCandidate(directory, item)) {
                        if (progress.starved || !files.spend(1, 0)) {
                            return; // the next miss in this directory resumes from here
                        }
                        free.acquire();
                        fetchers.execute(() -> fetch(directory, item.name()));
                    }
                    progress.cookie = item.name().hash();
                }
            }
            progress.finishedAtFloor = floor;
            progress.cookie = 0;
            progress.reads.set(0);
        } catch (IOException | RejectedExecutionException e) {
            progress.reads.set(0); // readers report the source's errors for themselves
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        } finally {
            progress.queued.set(false);
        }
    }

    private List<Lister.Item> next(Directory directory) throws IOException {
        free.acquireUninterruptibly();
        try {
            if (lookups.isChanging(directory)) {
                throw new ErrnoException(Errno.EAGAIN);
            }
            lookups.ensureFresh(directory);
            return lister.after(directory, directory.fetched.cookie);
        } finally {
            free.release();
        }
    }

    private boolean isCandidate(Directory directory, Lister.Item item) {
        if (item.node() == null) {
            return item.type() == Attributes.REGULAR || item.type() == 0;
        }
        return item.node() instanceof FileNode file && isWanted(file, new Location(directory, item.name()));
    }

    private boolean isWanted(FileNode file, Location location) {
        return !file.isLarge() && reads.isWorthFetching(file, location);
    }

    private void fetch(Directory directory, Name name) {
        try {
            Node node = tree.known(directory, name);
            if (node == null) {
                Entry entry = lookups.lookup(directory, name);
                node = entry.exists() ? tree.node(entry.id()) : null;
            }
            Location location = new Location(directory, name);
            if (node instanceof FileNode file && isWanted(file, location)) {
                if (stage.affords(file.attributes().size())) {
                    reads.fetchSmall(file, location);
                    fetched.increment();
                } else {
                    directory.fetched.starved = true;
                }
            }
        } catch (IOException e) {
            // A reader that wants this file will meet the error, and report it.
        } finally {
            free.release();
        }
    }

    @Override
    public void close() {
        Threads.stop(fetchers);
        Threads.stop(walker);
    }
}
