package io.balefs.vfs.read;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import io.balefs.cache.DataCache;
import io.balefs.cache.prefetch.PrefetchBudget;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.sys.Attributes;
import io.balefs.sys.Name;
import io.balefs.util.MemoryBudget;
import io.balefs.util.NeverRestarts;
import io.balefs.util.Tuning;
import io.balefs.vfs.api.Entry;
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
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Prefetches the other small files of a directory that is being read heavily, where there is no pack to do that job.
 * Readers report their reads from any thread. The fetching runs as tasks of the daemon's {@link PrefetchScheduler}, and
 * each task has one request at the source at a time.
 *
 * <p>A file that is prefetched and never read is a request that the job would not have made without balefs. So
 * prefetching spends credit: four reads earn one file, and a prefetched file earns itself back when it is read. Beyond
 * a first allowance, the source therefore opens at most a quarter more files than the job reads.
 *
 * <p>Busy directories take turns, with a batch of names each. So the tasks are in different directories whenever there
 * are enough directories, which matters on clients that look up only one name of a directory at a time.
 */
public final class DirectoryPrefetcher {
    private static final int READS_OF_A_BUSY_DIRECTORY = 12;
    private static final int READS_TO_EARN_A_FILE = 4;
    private static final long FILES_ALLOWED_AT_FIRST = 64;
    private static final int FILES_PER_TURN = 32;

    /** A turn reads a batch of the directory's listing, which costs too much to do for every single file. */
    private static final int FILES_TO_START_A_TURN = 16;

    /** No directory has this {@code validFrom}. */
    private static final long NOT_FINISHED = -1;

    private final PrefetchScheduler.@Nullable Queue turns;
    private final DataCache dataCache;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final SmallFileLoader smallFiles;

    /** The credit, counted in reads. */
    private final PrefetchBudget budget;

    /** The cache ids of the files that have been prefetched and not read yet. */
    private final Cache<Long, Boolean> unread;

    /** A directory's progress lasts for as long as its object does. */
    private final Cache<Directory, Progress> progressByDirectory =
            Caffeine.newBuilder().weakKeys().executor(Runnable::run).build();

    private final LongAdder prefetchedFiles = new LongAdder();

    /** How far one directory has got. Only the turn that set {@code queued} moves the cookie. */
    private static final class Progress {
        final AtomicInteger reads = new AtomicInteger();
        final AtomicBoolean queued = new AtomicBoolean();
        volatile long cookie = DirectoryLister.START_COOKIE;

        /** Set when the data cache has refused a file, and cleared by the next read. */
        volatile boolean paused;

        /** The directory's {@code validFrom} when its end was last reached. It starts over only after a change. */
        volatile long finishedAtValidFrom = NOT_FINISHED;
    }

    /** {@code turns} is null for a mount that prefetches nothing. The caller closes the queue. */
    public DirectoryPrefetcher(
            PrefetchScheduler.@Nullable Queue turns,
            DataCache dataCache,
            MetadataCache metadata,
            FreshnessPolicy freshnessPolicy,
            DirectoryLister lister,
            SmallFileLoader smallFiles,
            MemoryBudget.Share memory) {
        this.turns = turns;
        this.dataCache = dataCache;
        this.metadata = metadata;
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.smallFiles = smallFiles;
        long maxUnreadFiles = Tuning.CURRENT.unreadPrefetchedFiles();
        budget = new PrefetchBudget(
                FILES_ALLOWED_AT_FIRST * READS_TO_EARN_A_FILE, maxUnreadFiles * READS_TO_EARN_A_FILE);
        unread = memory.limit(Caffeine.newBuilder()
                .maximumSize(maxUnreadFiles)
                .executor(Runnable::run)
                .build());
    }

    public long prefetchedFiles() {
        return prefetchedFiles.sum();
    }

    /** A reader has to fetch a small file of this directory from the source. */
    void noteSourceRead(Directory directory, long cacheId) {
        noteRead(directory, unread.asMap().remove(cacheId) != null);
    }

    /**
     * A reader has found a small file at hand. That counts only if the file was prefetched, not if it was always there.
     */
    void noteCachedRead(Directory directory, long cacheId) {
        if (unread.asMap().remove(cacheId) != null) {
            noteRead(directory, true);
        }
    }

    private void noteRead(Directory directory, boolean wasPrefetched) {
        if (turns == null) {
            return;
        }
        budget.earn(wasPrefetched ? READS_TO_EARN_A_FILE + 1 : 1);
        Progress progress = requireNonNull(progressByDirectory.get(directory, unused -> new Progress()));
        if (progress.reads.incrementAndGet() >= READS_OF_A_BUSY_DIRECTORY
                && budget.covers(FILES_TO_START_A_TURN * READS_TO_EARN_A_FILE)
                && progress.finishedAtValidFrom != directory.validFrom()) {
            progress.paused = false;
            queueTurn(turns, directory, progress);
        }
    }

    @NeverRestarts("a prefetch thread takes the turn")
    private void queueTurn(PrefetchScheduler.Queue queue, Directory directory, Progress progress) {
        if (progress.queued.compareAndSet(false, true) && !queue.offer(() -> takeTurn(queue, directory, progress))) {
            progress.queued.set(false);
        }
    }

    private void takeTurn(PrefetchScheduler.Queue queue, Directory directory, Progress progress) {
        List<Name> names = new ArrayList<>();
        boolean more = false;
        try {
            more = !progress.paused
                    && !freshnessPolicy.isChanging(directory)
                    && chooseNames(directory, progress, names);
        } catch (IOException e) {
            progress.reads.set(0); // readers report the source's errors for themselves
        } finally {
            progress.queued.set(false);
        }
        if (more) {
            queueTurn(queue, directory, progress);
        }
        for (Name name : names) {
            if (!progress.paused && !queue.isClosed()) {
                prefetch(new Location(directory, name), progress);
            }
        }
    }

    /**
     * Adds the next names to fetch. Returns false at the end of the directory or of the credit; a read then resumes.
     */
    private boolean chooseNames(Directory directory, Progress progress, List<Name> names) throws IOException {
        freshnessPolicy.ensureFresh(directory);
        long validFrom = directory.validFrom();
        List<DirectoryLister.Item> items = lister.itemsAfter(directory, progress.cookie);
        if (items.isEmpty()) {
            progress.finishedAtValidFrom = validFrom;
            progress.cookie = DirectoryLister.START_COOKIE;
            progress.reads.set(0);
            return false;
        }
        for (int i = 0; i < items.size() && names.size() < FILES_PER_TURN; i++) {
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
        return !file.isLarge() && smallFiles.isWorthFetching(file, location);
    }

    private void prefetch(Location location, Progress progress) {
        try {
            Node node = metadata.known(location.directory(), location.name());
            if (node == null) {
                Entry entry = freshnessPolicy.lookup(location.directory(), location.name());
                node = entry.exists() ? metadata.node(entry.id()) : null;
            }
            if (node instanceof FileNode file && isWanted(file, location)) {
                if (dataCache.spendOnPrefetch(file.attributes().size())) {
                    unread.put(file.cacheId(), true);
                    smallFiles.prefetch(file, location);
                    prefetchedFiles.increment();
                    return;
                }
                progress.paused = true;
            }
            budget.earn(READS_TO_EARN_A_FILE); // nothing was fetched; most often a reader has got to the file first
        } catch (IOException e) {
            // A reader that wants this file will meet the error, and report it.
        }
    }
}
