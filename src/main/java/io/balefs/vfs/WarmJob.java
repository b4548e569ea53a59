package io.balefs.vfs;

import static java.util.Objects.requireNonNull;

import io.balefs.cache.DataCache;
import io.balefs.cache.chunk.Blob;
import io.balefs.cache.prefetch.PrefetchScheduler;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.IoAction;
import io.balefs.sys.Name;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import io.balefs.vfs.api.Entry;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.MetadataCache;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.read.SmallFileLoader;
import io.balefs.vfs.read.UnpackedFiles;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * One run of {@code balefs warm}: fetches the metadata of paths and trees, and their data unless told not to. The work
 * is cut into steps, which run on the daemon's {@link PrefetchScheduler} at its lowest priority. One thread calls
 * {@link #run}, once; any other thread may ask for the progress or cancel.
 */
public final class WarmJob {
    private static final int MAX_REPORTED_ERRORS = 20;
    private static final int MAX_SYMLINKS = 40;
    private static final int LEVELS_PER_ROUND = 64;
    private static final long LARGE_FILE_STEP_BYTES = 4L * Blob.CHUNK_BYTES;

    private final PrefetchScheduler scheduler;
    private final MetadataCache metadata;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final DataCache dataCache;
    private final UnpackedFiles unpacked;
    private final SmallFileLoader smallFiles;
    private final boolean withData;
    private final long unusedSinceMillis;

    /** Has one party for {@link #run} and one for each step that has not ended. {@link #abort} terminates it. */
    private final Phaser pendingSteps = new Phaser(1);

    private final LongAdder foundFiles = new LongAdder();
    private final LongAdder doneFiles = new LongAdder();
    private final LongAdder cachedBytes = new LongAdder();
    private final LongAdder notCachedFiles = new LongAdder();
    private final LongAdder failedFiles = new LongAdder();
    private final List<String> missing = Collections.synchronizedList(new ArrayList<>());
    private final List<String> errors = Collections.synchronizedList(new ArrayList<>());

    /** Directories that wait for the next round, so that a deep tree cannot overflow a thread's stack. */
    private final Queue<Directory> deferred = new ConcurrentLinkedQueue<>();

    /** Null until the job runs, so that a job which is never run leaves nothing in the scheduler. */
    private volatile PrefetchScheduler.@Nullable Queue steps;

    private volatile boolean cancelled;

    /**
     * How far a run has got. The components are the keys of the JSON that the daemon sends.
     *
     * @param notCachedFiles files whose data did not fit, or may not be cached
     * @param missing the paths that were asked for and do not exist
     * @param errors the first few of {@code failedFiles}
     */
    public record Progress(
            long foundFiles,
            long doneFiles,
            long bytes,
            long notCachedFiles,
            long failedFiles,
            List<String> missing,
            List<String> errors) {}

    WarmJob(
            PrefetchScheduler scheduler,
            MetadataCache metadata,
            FreshnessPolicy freshnessPolicy,
            DirectoryLister lister,
            DataCache dataCache,
            UnpackedFiles unpacked,
            SmallFileLoader smallFiles,
            boolean withData,
            long unusedSinceMillis) {
        this.scheduler = scheduler;
        this.metadata = metadata;
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.dataCache = dataCache;
        this.unpacked = unpacked;
        this.smallFiles = smallFiles;
        this.withData = withData;
        this.unusedSinceMillis = unusedSinceMillis;
    }

    /** Warms paths below the root. Returns when all is done, or when the mount closes, which counts as a failure. */
    public void run(List<String> paths) {
        try (PrefetchScheduler.Queue queue = scheduler.newQueue(
                PrefetchScheduler.Priority.WARM, Tuning.CURRENT.warmRequests(), Tuning.CURRENT.warmBacklog())) {
            steps = queue;
            for (String path : paths) {
                fork(path, () -> warmPath(path));
            }
            for (pendingSteps.arriveAndAwaitAdvance(); !deferred.isEmpty(); pendingSteps.arriveAndAwaitAdvance()) {
                for (Directory next; (next = deferred.poll()) != null; ) {
                    Directory directory = next;
                    fork(directory.path(), () -> warmTree(directory));
                }
            }
        }
        if (pendingSteps.isTerminated()) {
            noteFailure("the mount was closed");
        }
    }

    /** Skips the steps that have not begun. {@link #run} returns when the others have ended. */
    public void cancel() {
        cancelled = true;
    }

    /**
     * As {@link #cancel}, but the running steps are interrupted, and {@link #run} does not wait for one that is stuck.
     */
    void abort() {
        cancelled = true;
        pendingSteps.forceTermination();
        PrefetchScheduler.Queue queue = steps;
        if (queue != null) {
            queue.close();
        }
    }

    public Progress progress() {
        return new Progress(
                foundFiles.sum(),
                doneFiles.sum(),
                cachedBytes.sum(),
                notCachedFiles.sum(),
                failedFiles.sum(),
                List.copyOf(missing),
                List.copyOf(errors));
    }

    /** Runs a step on another thread, or on this thread if the queue is full. {@code subject} names it in an error. */
    private void fork(Object subject, IoAction step) {
        pendingSteps.register();
        Runnable task = () -> {
            try {
                if (!cancelled) {
                    step.run();
                }
            } catch (IOException | RuntimeException e) {
                noteFailure(subject + ": " + e.getMessage());
            } finally {
                pendingSteps.arriveAndDeregister();
            }
        };
        if (!requireNonNull(steps).offer(task)) {
            task.run();
        }
    }

    private void noteFailure(String message) {
        failedFiles.increment();
        if (errors.size() < MAX_REPORTED_ERRORS) {
            errors.add(message);
        }
    }

    /** Follows symlinks as the kernel would, as far as they stay in the mount. */
    private void warmPath(String path) throws IOException {
        Deque<String> rest = new ArrayDeque<>(ByteStrings.split(path, '/'));
        Directory directory = metadata.root();
        for (int links = 0; !rest.isEmpty(); ) {
            String part = rest.remove();
            if (part.equals(".") || part.equals("..")) {
                directory = part.equals(".") ? directory : directory.parent();
                if (directory == null) {
                    throw new UserError("it leads out of the mount");
                }
                continue;
            }
            Name name = Name.of(part);
            Node node = name.isValid() ? lookUp(directory, name) : Node.Absent.ABSENT;
            if (node instanceof Directory child) {
                directory = child;
            } else if (node instanceof FileNode link && link.attributes().isSymlink()) {
                String target = link.linkTarget().toString();
                if (target.startsWith("/") || ++links > MAX_SYMLINKS) {
                    throw new UserError("it leads through a symlink that is absolute or loops");
                }
                List<String> parts = ByteStrings.split(target, '/');
                for (int i = parts.size() - 1; i >= 0; i--) {
                    rest.addFirst(parts.get(i));
                }
            } else if (node instanceof FileNode file && rest.isEmpty()) {
                foundFiles.increment();
                warmFile(file, new Location(directory, name));
                return;
            } else {
                missing.add(path);
                return;
            }
        }
        warmTree(directory);
    }

    private Node lookUp(Directory directory, Name name) throws IOException {
        Entry entry = freshnessPolicy.lookup(directory, name);
        return entry.exists() ? metadata.node(entry.id()) : Node.Absent.ABSENT;
    }

    private void warmTree(Directory directory) throws IOException {
        freshnessPolicy.ensureFresh(directory);
        long cookie = DirectoryLister.START_COOKIE;
        for (List<DirectoryLister.Item> items = lister.itemsAfter(directory, cookie);
                !cancelled && !items.isEmpty();
                items = lister.itemsAfter(directory, cookie)) {
            for (DirectoryLister.Item item : items) {
                cookie = item.name().hash();
                Location location = new Location(directory, item.name());
                foundFiles.increment(); // is taken back if the name turns out not to be a file's
                fork(location.path(), () -> warmListed(location, item.node()));
            }
        }
    }

    private void warmListed(Location location, @Nullable Node known) throws IOException {
        Node node = known != null ? known : lookUp(location.directory(), location.name());
        if (node instanceof FileNode file) {
            warmFile(file, location);
            return;
        }
        foundFiles.decrement();
        if (node instanceof Directory child && child.depth() % LEVELS_PER_ROUND == 0) {
            deferred.add(child);
        } else if (node instanceof Directory child) {
            warmTree(child);
        }
    }

    private void warmFile(FileNode file, Location location) throws IOException {
        long size = file.attributes().size();
        if (!withData || !file.attributes().isRegular() || size == 0) {
            doneFiles.increment();
        } else if (file.isLarge() && smallFiles.isWorthFetching(file, location)) {
            warmLarge(unpacked.blob(file, location), location);
        } else {
            noteDone(size, file.warmFromShard(unusedSinceMillis) || warmSmall(file, location));
        }
    }

    /** Returns whether the data cache has the file afterwards. */
    private boolean warmSmall(FileNode file, Location location) throws IOException {
        if (smallFiles.isWorthFetching(file, location)
                && dataCache.makeRoom(file.attributes().size(), unusedSinceMillis)) {
            smallFiles.prefetch(file, location);
        }
        return dataCache.contains(unpacked.blob(file, location));
    }

    private void warmLarge(Blob blob, Location location) {
        AtomicLong remainingBytes = new AtomicLong(blob.size());
        AtomicBoolean fits = new AtomicBoolean(true);
        for (long offset = 0; offset < blob.size() && !cancelled; offset += LARGE_FILE_STEP_BYTES) {
            long start = offset;
            long length = Math.min(LARGE_FILE_STEP_BYTES, blob.size() - start);
            fork(location.path(), () -> {
                if (dataCache.warm(blob, start, length, unusedSinceMillis)) {
                    cachedBytes.add(length);
                } else {
                    fits.set(false);
                }
                if (remainingBytes.addAndGet(-length) == 0) {
                    noteDone(0, fits.get());
                }
            });
        }
    }

    private void noteDone(long uncountedBytes, boolean cached) {
        doneFiles.increment();
        if (cached) {
            cachedBytes.add(uncountedBytes);
        } else {
            notCachedFiles.increment();
        }
    }
}
