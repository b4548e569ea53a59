package io.balefs.vfs.fill;

import com.google.errorprone.annotations.concurrent.GuardedBy;
import io.balefs.sys.MountEntry;
import io.balefs.util.ProcessLimits;
import java.io.IOException;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The job that is reading a mount, as far as filling needs to know it: whether it is still reading, where it sees the
 * mount, and how much memory it has left. All of that comes from the thread that made the latest read. Any thread may call.
 */
final class ReadingJob {
    /** A helper keeps the mount busy, so filling stops this soon after the job's last read that reached the daemon. */
    private static final long QUIET_NANOS = TimeUnit.MILLISECONDS.toNanos(300);

    private static final long UPDATE_INTERVAL_NANOS = QUIET_NANOS / 30;
    private static final long MEMORY_TTL_NANOS = TimeUnit.SECONDS.toNanos(1);

    /** The rest is left for the job's own memory to grow into. */
    private static final double USABLE_SHARE_OF_MEMORY = 0.75;

    final FilledMount mount;
    private volatile int thread;
    private volatile long readAtNanos = System.nanoTime() - QUIET_NANOS;

    @GuardedBy("this")
    private @Nullable Boolean isVisibleToDaemon;

    @GuardedBy("this")
    private long freeBytes;

    @GuardedBy("this")
    private long measuredAtNanos = System.nanoTime() - MEMORY_TTL_NANOS;

    ReadingJob(FilledMount mount) {
        this.mount = mount;
    }

    /** Writes only now and then, so that many readers do not contend for these fields. */
    void noteRead(int caller) {
        long nowNanos = System.nanoTime();
        if (nowNanos - readAtNanos >= UPDATE_INTERVAL_NANOS) {
            thread = caller;
            readAtNanos = nowNanos;
        }
    }

    boolean isReading() {
        return System.nanoTime() - readAtNanos < QUIET_NANOS;
    }

    /** A path to the mount. The mount of {@code balefs run} exists only in the job's namespace. */
    synchronized String mountPath() throws IOException {
        String mountPoint = mount.mountPoint();
        if (isVisibleToDaemon == null) {
            isVisibleToDaemon = MountEntry.at(mountPoint)
                    .filter(entry -> entry.device().equals(mount.deviceNumber()))
                    .isPresent();
        }
        return isVisibleToDaemon ? mountPoint : "/proc/" + thread + "/root" + mountPoint;
    }

    /**
     * Whether this much more page cache fits. The pages are charged to the daemon's cgroup, and the job would have had them
     * charged to its own, so both limits count.
     */
    synchronized boolean hasRoomFor(long bytes) {
        if (System.nanoTime() - measuredAtNanos >= MEMORY_TTL_NANOS) {
            freeBytes = Math.min(
                    ProcessLimits.freeMemoryBytes("self"), ProcessLimits.freeMemoryBytes(Integer.toString(thread)));
            measuredAtNanos = System.nanoTime();
        }
        return bytes <= USABLE_SHARE_OF_MEMORY * (double) freeBytes;
    }
}
