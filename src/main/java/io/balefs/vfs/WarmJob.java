package io.balefs.vfs;

import io.balefs.cache.chunk.Blob;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import io.balefs.util.UserError;
import io.balefs.vfs.freshness.DirectoryLister;
import io.balefs.vfs.freshness.FreshnessPolicy;
import io.balefs.vfs.meta.Directory;
import io.balefs.vfs.meta.FileNode;
import io.balefs.vfs.meta.Location;
import io.balefs.vfs.meta.Node;
import io.balefs.vfs.packs.MountedPack;
import io.balefs.vfs.read.FileReads;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Phaser;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/** One run of {@code balefs warm}: fetches the metadata of paths and trees, and their data unless told not to. */
public final class WarmJob {
    private static final int THREADS = 16;
    private static final int EXAMPLES = 20;
    private static final int MAX_SYMLINKS = 40;
    private static final int LEVELS_A_ROUND = 64;
    private static final long PIECE_BYTES = 4L * Blob.CHUNK_BYTES;

    private final Layers layers;
    private final FreshnessPolicy freshnessPolicy;
    private final DirectoryLister lister;
    private final FileReads reads;
    private final boolean withData;
    private final long unusedSinceMillis;
    private final ThreadPoolExecutor threads = Threads.pool("balefs-warm", THREADS, THREADS * 4);
    private final Phaser running = new Phaser(1);
    private final LongAdder found = new LongAdder();
    private final LongAdder done = new LongAdder();
    private final LongAdder bytes = new LongAdder();
    private final LongAdder notCached = new LongAdder();
    private final LongAdder failed = new LongAdder();
    private final List<String> missing = Collections.synchronizedList(new ArrayList<>());
    private final List<String> errors = Collections.synchronizedList(new ArrayList<>());

    /** Directories that wait for the next round, so that a deep tree cannot overflow a thread's stack. */
    private final Queue<Directory> deferred = new ConcurrentLinkedQueue<>();

    private volatile boolean cancelled;

    /**
     * How far a run has got.
     *
     * @param notCachedFiles files whose data did not fit, or may not be cached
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

    private interface Step {
        void run() throws IOException;
    }

    WarmJob(
            Layers layers,
            FreshnessPolicy freshnessPolicy,
            DirectoryLister lister,
            FileReads reads,
            boolean withData,
            long unusedSinceMillis) {
        this.layers = layers;
        this.freshnessPolicy = freshnessPolicy;
        this.lister = lister;
        this.reads = reads;
        this.withData = withData;
        this.unusedSinceMillis = unusedSinceMillis;
    }

    /** Warms paths below the root, and returns when all is done. */
    public void run(List<String> paths) {
        try {
            for (String path : paths) {
                fork(path, () -> warmPath(path));
            }
            for (running.arriveAndAwaitAdvance(); !deferred.isEmpty(); running.arriveAndAwaitAdvance()) {
                for (Directory next; (next = deferred.poll()) != null; ) {
                    Directory directory = next;
                    fork(directory.path, () -> warmTree(directory));
                }
            }
        } finally {
            threads.shutdown();
        }
    }

    public void cancel() {
        cancelled = true;
    }

    public Progress progress() {
        return new Progress(
                found.sum(),
                done.sum(),
                bytes.sum(),
                notCached.sum(),
                failed.sum(),
                List.copyOf(missing),
                List.copyOf(errors));
    }

    /** Runs a step on another thread, or on this one when they are all busy. */
    private void fork(Object what, Step step) {
        running.register();
        Runnable task = () -> {
            try {
                if (!cancelled) {
                    step.run();
                }
            } catch (IOException | RuntimeException e) {
                failed.increment();
                if (errors.size() < EXAMPLES) {
                    errors.add(what + ": " + e.getMessage());
                }
            } finally {
                running.arriveAndDeregister();
            }
        };
        try {
            threads.execute(task);
        } catch (RejectedExecutionException e) {
            task.run();
        }
    }

