package io.balefs.mount.client;

import io.balefs.mount.PathArguments;
import io.balefs.sys.Attributes;
import io.balefs.sys.ErrnoException;
import io.balefs.sys.Fd;
import io.balefs.sys.LocalPaths;
import io.balefs.sys.MountEntry;
import io.balefs.sys.Name;
import io.balefs.sys.NativeBuffer;
import io.balefs.util.Json;
import io.balefs.util.LineReader;
import io.balefs.util.ProcessLimits;
import io.balefs.util.Threads;
import io.balefs.util.Tuning;
import io.balefs.util.UserError;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.LongAdder;
import org.jspecify.annotations.Nullable;

/**
 * Carries out {@code balefs plan}: reads listed files through a mount, many at a time and a {@link PlanWindow} ahead of the
 * job, so that the job finds their names and pages in the kernel. The daemon sees only ordinary reads, so this works with
 * any options of the mount, and the pages are charged to the cgroup that runs the plan.
 */
public final class ReadPlan {
    private static final int MAX_EXAMPLES = 1000;
    private static final int MAX_REPEATS_WITHOUT_MARKER = 16;
    private static final int BUFFER_BYTES = 1 << 20;

    /** O_NONBLOCK keeps the open from waiting if the name leads to a FIFO. */
    private static final int OPEN_FLAGS = Fd.O_RDONLY | Fd.O_NONBLOCK;

    private static final ThreadLocal<NativeBuffer> BUFFER =
            ThreadLocal.withInitial(() -> NativeBuffer.allocate(BUFFER_BYTES));

    private final MountEntry mount;
    private final List<ListedPaths.Interpretation> interpretations;
    private final LongAdder files = new LongAdder();
    private final LongAdder bytes = new LongAdder();
    private final LongAdder missingCount = new LongAdder();
    private final LongAdder failedCount = new LongAdder();
    private final List<String> missing = Collections.synchronizedList(new ArrayList<>());
    private final List<String> errors = Collections.synchronizedList(new ArrayList<>());
    private volatile @Nullable IOException failure;

    /** What {@code balefs plan --json} prints. {@code missing} and {@code errors} hold the first examples. */
    public record Report(
            int schema,
            long files,
            long fetchedBytes,
            long missingPaths,
            long failedFiles,
            List<String> missing,
            List<String> errors) {}

    /** A file of the mount that a line names. */
    private record Listed(String path, long sizeBytes) {}

    /** {@code place} is what relative paths start from. */
    public ReadPlan(PathArguments.Mounted place) {
        mount = place.mount();
        interpretations = new ListedPaths(place).interpretations();
    }

    /** Returns when the lines have ended and their files have been fetched. */
    public Report run(LineReader lines) throws IOException {
        Tuning tuning = Tuning.CURRENT;
        long windowBytes = tuning.planWindowBytes(ProcessLimits.freeMemoryBytes("self"));
        int device = deviceAtMountPoint();
        Semaphore backlog = new Semaphore(tuning.planBacklog());
        ThreadPoolExecutor fetchers = Threads.pool("balefs-plan", tuning.planReads(), tuning.planBacklog());
        try (PlanWindow window = PlanWindow.open(tuning.planWindowFiles(), windowBytes)) {
            RepeatedLines repeats = new RepeatedLines(2 * tuning.planBacklog());
            long nextMarker = 0;
            long count = 0;
            for (String line; failure == null && (line = lines.nextFilled()) != null; count++) {
                long earlier = repeats.note(line, count);
                if (count >= nextMarker + MAX_REPEATS_WITHOUT_MARKER) {
                    window.awaitPassing(earlier);
                }
                // An open of a file that the reader has yet to open for an earlier line would not show where the reader
                // is.
                Listed marker = count >= nextMarker && window.hasPassed(earlier) ? find(line, device) : null;
                if (marker != null && window.mark(count, marker.path)) {
                    nextMarker = count + window.filesPerMarker(marker.sizeBytes);
                }
                long number = count;
                String listed = line;
                backlog.acquireUninterruptibly();
                fetchers.execute(() -> {
                    try {
                        fetchInTurn(window, number, earlier, listed, device);
                    } finally {
                        backlog.release();
                    }
                });
            }
            backlog.acquireUninterruptibly(tuning.planBacklog());
        } finally {
            Threads.stop(fetchers);
        }
        if (failure != null) {
            throw failure;
        }
        return new Report(
                Json.SCHEMA,
                files.sum(),
                bytes.sum(),
                missingCount.sum(),
                failedCount.sum(),
                List.copyOf(missing),
                List.copyOf(errors));
    }

    private int deviceAtMountPoint() throws ErrnoException {
        return Fd.CWD.stat(Name.of(mount.mountPoint()), Fd.FOLLOW, 0).device();
    }

    private void fetchInTurn(PlanWindow window, long number, long earlier, String line, int device) {
        try {
            if (failure == null) {
                fetch(window, number, earlier, line, device);
            }
        } catch (ErrnoException e) {
            note(failedCount, errors, line + ": " + e.getMessage());
        } catch (IOException e) {
            failure = e;
        }
    }

    private void fetch(PlanWindow window, long number, long earlier, String line, int device) throws IOException {
        Listed listed = find(line, device);
        if (listed == null) {
            if (deviceAtMountPoint() != device) {
                throw new UserError("the mount has been unmounted");
            }
            note(missingCount, missing, line);
            return;
        }
        long wanted = window.admit(number, listed.sizeBytes);
        if (window.hasPassed(number) || !window.hasPassed(earlier)) {
            return; // the file has been read or fetched just now, and may be the marker of another line
        }
        try (Fd file = window.openUnnoticed(number, listed.path, OPEN_FLAGS)) {
            long done = 0;
            for (int count = 1; done < wanted && count > 0; done += count) {
                count = file.read(BUFFER.get(), 0, (int) Math.min(BUFFER_BYTES, wanted - done));
            }
            files.increment();
            bytes.add(done);
        }
    }

    /** The regular file in the mount that a line names, or null. A path that cannot be examined names nothing. */
    private @Nullable Listed find(String line, int device) {
        for (ListedPaths.Interpretation how : interpretations) {
            String belowRoot = how.pathOf(line);
            String path = belowRoot == null ? null : throughMount(belowRoot);
            try {
                Attributes file = path == null ? Attributes.NONE : Fd.CWD.stat(Name.of(path), Fd.FOLLOW, 0);
                if (path != null && file.isRegular() && file.device() == device) {
                    return new Listed(path, file.size());
                }
            } catch (ErrnoException e) {
                // The next interpretation may fit.
            }
        }
        return null;
    }

    /** Null for a path outside the part of the mount that a bind mount shows. */
    private @Nullable String throughMount(String belowRoot) {
        String path = belowRoot.startsWith("/") ? belowRoot : "/" + belowRoot;
        return LocalPaths.isWithin(path, mount.root())
                ? LocalPaths.join(mount.mountPoint(), LocalPaths.relative(path, mount.root()))
                : null;
    }

    private static void note(LongAdder count, List<String> examples, String example) {
        count.increment();
        if (examples.size() < MAX_EXAMPLES) {
            examples.add(example);
        }
    }
}
