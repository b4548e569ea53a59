package io.balefs.vfs.read;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.prefetch.PrefetchBudget;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.vfs.Entry;
import io.balefs.vfs.Layers;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;

/**
 * Fetches the other small files of a directory that is being read heavily, where there is no pack to do that job. Each
 * thread has one request at the source at a time.
 *
 * <p>A file that is fetched and never read is a request that the raw path would not have made. So fetching spends credit:
 * four reads earn one file, and a file that was fetched ahead earns itself back when it is read. Beyond a first allowance,
 * the source therefore opens at most a quarter more files than the job reads.
 *
 * <p>Busy directories take turns, a batch of names each. So the threads are in different directories whenever there are
 * enough of those, which matters on clients that look up only one name of a directory at a time.
 */
public final class DirectoryPrefetcher implements AutoCloseable {
    private static final int READS_OF_A_BUSY_DIRECTORY = 12;
    private static final int READS_TO_EARN_A_FILE = 4;
    private static final long FILES_ALLOWED_AT_FIRST = 64;
    private static final long MAX_FILES_EARNED = 100_000;
    private static final int FILES_A_TURN = 32;

    /** A turn reads a batch of the directory's listing, which costs too much to do for every single file. */
    private static final int FILES_TO_START_A_TURN = 16;

    private static final int WAITING_DIRECTORIES = 4096;

    private final boolean enabled;
    private final ThreadPoolExecutor fetchers;
    /** Is counted in reads. */
    private final PrefetchBudget budget =
            new PrefetchBudget(FILES_ALLOWED_AT_FIRST * READS_TO_EARN_A_FILE, MAX_FILES_EARNED * READS_TO_EARN_A_FILE);

    /** The ids of the files that have been fetched ahead and not read yet. */
    private final Cache<Long, Boolean> unread = Caffeine.newBuilder()
            .maximumSize(MAX_FILES_EARNED)
            .executor(Runnable::run)
            .build();

    private final LongAdder fetched = new LongAdder();
    private final DataCache dataCache;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final FileReads reads;

    /** How far one directory has got. Only the turn that set {@code queued} moves the cookie. */
    public static final class Progress {
        private final AtomicInteger reads = new AtomicInteger();
        private final AtomicBoolean queued = new AtomicBoolean();
        private volatile long cookie;
        private volatile boolean starved;
        private volatile long finishedAtFloor = -1;
    }

    public DirectoryPrefetcher(
            int threads, Layers layers, FreshnessPolicy freshnessPolicy, DirectoryLister lister, FileReads reads) {
        this.enabled = threads > 0;
        this.dataCache = layers.dataCache();
        this.metadata = layers.metadata();
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.reads = reads;
        fetchers = Threads.pool("balefs-fetch-ahead", Math.max(1, threads), WAITING_DIRECTORIES);
    }

    public long fetchedFiles() {
        return fetched.sum();
    }

    /** A reader has taken a small file from this directory. A file that was cached all along starts nothing. */
    public void noteRead(Directory directory, long id, boolean fromSource) {
        boolean wasFetchedAhead = unread.asMap().remove(id) != null;
        if (!fromSource && !wasFetchedAhead) {
            return;
        }
        Progress progress = directory.fetched;
        budget.earn(wasFetchedAhead ? READS_TO_EARN_A_FILE + 1 : 1);
        if (enabled
                && progress.reads.incrementAndGet() >= READS_OF_A_BUSY_DIRECTORY
                && budget.covers(FILES_TO_START_A_TURN * READS_TO_EARN_A_FILE)
                && progress.finishedAtFloor != directory.validFrom()) {
            progress.starved = false;
            queueTurn(directory);
        }
    }

    private void queueTurn(Directory directory) {
        if (directory.fetched.queued.compareAndSet(false, true)) {
            try {
                fetchers.execute(() -> takeTurn(directory));
            } catch (RejectedExecutionException e) {
                directory.fetched.queued.set(false);
            }
        }
    }

    private void takeTurn(Directory directory) {
        Progress progress = directory.fetched;
        List<Name> names = new ArrayList<>();
        boolean more = false;
        try {
            more = !progress.starved && !freshnessPolicy.isChanging(directory) && choose(directory, names);
        } catch (IOException e) {
            progress.reads.set(0); // readers report the source's errors for themselves
        } finally {
            progress.queued.set(false);
        }
        if (more) {
            queueTurn(directory);
        }
        for (Name name : names) {
            if (!progress.starved && !fetchers.isShutdown()) {
                fetch(directory, name);
            }
        }
    }

    /** Picks the next names to fetch. Returns false at the end, or without credit; the next read then resumes. */
    private boolean choose(Directory directory, List<Name> names) throws IOException {
        Progress progress = directory.fetched;
        freshnessPolicy.ensureFresh(directory);
        long floor = directory.validFrom();
        List<DirectoryLister.Item> items = lister.after(directory, progress.cookie);
        if (items.isEmpty()) {
            progress.finishedAtFloor = floor;
            progress.cookie = 0;
            progress.reads.set(0);
            return false;
        }
        for (int i = 0; i < items.size() && names.size() < FILES_A_TURN; i++) {
            DirectoryLister.Item item = items.get(i);
            if (isCandidate(directory, item)) {
                if (!budget.spend(READS_TO_EARN_A_FILE, 0)) {
                    return false;
                }
                names.add(item.name());
            }
            progress.cookie = item.name().hash();
        }
        return true;
    }

    private boolean isCandidate(Directory directory, DirectoryLister.Item item) {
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
            Node node = metadata.known(directory, name);
            if (node == null) {
                Entry entry = freshnessPolicy.lookup(directory, name);
                node = entry.exists() ? metadata.node(entry.id()) : null;
            }
            Location location = new Location(directory, name);
            if (node instanceof FileNode file && isWanted(file, location)) {
                if (dataCache.spendOnPrefetch(file.attributes().size())) {
                    unread.put(file.id(), true);
                    reads.fetchSmall(file, location);
                    fetched.increment();
                    return;
                }
                directory.fetched.starved = true;
            }
            budget.earn(READS_TO_EARN_A_FILE); // nothing was fetched; most often a reader has got to the file first
        } catch (IOException e) {
            // A reader that wants this file will meet the error, and report it.
        }
    }

    @Override
    public void close() {
        Threads.stop(fetchers);
    }
}