    /** Follows symlinks as the kernel would, as far as they stay in the mount. */
    private void warmPath(String path) throws IOException {
        Deque<String> rest = new ArrayDeque<>(ByteStrings.split(path, '/'));
        Directory directory = layers.metadata().root();
        for (int links = 0; !rest.isEmpty(); ) {
            String part = rest.remove();
            if (part.equals(".") || part.equals("..")) {
                directory = part.equals(".") ? directory : directory.parent;
                if (directory == null) {
                    throw new UserError("it leads out of the mount");
                }
                continue;
            }
            Name name = Name.of(part);
            Node node = name.isValid() ? find(directory, name) : null;
            if (node instanceof Directory child) {
                directory = child;
            } else if (node instanceof FileNode link && link.attributes().isSymlink()) {
                String target = link.target().toString();
                if (target.startsWith("/") || ++links > MAX_SYMLINKS) {
                    throw new UserError("it leads through a symlink that is absolute or loops");
                }
                List<String> parts = ByteStrings.split(target, '/');
                for (int i = parts.size() - 1; i >= 0; i--) {
                    rest.addFirst(parts.get(i));
                }
            } else if (node instanceof FileNode file && rest.isEmpty()) {
                found.increment();
                warmFile(file, new Location(directory, name));
                return;
            } else {
                missing.add(path);
                return;
            }
        }
        warmTree(directory);
    }

    private @Nullable Node find(Directory directory, Name name) throws IOException {
        Entry entry = freshnessPolicy.lookup(directory, name);
        return entry.exists() ? layers.metadata().node(entry.id()) : null;
    }

    private void warmTree(Directory directory) throws IOException {
        freshnessPolicy.ensureFresh(directory);
        long cookie = 0;
        for (List<DirectoryLister.Item> items = lister.after(directory, cookie);
                !cancelled && !items.isEmpty();
                items = lister.after(directory, cookie)) {
            for (DirectoryLister.Item item : items) {
                cookie = item.name().hash();
                Location location = new Location(directory, item.name());
                found.increment();
                fork(location.path(), () -> {
                    Node node = item.node() != null ? item.node() : find(directory, item.name());
                    if (node instanceof FileNode file) {
                        warmFile(file, location);
                        return;
                    }
                    found.decrement();
                    if (node instanceof Directory child && child.depth % LEVELS_A_ROUND == 0) {
                        deferred.add(child);
                    } else if (node instanceof Directory child) {
                        warmTree(child);
                    }
                });
            }
        }
    }

    private void warmFile(FileNode file, Location location) throws IOException {
        long size = file.attributes().size();
        if (!withData || !file.attributes().isRegular() || size == 0) {
            done.increment();
        } else if (file.isLarge() && reads.isWorthFetching(file, location)) {
            warmLarge(reads.blob(file, location), location);
        } else {
            finished(size, warmFromShard(file) || warmSmall(file, location));
        }
    }

    private boolean warmFromShard(FileNode file) {
        MountedPack pack = file.supplier();
        return pack != null && pack.warm(file, unusedSinceMillis);
    }

    private boolean warmSmall(FileNode file, Location location) throws IOException {
        if (reads.isWorthFetching(file, location)
                && layers.dataCache().makeRoom(file.attributes().size(), unusedSinceMillis)) {
            reads.fetchSmall(file, location);
        }
        return layers.dataCache().contains(reads.blob(file, location));
    }

    private void warmLarge(Blob blob, Location location) {
        AtomicLong left = new AtomicLong(blob.size());
        AtomicBoolean fits = new AtomicBoolean(true);
        for (long offset = 0; offset < blob.size() && !cancelled; offset += PIECE_BYTES) {
            long start = offset;
            long length = Math.min(PIECE_BYTES, blob.size() - start);
            fork(location.path(), () -> {
                if (layers.dataCache().warm(blob, start, length, unusedSinceMillis)) {
                    bytes.add(length);
                } else {
                    fits.set(false);
                }
                if (left.addAndGet(-length) == 0) {
                    finished(0, fits.get());
                }
            });
        }
    }

    private void finished(long size, boolean cached) {
        done.increment();
        if (cached) {
            bytes.add(size);
        } else {
            notCached.increment();
        }
    }
}
