package io.balefs.measure.probe;

import static java.util.Objects.requireNonNull;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.ByteStrings;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.util.Threads;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import org.jspecify.annotations.Nullable;

/**
 * Finds the directories in which a job waits for storage. Any thread may use an instance.
 *
 * <p>The path of an open file comes from the kernel, and has no symlinks. A path that a job has passed to a call such
 * as open may have them, and they can lead to another mount. Resolving them asks the filesystem, which may be slow or
 * stalled. So a background thread does that, at a limited rate, and waits that it cannot keep up with are left out.
 */
final class WaitDirectories implements AutoCloseable {
    private static final int MAX_QUEUED_WAITS = 64;
    private static final int MAX_RESOLVED_DIRECTORIES = 10_000;
    private static final long RESOLVE_PAUSE_MILLIS = 50;

    private final BlockingQueue<Wait> unresolved = new ArrayBlockingQueue<>(MAX_QUEUED_WAITS);
    private final Cache<String, String> realPaths = Caffeine.newBuilder()
            .maximumSize(MAX_RESOLVED_DIRECTORIES)
            .executor(Runnable::run)
            .build();
    private volatile @Nullable Thread resolver;

    @GuardedBy("this")
    private final Map<String, DirectoryTally> readsByMount = new HashMap<>();

    @GuardedBy("this")
    private final Map<String, DirectoryTally> writesByMount = new HashMap<>();

    private record Wait(String directory, boolean isWrite, List<MountEntry> mounts, double seconds) {}

    private WaitDirectories() {}

    static WaitDirectories start() {
        WaitDirectories directories = new WaitDirectories();
        directories.resolver = Threads.start("balefs-symlinks", directories::resolveQueued);
        return directories;
    }

    /** Adds the wait of a thread whose file is known. {@code mounts} are those that the thread sees. */
    void add(ThreadState state, List<MountEntry> mounts, double seconds) {
        String directory = LocalPaths.parent(requireNonNull(state.file()));
        Wait wait = new Wait(directory, state.activity() == ThreadActivity.WRITING, mounts, seconds);
        String real = state.isRealPath() ? directory : realPaths.getIfPresent(directory);
        if (real == null) {
            unresolved.offer(wait);
        } else {
            count(real, wait);
        }
    }

    private void resolveQueued() {
        try {
            while (true) {
                Wait wait = unresolved.take();
                String known = realPaths.getIfPresent(wait.directory);
                String real = known != null ? known : resolve(wait.directory);
                count(real, wait);
                if (known == null) {
                    realPaths.put(wait.directory, real);
                    Thread.sleep(RESOLVE_PAUSE_MILLIS);
                }
            }
        } catch (InterruptedException e) {
            // The watch has ended.
        }
    }

    /** Takes one walk of the path, where realpath would ask the filesystem about each of its parts. */
    private static String resolve(String directory) {
        try (Fd opened = Fd.open(directory, Fd.O_PATH)) {
            return ByteStrings.decode(Fd.CWD.readlink(Name.of(opened.procPath())));
        } catch (ErrnoException e) {
            // The directory may exist only in the job's container.
            return directory;
        }
    }

    private synchronized void count(String realDirectory, Wait wait) {
        MountEntry.holding(realDirectory, wait.mounts.stream())
                .ifPresent(mount -> tallies(wait.isWrite)
                        .computeIfAbsent(mount.mountPoint(), key -> new DirectoryTally(mount))
                        .add(realDirectory, wait.seconds));
    }

    private synchronized Map<String, DirectoryTally> tallies(boolean writes) {
        return writes ? writesByMount : readsByMount;
    }

    synchronized Optional<DirectoryWait> busiest(boolean writes) {
        return tallies(writes).values().stream()
                .map(DirectoryTally::result)
                .max(Comparator.comparingDouble(DirectoryWait::seconds));
    }

    /** Does not wait for the background thread, because a stalled server can block it indefinitely. */
    @Override
    public void close() {
        requireNonNull(resolver).interrupt();
    }
}
